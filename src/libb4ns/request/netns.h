/* SPDX-License-Identifier: MIT */
/*
 * The container's network namespace.
 *
 * When a runtime hands over, its process is often not dumpable, so its namespace cannot be
 * opened. Later that process may have moved to a nested namespace. So we identify the namespace
 * at once, by the inode of its /proc/net/dev, which anyone may read. We enter it later, through
 * the first caller that is found to be in it.
 */
#pragma once

#include <sys/types.h>

#include "addresses.h"

struct call;

struct netns {
	ino_t net_dev_inode;
	bool is_hosts;

	/* Known once it has been entered. */
	uint64_t cookie;
	int fd;
	ino_t inode;		     /* of fd */
	int unprivileged_port_start; /* a descriptor of that sysctl */
	/* For the defaults of early sockets: another sysctl, and a TCP socket in the namespace. */
	int bindv6only, unused_socket;
	struct addresses addresses;

	/* Called when it has been entered. `tell_runtime` may be NULL. */
	void (*on_enter)(const struct call *call);
	b4ns_network_fn *tell_runtime;
	void *runtime_data;
};

/*
 * `net_dev` is the open /proc/net/dev, which keeps the inode number from being reused.
 * Call netns_close after a failure too.
 */
int netns_init(struct netns *netns, int net_dev, void (*on_enter)(const struct call *call));
void netns_close(struct netns *netns);

/* 1 if the caller is in the container's namespace, and 0 if it is in another. */
int netns_has_caller(const struct call *call);
/* Enters the namespace, if that is still to do and the caller is in it. */
int netns_enter(const struct call *call);

/* Sets call->netns for an IP socket. */
int netns_classify_socket(struct call *call);

/* A new TCP, UDP or Unix socket in the container's namespace, owned by the caller. */
int netns_new_socket(const struct call *call, int domain, int type, int protocol);
/* A socket of any kind, in any network namespace. */
int netns_new_socket_in(const struct call *call, int netns, int domain, int type, int protocol);

/* A non-blocking TCP socket in the container's namespace, which is no caller's. */
int netns_new_tcp_socket_as_owner(const struct call *call, int domain);

/* Finds the container's first address of this family that is neither loopback nor link-local. */
bool netns_own_address(struct netns *netns, bool v4, struct in6_addr *ip);

/* Whether binding the port in the container needs no capability. False when in doubt. */
bool netns_port_is_unprivileged(const struct netns *netns, uint16_t port);
