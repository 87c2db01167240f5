/* SPDX-License-Identifier: MIT */
/*
 * One trapped call, from its notification to its reply.
 *
 * The isolation rule: the kernel never runs an address that the container can
 * still change on a socket of the host. So a handler works on copies of the
 * address and of the descriptor, and makes the call itself. The kernel gets a
 * call back only if it is harmless on any socket, or call_may_continue agrees.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>

#include "base/address.h"
#include "filter/syscalls.h"
#include "nshelper/nshelper.h"

/* A handler returns the call's result, a negative errno, or one of these. */
enum {
	CALL_CONTINUE = INT_MIN, /* let the kernel run it */
	CALL_HELD,		 /* see holds.h */
	CALL_ANSWERED,
	CALL_AGAIN, /* only from a hold: handle the call anew */
};

/* The network namespace that a socket belongs to. */
enum place {
	PLACE_OTHER, /* a nested one, say: it asked for isolation, and keeps it */
	PLACE_OWN,
	PLACE_HOST,
};

/* A connect's way through the targets of a route. */
struct round {
	unsigned turn;	/* of the next target */
	unsigned left;	/* how many have not been tried */
	uint64_t until; /* how long a non-blocking connect may wait to learn of a refusal */
};

struct call {
	struct b4ns_context *context;
	int notify;
	struct seccomp_notif request;
	enum syscall_kind kind;
	/*
	 * 0, or the SYS_ number if it came that way: then even integer arguments can still
	 * change.
	 */
	int socketcall;
	uint64_t args[6];

	/* Set by call_take. */
	struct thread *thread; /* good until the handler returns */
	int sock, domain, type;
	int shown;	/* the domain that the program made it with, which a route can change */
	bool inet, tcp; /* tcp: MPTCP too */
	bool udp;	/* only if the policy has UDP */
	enum place place;
	struct address local; /* of an inet socket, when it was taken */

	struct raw_address address;	 /* set by call_load */
	struct raw_address host_address; /* where a connect goes, as the host names it */
	int progress;			 /* kept for a held call's handler */
	struct round round;
	uint64_t resumed; /* or 0: the socket that it had, if it is handled anew after CALL_AGAIN */
};

/* Whether it is a Unix socket that the program takes for TCP. See stand_in.h. */
static inline bool call_has_stand_in(const struct call *call)
{
	return call->domain == AF_UNIX && call->shown != AF_UNIX;
}

typedef int call_handler(struct call *call);

call_handler handle_connect, handle_bind, handle_listen, handle_setsockopt, handle_name,
	handle_send, handle_socketcall, handle_accept, handle_getsockopt, handle_socket,
	handle_landlock_create_ruleset, handle_dup;

/* Runs the handler for call->kind. */
int call_dispatch(struct call *call);
/* Replies, and lets go of the socket. */
void call_finish(struct call *call, int result);

int call_read(const struct call *call, uint64_t address, void *buffer, size_t length);
int call_write(const struct call *call, uint64_t address, const void *buffer, size_t length);

/* Gives the program an address, at args[1] with its length at args[2]. */
int call_write_name(const struct call *call, const struct address *name);

/* Takes the socket in args[0]. Success also proves that all earlier reads were of the caller. */
int call_take(struct call *call);
/* The same, after copying the address in args[1] and args[2]. */
int call_load(struct call *call);
/*
 * The result of a harmless call that we have no answer of our own to, given that of call_take.
 * If we only lacked the means to look, the kernel's answer could be the wrong one.
 */
int call_pass_on(int taken);

/* After call_take: whether the kernel can run the call without it reaching a host socket. */
bool call_may_continue(const struct call *call);

/* Has a namespace helper run the job as the caller. With no descriptors given, it gets the call's
 * socket. */
int call_as_caller(const struct call *call, struct nshelper_job job);
bool call_names_relative_path(const struct call *call, const struct raw_address *address);
/* Runs a job whose data is the call's address. For a Unix socket, it may be NSHELPER_BLOCKED. */
int call_address_job(const struct call *call, struct nshelper_job job);
/* connect or bind, to the call's address. */
int call_address_as_caller(const struct call *call, nshelper_task *task);
/* After NSHELPER_BLOCKED. ask_again returns CALL_HELD for as long as it gets the same. */
int call_hold_stalled(const struct call *call, call_handler *ask_again);

/* The socket's state, made if it has none. */
struct socket_state;
int call_track(const struct call *call, int sock, struct socket_state **state);
/* The state of the call's own socket, or NULL. */
struct socket_state *call_state(const struct call *call);

/* Gets a socket that is non-blocking for now. If `blocks`, it must clear that. */
typedef int call_dialer(const struct call *call, bool blocks);

/*
 * Replaces the call's socket with `replacement` (consumed), which is of `domain`
 * and in `place`. `then`, if any, runs on the new socket before an epoll set
 * can report it, and gives the result.
 */
int call_replace(struct call *call, int replacement, int domain, enum place place,
		 call_dialer *then);
/*
 * A non-blocking socket of the host, or with AF_UNIX a stand-in, that is like
 * the call's. -EOPNOTSUPP, logged, if an option cannot be carried.
 */
int call_new_host_socket(const struct call *call, int domain);
/* Replaces an idle host socket with a socket inside that has its options and its binding. */
int call_bring_inside(struct call *call);
