/* SPDX-License-Identifier: MIT */
/* Reading the list of addresses with RTM_GETADDR, again after each change. */
#include "addresses.h"

#include <linux/rtnetlink.h>

#include "base/cleanup.h"
#include "base/netlink.h"

#define DUMP_ATTEMPTS 8

int addresses_subscribe(struct addresses *addresses)
{
	return netlink_subscribe(addresses->events, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
}

/* What changed does not matter, so neither does an overrun: the next use reads the list again. */
void addresses_changed(struct addresses *addresses)
{
	netlink_drain(addresses->events);
	addresses->is_current = false;
}

static int append(struct addresses *addresses, const struct own_address *address)
{
	if (addresses->count == ADDRESSES_MAX) {
		errno = ENOBUFS;
		return MNL_CB_ERROR;
	}

	struct own_address *grown =
		reallocarray(addresses->list, addresses->count + 1, sizeof(*grown));
	if (!grown)
		return MNL_CB_ERROR;
	addresses->list = grown;
	addresses->list[addresses->count++] = *address;
	return MNL_CB_OK;
}

/* On a point-to-point link IFA_ADDRESS is the peer's, and IFA_LOCAL our own. */
static int read_address(const struct nlmsghdr *message, void *data)
{
	struct addresses *addresses = data;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *subnet = netlink_find(message, sizeof(*header), IFA_ADDRESS);
	const struct nlattr *local = netlink_find(message, sizeof(*header), IFA_LOCAL);
	unsigned bits =
		header->ifa_prefixlen + (header->ifa_family == AF_INET ? IPV4_PREFIX_BITS : 0);

	if (!netlink_is_ip(subnet) || bits > 128)
		return MNL_CB_OK;

	const struct own_address address = {
		.ip = netlink_get_ip(netlink_is_ip(local) ? local : subnet),
		.subnet = { .ip = netlink_get_ip(subnet), .bits = bits },
		.is_mirrored = header->ifa_index == addresses->mirror,
	};
	return append(addresses, &address);
}

static int read_list(struct addresses *addresses)
{
	for (int attempt = 0; attempt < DUMP_ATTEMPTS; attempt++) {
		union netlink_request request;

		netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		addresses->count = 0;

		int r = netlink_ask(addresses->requests, &request, read_address, addresses);
		if (r != -EINTR)
			return r;
	}
	return -EAGAIN;
}

int addresses_get(struct addresses *addresses, struct connect_facts *facts)
{
	int r = addresses->is_current ? 0 : read_list(addresses);

	addresses->is_current = r == 0;
	*facts = (struct connect_facts){ .addresses = addresses->list, .count = addresses->count };
	return r;
}

void addresses_close(struct addresses *addresses)
{
	close_fd(&addresses->events);
	close_fd(&addresses->requests);
	free(take_pointer(addresses->list));
	addresses->count = 0;
	addresses->is_current = false;
}
