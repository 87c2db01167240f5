/* SPDX-License-Identifier: MIT */
/*
 * What b4nsctl status knows of a container: one file in $XDG_RUNTIME_DIR/b4ns/status, named and
 * locked as in peers/token.h. The keeper and its worker share the lock. The worker's counters live
 * in a shared mapping of the file, so a reader never asks the worker, and cannot be kept waiting by
 * it.
 *
 * An entry is valid while its lock is held. Without the lock it is valid while the container's
 * process lives, and then shows a container without a worker.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define STATUS_DIR "status"
#define STATUS_VERSION 2
#define STATUS_COUNTS 5

/* Whether the container has an interface of b4ns's, or why not. */
enum status_interface {
	STATUS_INTERFACE_UNKNOWN, /* not yet */
	STATUS_INTERFACE_OWN,
	STATUS_INTERFACE_SHARED, /* another container's worker has it */
	STATUS_INTERFACE_OFF,
	STATUS_INTERFACE_UNASKED,
	STATUS_INTERFACE_HAS_NETWORK,
	STATUS_INTERFACE_HAS_COMPANY, /* it would carry another container's packets */
	STATUS_INTERFACE_NO_TUN,
	STATUS_INTERFACE_FAILED,
};

/* What a container means for others that share its network namespace. */
struct status_traits {
	uint64_t own_rules;  /* a digest of the egress rules in its own flags, or 0 */
	uint8_t restricted;  /* some egress rule denies it something */
	uint8_t net_admin;   /* it has CAP_NET_ADMIN */
	uint8_t pod_infra;   /* it only holds a pod's namespaces */
	uint8_t pasta_ports; /* it has taken ports that pasta delivered through the firewall */
	uint8_t interface;   /* enum status_interface; only status_set_interface changes it */
	uint8_t has_names;   /* some egress rule is by name */
};

/*
 * The file, in this machine's byte order: the head, each port with its path,
 * the id, the reason for having no worker, the bundle, the forwarder note,
 * and the words of the command. Every text ends with a NUL,
 * and is empty where there is none.
 */
struct status_head {
	uint32_t version; /* written last: 0 while the file is incomplete */
	uint32_t traps;
	uint32_t ports;
	int32_t worker;
	int32_t pid;	  /* the container's first process */
	uint32_t network; /* the inode of /proc/PID/net/dev, which identifies the namespace */
	int64_t made_ms;  /* CLOCK_BOOTTIME: tells the process from a later one with its pid */
	uint64_t counts[STATUS_COUNTS];
	uint64_t id; /* a digest of the container's id */
	struct status_traits traits;
	char left_alone[64]; /* why its connections to the outside are not switched, or empty */
};

/*
 * In place of a protocol: the record is the last port of the relayed range that the previous began.
 */
#define STATUS_RANGE_END 0

struct status_port {
	struct b4ns_endpoint host;
	uint16_t port;
	uint16_t protocol;
};

/* The container that an entry is about. */
struct status_subject {
	pid_t pid;
	unsigned traps;
	/* Each of these may be NULL. */
	const char *id;
	char *const *command;
	const char *bundle;	    /* its directory, as an absolute path */
	const char *forwarder_note; /* which ports stay with the engine's forwarder, and why */
	struct status_traits traits;
};

/*
 * Creates the entry of this keeper's container. Without a runtime directory, the container runs
 * unlisted. If the directory is full, this fails: readers would take the list for complete.
 */
int status_enter(const struct b4ns_policy *policy, const struct status_subject *subject,
		 struct b4ns_error *error);
/* Creates the entry of a container that has no worker, with the reason. */
void status_enter_unserved(const struct status_subject *subject, const char *reason);
/* Removes the entry, if there is one. */
void status_leave(void);

/* Whether this negative errno means a full file system, a quota or RLIMIT_FSIZE. */
bool status_lacks_room(int code);
/* Raises the soft RLIMIT_FSIZE to the hard one. */
void status_raise_limit(void);

/* Records this process as the worker, and points the context's counters into the entry. */
void status_serve(struct b4ns_context *context);
void status_set_traits(const struct status_traits *traits);
void status_set_interface(enum status_interface state);
/* Why the container's connections to the outside are not switched, or NULL if they are. */
void status_set_left_alone(const char *reason);
/* Opens or creates the file that has the entry's token and this suffix. */
int status_open_beside(const char *suffix);
/* The token in the name of this process's entry. */
uint64_t status_token(void);
