/* SPDX-License-Identifier: MIT */
/*
 * One trapped system call, from its notification to its reply.
 *
 * The isolation rule: the kernel never runs a call on a host socket with an address that the
 * container can still change. So a handler works on copies of the address and of the descriptor,
 * and makes the call itself. It returns CALL_CONTINUE only if the call is harmless on any socket,
 * or call_may_continue (race.h) agrees.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>

#include "base/address.h"
#include "container.h"
#include "filter/syscalls.h"

/* A handler returns the call's result, a negative errno, or one of these. */
enum {
	CALL_CONTINUE = INT_MIN, /* let the kernel run it */
	CALL_PENDING,		 /* the reply comes later: see pending.h */
	CALL_ANSWERED,		 /* the handler has replied, or nobody waits any more */
	CALL_AGAIN,		 /* from a pending call only: run its handler from the start */
};

typedef int call_handler(struct call *call);

/* A socket is classified once, when it is taken. Each kind has its files in protocols/. */
enum socket_kind {
	SOCKET_NON_IP,	     /* Unix, netlink, packet and so on */
	SOCKET_TCP,	     /* MPTCP too */
	SOCKET_UDP,	     /* only with --udp */
	SOCKET_EMULATED_TCP, /* a Unix socket that has replaced a TCP socket */
	SOCKET_OTHER_IP,     /* raw, ICMP, SCTP, and UDP without --udp */
};

/* The network namespace that a socket leads into. */
enum netns_kind {
	NETNS_OTHER, /* a nested one, say: the program asked for isolation, and keeps it */
	NETNS_CONTAINER,
	NETNS_HOST,
};

struct call {
	struct container *container;
	int notify;
	struct seccomp_notif request;
	enum syscall_kind syscall;
	call_handler *handler;
	uint64_t args[6];
	/* The SYS_ number of a socketcall, or 0. With one, even integer arguments can change. */
	int socketcall;

	/* Set by call_take_socket, and kept true by call_replace_socket. */
	struct thread *thread; /* good until the handler returns */
	int sock;	       /* our copy of the descriptor */
	enum socket_kind kind;
	enum netns_kind netns;
	int type;
	int domain;
	int program_domain;   /* what the program gave to socket(); a switch may change `domain` */
	struct address local; /* of an IP socket, when it was taken */
	bool was_replaced;    /* by this call, with an ADDFD */

	struct raw_address address;	/* the program's; set by call_take_socket_and_address */
	struct raw_address destination; /* where a switched connect goes */

	/* For a call that is or was pending. */
	int bytes_sent;
	bool was_blocking;	 /* when its connect began to wait for a file system */
	uint64_t resumed_cookie; /* after CALL_AGAIN, of the socket that it had; otherwise 0 */
};

static inline bool call_has_ip_socket(const struct call *call)
{
	return call->domain == AF_INET || call->domain == AF_INET6;
}

/* Whether the socket is of a kind that b4ns moves between the container and the host. */
static inline bool call_has_switchable_socket(const struct call *call)
{
	return call->kind != SOCKET_NON_IP && call->kind != SOCKET_OTHER_IP;
}

static inline bool call_connect_can_block(const struct call *call)
{
	return call->type == SOCK_STREAM || call->type == SOCK_SEQPACKET;
}

static inline int call_accept_flags(const struct call *call)
{
	return call->syscall == SYSCALL_ACCEPT4 ? (int)call->args[3] : 0;
}

/* For work that no call has asked for. The container's first process stands for the caller. */
static inline struct call call_of_first_process(struct container *container)
{
	return (struct call){
		.container = container, .notify = -1, .request.pid = container->pid, .sock = -1
	};
}

/* The record of the call's socket, or NULL. */
static inline struct socket_state *call_socket_state(const struct call *call)
{
	return socket_state_find(call->container, call->sock);
}

/* The caller's memory. */
int call_read(const struct call *call, uint64_t address, void *buffer, size_t length);
int call_write(const struct call *call, uint64_t address, const void *buffer, size_t length);
/* Returns an address as getsockname does: at args[1], with its length at args[2]. */
int call_write_address(const struct call *call, const struct address *address);

/*
 * Copies the descriptor in args[0], and classifies the socket. Success also proves that every
 * earlier read was of the caller's memory, and not of a process that has since got its id.
 */
int call_take_socket(struct call *call);
/* The same, after copying the address in args[1] and args[2]. */
int call_take_socket_and_address(struct call *call);

/*
 * For a harmless call that we have no answer of our own to, given call_take_socket's result.
 * CALL_CONTINUE, unless we lacked the memory or descriptors to look at the socket: then the
 * kernel's answer could be the wrong one, and the call fails.
 */
int call_continue_unless_shortage(int take_result);

/*
 * We must never block, so a blocking socket is made non-blocking for a connect. Returns whether
 * it was blocking. The program shares the flag, so restore it straight after the connect.
 */
bool call_clear_blocking(const struct call *call);
void call_restore_blocking(const struct call *call, bool was_blocking);

/* Gives the caller our new socket (consumed) as the call's result. Returns what a handler does. */
int call_return_socket(const struct call *call, int sock, bool cloexec);

/* The same, but the socket is borrowed. Close it before the handler returns. */
int call_give_socket(const struct call *call, int sock, bool cloexec);

/* Acts on a handler's result, and closes our copy of the socket. */
void call_reply(struct call *call, int result);
