/* SPDX-License-Identifier: MIT */
/*
 * Requests to the kernel over netlink. libmnl builds and parses the messages. The sockets are
 * plain descriptors: some are made by another process, and struct mnl_socket does not report who
 * sent a message, which matters in a namespace where the container's root can write to us.
 *
 * The kernel answers within our own send and recv, so nothing here waits, even on a blocking
 * socket.
 */
#pragma once

#include <libmnl/libmnl.h>

#include "address.h"

/* Room for a request with a few attributes. */
union netlink_request {
	struct nlmsghdr header;
	char space[256];
};

/* The bit for a group that is known by its number, such as RTNLGRP_LINK. */
#define NETLINK_GROUP(number) (1U << ((number)-1))

/* A non-blocking socket, subscribed to the groups in a mask such as RTMGRP_LINK, or to none. */
int netlink_open(int protocol, uint32_t groups);

/* Subscribes a socket that was made elsewhere. */
int netlink_subscribe(int sock, uint32_t groups);

/* Discards queued messages, up to a bound. -EAGAIN if the queue is still not empty. */
int netlink_drain(int sock);

/* Starts a request, and returns its zeroed fixed part of `size` bytes. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/*
 * Sends a request on a socket without subscriptions, and passes each message of the answer to
 * `each`. That returns MNL_CB_OK, MNL_CB_STOP, or MNL_CB_ERROR with errno set. With a NULL `each`,
 * the request is a change, and is acknowledged. -EINTR means that a table changed during its dump.
 *
 * If send or recv itself fails, the result is -EIO, or the errno if that is EAGAIN, ENOBUFS, ENOMEM
 * or EMSGSIZE. So a security module's EACCES cannot be taken for the answer, a "prohibit" route.
 */
int netlink_ask(int sock, union netlink_request *request, mnl_cb_t each, void *data);

/* Sends several changes, of which the last has NLM_F_ACK. Returns the first error, or 0. */
int netlink_send_batch(int sock, const void *messages, size_t length);

/* The attribute of this type after a fixed part of `size` bytes, or NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t size, uint16_t type);

/* Whether the attribute, which may be NULL, has the size of an IPv4 or IPv6 address. */
bool netlink_is_ip(const struct nlattr *attribute);
/* All zero unless netlink_is_ip. */
struct in6_addr netlink_get_ip(const struct nlattr *attribute);
void netlink_put_ip(struct nlmsghdr *message, uint16_t type, const struct in6_addr *ip);
