/* SPDX-License-Identifier: MIT */
/* Questions to the kernel over netlink. It answers within our own calls, so nothing here waits. */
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

/* A non-blocking socket, subscribed to the groups in a mask such as RTMGRP_LINK. */
int netlink_open(int protocol, uint32_t groups);

/* Starts a request, and returns its zeroed fixed part. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* Gives each message of the answer to `each`, which may be NULL. */
int netlink_ask(int sock, union netlink_request *request, mnl_cb_t each, void *data);

/* Reads up to the first acknowledgement, error or end of a dump that has this sequence number. */
int netlink_receive(int sock, uint32_t sequence, mnl_cb_t each, void *data);

/* The attribute of this type after a fixed part of `size` bytes, or NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t size, uint16_t type);

/* All zero for a NULL attribute, or one that holds no address. */
struct in6_addr netlink_get_ip(const struct nlattr *attribute);
void netlink_put_ip(struct nlmsghdr *message, uint16_t type, const struct in6_addr *ip);
