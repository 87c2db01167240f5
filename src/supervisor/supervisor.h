/* SPDX-License-Identifier: MIT */
/*
 * The supervisor is one thread that waits for no peer. A connection from a
 * runtime is an arrival until its hand-over is whole. Its notify descriptor
 * then goes to the container's keeper, a child, and no copy stays here.
 */
#pragma once

#include "b4ns.h"
#include "cli/listen_socket.h"
#include "etcd_helper.h"
#include "peering.h"
#include "worker/reservation.h"

#define ARRIVALS_MAX 256

struct arrival {
	int connection;
	struct b4ns_handover *handover;
	pid_t peer;
	bool begun;
	int64_t deadline; /* for the rest once it has begun, and until then for a notice */
};

struct container;

struct supervisor {
	struct b4ns_policy *policy;
	struct reach reach;
	struct mirror mirror;
	struct listen_socket listener;
	int64_t accept_after; /* a pause, when descriptors have run out */
	int signals;
	int exit_fd;
	int idle_fd;
	struct arrival arrivals[ARRIVALS_MAX]; /* oldest first */
	size_t arrival_count;
	struct container *containers;
};

/* supervisor.c: returns 0 when asked to stop. */
int supervisor_run(struct supervisor *supervisor);
/* Lets go of all but the policy and the mirror's lifeline. A new keeper does this with its copy. */
void supervisor_release(struct supervisor *supervisor);

/* arrivals.c */
void arrivals_accept(struct supervisor *supervisor);
/* Reads if the connection is readable, and keeps its deadline. May remove it. */
void arrivals_attend(struct supervisor *supervisor, size_t index, bool readable);
void arrivals_remove(struct supervisor *supervisor, size_t index);

/* containers.c: handover is whole, and is consumed. */
void containers_admit(struct supervisor *supervisor, struct b4ns_handover *handover);
/* connection is consumed. */
void containers_book(struct supervisor *supervisor, const struct reservation *booking,
		     int connection);
void containers_keeper_ended(struct supervisor *supervisor, pid_t pid, int status);
/* Forgets those that have ended. Returns when to call it again, or INT64_MAX. */
int64_t containers_sweep(struct supervisor *supervisor);
void containers_reload(const struct supervisor *supervisor);
void containers_release(struct supervisor *supervisor);

/*
 * A message on a keeper's channel. With a notify descriptor it is a hand-over:
 * the container's first, and then each exec. Without one, it asks for a reload.
 */
struct order {
	pid_t pid;
	unsigned traps;
};

/* What a keeper is started for: a hand-over, or a booking. */
struct assignment {
	const char *id, *flags;
	const struct reservation *booking; /* or NULL */
	bool under_engine;
	int fd;		    /* the booking's connection, or else the notify descriptor */
	struct order first; /* unless it is booked */
};

/*
 * booking.c: checks that the container can be served, takes its ports, and answers. r is the
 * outcome so far. Then waits for the first hand-over, which replaces the booking's connection
 * in the assignment. -ESRCH: none will come. *reload is set if one is asked for meanwhile.
 */
int booking_serve(struct assignment *assignment, int channel, int r, struct b4ns_policy *policy,
		  unsigned traps, bool *reload, struct b4ns_error *error);

/* serve.c: the life of a keeper and its workers. The policy and assignment->fd are consumed. */
int serve_container(struct b4ns_policy *policy, const struct reach *reach,
		    struct assignment *assignment, int channel);

/* profile.c: base_path is "" for none. The policy is of no use afterwards. */
int profile_print(struct b4ns_policy *policy, const struct reach *reach, const char *listener_path,
		  const char *base_path);
