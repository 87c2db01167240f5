/* SPDX-License-Identifier: MIT */
/* The inside of struct b4ns_context: all that is known of one container. */
#pragma once

#include <poll.h>
#include <syslog.h>

#include "decision/stats.h"
#include "filter/syscalls.h"
#include "journal.h"
#include "nshelper/nshelper.h"
#include "policy/policy.h"
#include "publish/bindings.h"
#include "publish/inner_listeners.h"
#include "publish/source.h"
#include "request/netns.h"
#include "request/pending.h"
#include "sockopts/sockopts.h"

/* What the kernel cannot tell us of a socket. An ordinary connection has none. */
struct socket_state {
	struct b4ns_sockopts options;
	/*
	 * What the program bound and dialled. A socket's name cannot tell: a host
	 * socket has another, and inside a failed connect leaves one behind.
	 */
	struct address local, peer;
	bool has_local, has_peer;
	bool any_port;	     /* it bound port 0, so the port lasts only as long as its connection */
	bool half_published; /* bound inside on its way to the host, and then interrupted */
	int shown;	     /* or 0: the domain that the program made it with, if it has another */
	struct round round;  /* of a connect that the program has not had an answer to */
	bool is_stand_in;
	struct stand_in *stand_in;
};

struct b4ns_context {
	const struct b4ns_policy *policy; /* for binds and UDP */
	const struct b4ns_policy *rules;  /* for connects */
	unsigned *turns;		  /* for each of its routes, which target is next */
	unsigned flags;
	bool has_udp;
	bool restricts;				    /* b4ns_policy_restricts, of `rules` */
	bool disguises;				    /* some socket has had a `shown` domain */
	struct b4ns_journal *journal, *own_journal; /* the second is NULL if it is borrowed */
	bool taken_up, ended; /* ended: the last notify descriptor has hung up */
	bool restores;	      /* the next b4ns_context_set_rules repeats a predecessor's */
	struct syscall_map syscalls;
	struct netns netns;
	struct b4ns_switch *sw;
	struct b4ns_fdtable *sockets; /* of struct socket_state */
	size_t write_only;	      /* no fewer than their records hold */
	struct bindings bindings;
	struct holds holds;
	struct nshelpers nshelpers;
	struct doors doors;
	struct sources sources;
	b4ns_shortcut_fn *find_shortcut;
	void *shortcut_data;
	b4ns_service_fn *service_takes;
	void *service_data;
	b4ns_path_fn *find_path;
	void *path_data;
	int routing; /* see routing.h */
	uint16_t made_up_port;
	struct {
		b4ns_network_fn *found;
		b4ns_clash_fn *clash;
		void *data;
	} network;
	struct {
		b4ns_unix_fn *check;
		void *data;
	} unix_filter;
	struct tally tally;

	/* The notify descriptors, and room for two more entries. */
	struct pollfd *listeners;
	size_t listener_count;
	unsigned idle_rounds;
	bool has_parked; /* an accept has left a connection with its listener's record */
	int events;	 /* an epoll set: held calls, their timer, address changes and doors */
	int outer;	 /* the epoll set behind b4ns_context_fd, or -1 */

	b4ns_log_fn *log;
	void *log_data;
	int log_priority;
};

/* A macro, so that the arguments of a message that nobody wants cost nothing. */
#define context_log(context, priority, ...)                                                        \
	((priority) <= (context)->log_priority ? context_report(context, priority, __VA_ARGS__)    \
					       : (void)0)

/* Logs which limit the container has reached, and returns -ENOBUFS. */
int context_at_limit(const struct b4ns_context *context, int limit, const char *what);

/* Counts option values that are about to be kept. -ENOBUFS past the limit. */
int context_add_secrets(struct b4ns_context *context, size_t count);

/* Whether a socket of the runtime's has this address inside. With `release`, it no longer does. */
bool context_runtime_holds(const struct b4ns_context *context, const struct address *local,
			   int type, bool release);

/* Asks the runtime what the container's own network does. `to` is NULL for the whole outside. */
int context_find_path(const struct b4ns_context *context, const struct address *to, int type,
		      struct b4ns_path *path);
/* Whether the container's engine has closed the way out. */
int context_is_closed(const struct b4ns_context *context, int type, bool *closed);

/* Learns which sockets on published ports have been closed, and closes their doors. */
int context_sweep_bindings(struct b4ns_context *context);

void context_report(const struct b4ns_context *context, int priority, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
