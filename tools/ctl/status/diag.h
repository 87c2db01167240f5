/* SPDX-License-Identifier: MIT */
/* The sockets of a network namespace, as sock_diag(7) lists them. */
#pragma once

#include <sys/types.h>

#include "base/address.h"

#define PROTOCOL_UNIX 0 /* beside IPPROTO_TCP and IPPROTO_UDP: a Unix stream socket */

struct diag_socket {
	uint64_t inode; /* first, for compare_inodes */
	int protocol;
	const char *state;

	/* TCP and UDP */
	struct address local, peer;
	bool has_byte_counts;
	uint64_t sent, received;

	/* Unix */
	uint32_t peer_inode; /* 0 until the connection has been accepted */
	uint32_t file_inode; /* of the file that it, or its listener, is bound to; or 0 */
	char path[sizeof(((struct sockaddr_un *)0)->sun_path) + 1];
};

struct diag {
	struct diag_socket *list;
	size_t count, capacity;
};

/* Adds the TCP, UDP and Unix sockets of our own network namespace. */
int diag_add_own(struct diag *diag);
/* Adds the Unix sockets of a process's network namespace. */
int diag_add_unix_of(struct diag *diag, pid_t pid);

/* Sorts the list by inode, which diag_find needs. */
void diag_sort(struct diag *diag);
const struct diag_socket *diag_find(const struct diag *diag, uint64_t inode);
