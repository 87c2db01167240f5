/* SPDX-License-Identifier: MIT */
/* What a trace says of one socket. Nothing here depends on what b4ns would do with it. */
#pragma once

#include "base/address.h"
#include "record.h"

enum socket_kind {
	SOCKET_TCP, /* MPTCP too */
	SOCKET_UDP,
	SOCKET_OTHER_DATAGRAM, /* raw, ping and UDP-Lite */
	SOCKET_OTHER_NETWORK,  /* SCTP and packet sockets */
	SOCKET_LOCAL,	       /* Unix, netlink and the rest */
};

/* The calls that a prediction depends on. */
enum operation {
	OPERATION_OTHER,
	OPERATION_BIND,	       /* one that succeeded */
	OPERATION_LISTEN,      /* one that succeeded */
	OPERATION_GETSOCKNAME, /* one that returned an address */
	OPERATION_CONNECT,     /* to an address, with any result */
	OPERATION_SEND,	       /* any call that sends, with any result */
	OPERATION_SETSOCKOPT,  /* with any result */
};

/* A distinct call, such as "connect" or "setsockopt(TCP_NODELAY)". */
struct step {
	enum call_class class;
	char *label;
};

struct socket_history {
	char protocol[WORD_MAX + 1];
	enum socket_kind kind;
	int domain; /* of an IP socket: AF_INET or AF_INET6 */
	bool mptcp;
	bool inherited; /* the traced command started with it */
	bool v6only;

	bool bound, has_peer;
	struct address local; /* as given to bind */
	struct address peer;  /* of the latest connect, or datagram sent */
	char *abstract_peer;  /* the first abstract Unix name that it reached, or NULL */

	struct step *steps; /* in order of first use */
	size_t step_count;
};

/* Starts from a socket's first record, which must then be added too. */
void history_init(struct socket_history *history, const struct record *first);
/* Takes the socket's next record, and returns what kind of call that is. */
enum operation history_add(struct socket_history *history, const struct record *record);
void history_clear(struct socket_history *history);

static inline bool history_is_ip(const struct socket_history *history)
{
	return history->kind == SOCKET_TCP || history->kind == SOCKET_UDP ||
	       history->kind == SOCKET_OTHER_DATAGRAM;
}

struct option_label {
	char text[64];
};

/* The option of a setsockopt or getsockopt: its name in the option table, or LEVEL:NUMBER. */
struct option_label option_label(int level, int name);
