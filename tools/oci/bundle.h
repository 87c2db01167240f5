/* SPDX-License-Identifier: MIT */
/*
 * A container's config.json. Two members of `linux` change: seccomp gains our
 * rules, and sysctl loses the flags. The member "b4ns" keeps what they were, so
 * a bundle can be run again. No image has a say in any of the three.
 */
#pragma once

#include "b4ns.h"
#include "base/json.h"

#define BUNDLE_FILE_MAX (16 << 20)

struct bundle {
	char *path;
	cJSON *config; /* for reading */
	char *flags;   /* the user's, or "" */

	/* For editing: see raw_json.h. */
	cJSON *top;
	cJSON *platform; /* linux */
	cJSON *sysctl;	 /* linux.sysctl */
	cJSON *saved;	 /* b4ns */
};

/* name is relative to the directory. Clear the bundle after a failure too. */
int bundle_read(struct bundle *bundle, const char *directory, const char *name,
		struct b4ns_error *error);
void bundle_clear(struct bundle *bundle);

/* The seccomp profile as the engine wrote it, or NULL. */
const char *bundle_engines_profile(const struct bundle *bundle);

/* The listener that we gave it when it was last created, or "". */
const char *bundle_listener(const struct bundle *bundle);

/* Replaces the file, whole or not at all. With a NULL profile, it only undoes an earlier edit. */
int bundle_write(struct bundle *bundle, const char *profile, struct b4ns_error *error);
