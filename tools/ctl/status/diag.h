/* SPDX-License-Identifier: MIT */
/* What sock_diag says of the sockets in a network namespace. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "b4ns.h"

struct diag_socket {
	uint64_t inode; /* first, so that a number is a key */
	int protocol;	/* IPPROTO_TCP, IPPROTO_UDP, or 0 for a Unix stream socket */
	const char *state;

	struct b4ns_endpoint local, peer;
	bool counted;
	uint64_t sent, received;

	uint32_t peer_inode; /* 0 until the connection has been accepted */
	uint32_t file_inode; /* of the file that it, or its listener, is bound to; or 0 */
	char path[sizeof(((struct sockaddr_un *)0)->sun_path) + 1];
};

struct diag {
	struct diag_socket *list;
	size_t count, room;
};

/* Adds the TCP, UDP and Unix sockets of our own network namespace. */
int diag_add_own(struct diag *diag);
/* Adds the Unix sockets of a process's. */
int diag_add_unix_of(struct diag *diag, pid_t pid);
