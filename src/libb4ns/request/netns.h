/* SPDX-License-Identifier: MIT */
/*
 * The container's network namespace.
 *
 * When a runtime hands over, its process is often not dumpable, and the
 * namespace cannot be opened. Later that process may have moved to a nested
 * one. So we note at once which namespace it is, by a file that anyone may
 * read, and enter it through the first caller that is found to be in it.
 */
#pragma once

#include <sys/types.h>

#include "addresses.h"
#include "call.h"

struct netns {
	ino_t mark_inode;
	bool is_hosts;

	/* Once entered. */
	uint64_t cookie;
	int fd;
	int port_start; /* its net.ipv4.ip_unprivileged_port_start */
	struct addresses addresses;
};

/*
 * mark is its /proc/net/dev, which keeps it alive and so keeps the inode unique.
 * Call netns_close after a failure too.
 */
int netns_open(struct netns *netns, int mark);
void netns_close(struct netns *netns);

/* Sets the place of the call's socket. */
int netns_locate(struct call *call);

/* Enters it if that is still to do, and the caller is in it. */
int netns_enter(const struct call *call);
/* 1 if the caller is in it, and 0 if in another. */
int netns_has_caller(const struct call *call);

/* A socket inside, owned by the caller. */
int netns_new_socket(const struct call *call, int domain, int type, int protocol);
/* The same in any network namespace. */
int netns_socket_in(const struct call *call, int netns, int domain, int type, int protocol);

/* Whether binding the port inside needs no capability. False when in doubt. */
bool netns_port_is_unprivileged(const struct netns *netns, uint16_t port);
