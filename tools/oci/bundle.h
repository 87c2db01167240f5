/* SPDX-License-Identifier: MIT */
/*
 * A container's config.json. Two members of `linux` change: seccomp gains our
 * rules, and sysctl loses the flags. The member "b4ns" keeps what they were, so
 * a bundle can be run again. No image has a say in any of the three.
 */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "worker/reservation.h"

struct bundle {
	char *path;
	cJSON *config;		       /* for reading */
	cJSON *top, *platform, *saved; /* for editing: see object.h. platform is `linux`. */
	cJSON *sysctl;
	char *flags; /* the user's, or "" */
};

/* A file of JSON such as a configuration, as text to be freed. */
int bundle_read_file(const char *path, char **text);

/* name is relative to the directory. Clear the bundle after a failure too. */
int bundle_read(struct bundle *bundle, const char *directory, const char *name,
		struct b4ns_error *error);
void bundle_clear(struct bundle *bundle);

/* Why the container is to be left untouched, or NULL. */
const char *bundle_exemption(const struct bundle *bundle);

/*
 * Whether it has CAP_SYS_PTRACE in our user namespace. Being non-dumpable is no guard against
 * that, nor is its pid namespace: SO_PEERPIDFD gives a pidfd across one.
 */
bool bundle_can_trace_us(const struct bundle *bundle);

/* Whether the engine's profile has a listenerMetadata. */
bool bundle_profile_has_flags(const struct bundle *bundle);

/* Fills in what a booking says of the container's capabilities and network. */
void bundle_describe(const struct bundle *bundle, struct reservation *booking);

/* Whether the container only holds a pod's namespaces. */
bool bundle_is_pod_infra(const struct bundle *bundle);

/* The engine's profile, as JSON text, or NULL. */
const char *bundle_engines_profile(const struct bundle *bundle);

/* A base profile (or NULL) with our rules, and the flags. It may have none of its own. */
int bundle_profile(const char *base, char **profile, const char *listener, const char *flags,
		   unsigned traps, struct b4ns_error *error);

/* Replaces the text of a profile with one that has this SECCOMP_FILTER_FLAG_ too. */
int bundle_add_filter_flag(char **profile, const char *flag, struct b4ns_error *error);

/* Whether the `process` object of an OCI configuration gives the capability. */
bool process_has_capability(const cJSON *process, const char *name);

/* Replaces the file, whole or not at all. With a NULL profile, it only undoes an earlier edit. */
int bundle_write(struct bundle *bundle, const char *profile, struct b4ns_error *error);

/* Refuses those with which crun would load another filter, or give ours to another listener. */
int bundle_check_annotations(const struct bundle *bundle, struct b4ns_error *error);
