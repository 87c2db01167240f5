/* SPDX-License-Identifier: MIT */
/* Reading the list of addresses with RTM_GETADDR, again after each change. */
#include "addresses.h"

#include <linux/rtnetlink.h>
#include <poll.h>
#include <string.h>

#include "as_caller.h"
#include "base/cleanup.h"
#include "base/netlink.h"
#include "base/routing.h"

#define DUMP_ATTEMPTS 8
#define ROUTE_WAIT_MS 200

/* The metric of what addresses_mirror adds, by which every worker of the namespace knows it. */
#define MIRROR_METRIC 0xb4b4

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
	const struct nlattr *metric = netlink_find(message, sizeof(*header), IFA_RT_PRIORITY);
	unsigned bits =
		header->ifa_prefixlen + (header->ifa_family == AF_INET ? IPV4_PREFIX_BITS : 0);

	if (!netlink_is_ip(subnet) || bits > 128)
		return MNL_CB_OK;

	const struct own_address address = {
		.ip = netlink_get_ip(netlink_is_ip(local) ? local : subnet),
		.subnet = { .ip = netlink_get_ip(subnet), .bits = bits },
		.is_mirrored = header->ifa_index == addresses->mirror ||
			       (metric && mnl_attr_get_u32(metric) == MIRROR_METRIC),
	};
	struct in6_addr *on_link = &addresses->on_link[ip_is_v4(&address.ip)];

	if (header->ifa_index != LOOPBACK_INDEX && !address.is_mirrored &&
	    ip_is_routable(&address.ip) && !ip_is_routable(on_link))
		*on_link = address.ip;
	return append(addresses, &address);
}

static int read_list(struct addresses *addresses)
{
	for (int attempt = 0; attempt < DUMP_ATTEMPTS; attempt++) {
		union netlink_request request;

		netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		addresses->count = 0;
		memset(addresses->on_link, 0, sizeof(addresses->on_link));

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

/* The kernel adds an IPv6 address's local route from a work queue, and connects fail until then. */
static int await_local_route(struct addresses *addresses, const struct in6_addr *ip)
{
	for (int waited = 0; waited < ROUTE_WAIT_MS; waited++) {
		bool is_local;
		int r = routing_is_local(&addresses->requests, ip, &is_local);

		if (r < 0 || is_local)
			return r;
		poll(NULL, 0, 1);
	}
	return 0; /* the interface is down, or the bind will show that it has no such address */
}

static int send_task(const int *sock, void *request, size_t length)
{
	struct iovec data = { request, length };

	return or_errno(
		(int)sendmsg(*sock, &(struct msghdr){ .msg_iov = &data, .msg_iovlen = 1 }, 0));
}

int addresses_mirror(const struct call *call, const struct in6_addr *ip)
{
	struct netns *netns = &call->container->netns;
	struct addresses *addresses = &netns->addresses;
	union netlink_request request;
	struct ifaddrmsg *header =
		netlink_begin(&request, RTM_NEWADDR, NLM_F_CREATE, sizeof(*header));

	header->ifa_family = ip_family(ip);
	header->ifa_prefixlen = 8 * ip_size(ip);
	header->ifa_flags = IFA_F_NODAD;
	header->ifa_index = LOOPBACK_INDEX;
	netlink_put_ip(&request.header, IFA_LOCAL, ip);
	mnl_attr_put_u32(&request.header, IFA_RT_PRIORITY, MIRROR_METRIC);
	addresses->is_current = false;

	/* Under an engine, only the helper has CAP_NET_ADMIN. */
	int r = as_caller_run(call, (struct nshelper_job){ .task = send_task,
							   .fds = &addresses->requests,
							   .fd_count = 1,
							   .data = &request,
							   .length = request.header.nlmsg_len,
							   .netns = &netns->fd,
							   .as_owner = true });

	return r < 0 ? r : await_local_route(addresses, ip);
}

void addresses_close(struct addresses *addresses)
{
	close_fd(&addresses->events);
	close_fd(&addresses->requests);
	free(take_pointer(addresses->list));
	addresses->count = 0;
	addresses->is_current = false;
}
