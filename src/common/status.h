/* SPDX-License-Identifier: MIT */
/*
 * What b4nsctl status knows of a container: one file in
 * $XDG_RUNTIME_DIR/b4ns/status, named and locked as in neighbours.h. The keeper
 * and its worker share the lock. The worker counts in a mapping of the file, so
 * it is never asked and cannot keep a reader waiting.
 *
 * An entry stands while its lock is held, or else while its process lives: that
 * is a container without a worker.
 */
#pragma once

#include "b4ns.h"

#define STATUS_DIR "status"
#define STATUS_VERSION 1
#define STATUS_COUNTS 16

/*
 * The file, in this machine's byte order: the head, each port with its path,
 * the id, the reason for having no worker, and the words of the command. Every
 * text ends with a NUL, and is empty where there is none.
 */
struct status_head {
	uint32_t version; /* written last: 0 while the file is not whole */
	uint32_t traps;
	uint32_t ports;
	int32_t worker;
	int32_t pid;	  /* the container's first process */
	uint32_t network; /* the inode of /proc/PID/net/dev, which stands for the namespace */
	int64_t made_ms;  /* CLOCK_BOOTTIME: a process that started later only has the same pid */
	uint64_t counts[STATUS_COUNTS];
};

struct status_port {
	struct b4ns_endpoint host;
	uint16_t port;
	uint16_t protocol;
};

struct status_subject {
	pid_t pid;
	unsigned traps;
	const char *id;	      /* or NULL */
	char *const *command; /* or NULL */
};

/*
 * Files this keeper's container. A failure is only a debug message: a container
 * runs as well without an entry.
 */
void status_enter(const struct b4ns_policy *policy, const struct status_subject *subject);
/* Names this process as the worker, and has the context count in the entry. */
void status_serve(struct b4ns_context *context);
/* Files a container that has no worker, and why. */
void status_enter_unserved(const struct status_subject *subject, const char *reason);
/* Removes the entry, if there is one. */
void status_leave(void);
