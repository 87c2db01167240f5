/* SPDX-License-Identifier: MIT */
#include "addresses.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "base/cleanup.h"

int addresses_subscribe(struct addresses *addresses)
{
	const struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
					    .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR };

	return or_errno(bind(addresses->events, (const struct sockaddr *)&groups, sizeof(groups)));
}

/* What changed does not matter, so neither does an overrun: the next use reads the list again. */
void addresses_changed(struct addresses *addresses)
{
	for (int i = 0; i < 64 && recv(addresses->events, NULL, 0, MSG_DONTWAIT) >= 0; i++)
		;
	addresses->is_current = false;
}

static bool attribute_ip(const struct nlattr *attribute, struct in6_addr *ip)
{
	size_t length = mnl_attr_get_payload_len(attribute);

	if (length == sizeof(in_addr_t))
		*ip = ip_from_v4(mnl_attr_get_u32(attribute));
	else if (length == sizeof(*ip))
		memcpy(ip, mnl_attr_get_payload(attribute), length);
	return length == sizeof(in_addr_t) || length == sizeof(*ip);
}

static int add(const struct nlmsghdr *message, void *data)
{
	struct addresses *addresses = data;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct own_address own = { .subnet.bits = header->ifa_prefixlen +
						  (header->ifa_family == AF_INET ? 96 : 0) };
	const struct nlattr *attribute;
	bool has_subnet = false, has_local = false;

	mnl_attr_for_each(attribute, message, sizeof(*header))
	{
		if (mnl_attr_get_type(attribute) == IFA_ADDRESS)
			has_subnet = attribute_ip(attribute, &own.subnet.ip);
		else if (mnl_attr_get_type(attribute) == IFA_LOCAL)
			has_local = attribute_ip(attribute, &own.ip);
	}
	if (!has_subnet || own.subnet.bits > 128)
		return MNL_CB_OK;
	if (!has_local)
		own.ip = own.subnet.ip;

	errno = ENOBUFS;
	struct own_address *grown =
		addresses->count == ADDRESSES_MAX
			? NULL
			: reallocarray(addresses->list, addresses->count + 1, sizeof(own));
	if (!grown)
		return MNL_CB_ERROR;
	addresses->list = grown;
	grown[addresses->count++] = own;
	return MNL_CB_OK;
}

/* The kernel makes each part of a dump as we read, so nothing here waits. */
static int dump(struct addresses *addresses)
{
	_Alignas(struct nlmsghdr) char buffer[8192];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

	request->nlmsg_type = RTM_GETADDR;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	mnl_nlmsg_put_extra_header(request, sizeof(struct ifaddrmsg));
	/* The rest of a dump that failed. */
	for (int i = 0; i < ADDRESSES_MAX && recv(addresses->requests, NULL, 0, MSG_DONTWAIT) >= 0;
	     i++)
		;
	if (send(addresses->requests, request, request->nlmsg_len, MSG_DONTWAIT) < 0)
		return -errno;

	addresses->count = 0;
	for (int r = MNL_CB_OK; r != MNL_CB_STOP;) {
		struct sockaddr_nl sender = { 0 };
		ssize_t n = recvfrom(addresses->requests, buffer, sizeof(buffer), MSG_DONTWAIT,
				     (struct sockaddr *)&sender, &(socklen_t){ sizeof(sender) });

		if (n < 0)
			return -errno;
		/* The container's root can write to this socket too. */
		r = sender.nl_pid == 0 ? mnl_cb_run(buffer, n, 0, 0, add, addresses) : MNL_CB_OK;
		if (r == MNL_CB_ERROR)
			return -errno;
	}
	return 0;
}

int addresses_get(struct addresses *addresses, struct own_network *own)
{
	int r = addresses->is_current ? 0 : -EINTR;

	/* EINTR is libmnl's word for a list that changed during the dump. */
	for (int attempt = 0; r == -EINTR && attempt < 8; attempt++)
		r = dump(addresses);
	addresses->is_current = r == 0;
	*own = (struct own_network){ addresses->list, addresses->count };
	return r == -EINTR ? -EAGAIN : r;
}

void addresses_close(struct addresses *addresses)
{
	close_fd(&addresses->events);
	close_fd(&addresses->requests);
	free(take_pointer(addresses->list));
	addresses->count = 0;
	addresses->is_current = false;
}
