/* SPDX-License-Identifier: MIT */
/* A container's seccomp profile: the linux.seccomp object of config.json, as JSON text. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* Whether it has a listenerMetadata. profile may be NULL. */
bool profile_has_metadata(const char *profile);

/*
 * Sets *profile, which is NULL before and is to be freed, to `base` (which may be NULL) with our
 * rules, the listener's path, and the container's flags. A base that has flags of its own is
 * refused.
 */
int profile_build(char **profile, const char *base, const char *listener, const char *flags,
		  unsigned traps, struct b4ns_error *error);

/* Replaces *profile with one that has this SECCOMP_FILTER_FLAG_ too. */
int profile_add_filter_flag(char **profile, const char *flag, struct b4ns_error *error);
