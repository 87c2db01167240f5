/* SPDX-License-Identifier: MIT */
#include "netlink.h"

#include <string.h>

#include "cleanup.h"

#define DUMP_BYTES 32768 /* the most that the kernel puts in one part of a dump */

int netlink_open(int protocol, uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	cleanup_close int sock =
		socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (sock < 0 || bind(sock, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return take_fd(&sock);
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
	*request = (union netlink_request){ .space = { 0 } };
	mnl_nlmsg_put_header(request);
	request->header.nlmsg_type = type;
	request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	return mnl_nlmsg_put_extra_header(&request->header, size);
}

int netlink_receive(int sock, uint32_t sequence, mnl_cb_t each, void *data)
{
	_Alignas(struct nlmsghdr) char buffer[DUMP_BYTES];

	for (int r = MNL_CB_OK; r != MNL_CB_STOP;) {
		struct sockaddr_nl sender = { 0 };
		ssize_t length =
			recvfrom(sock, buffer, sizeof(buffer), 0, (struct sockaddr *)&sender,
				 &(socklen_t){ sizeof(sender) });

		if (length < 0)
			return -errno;
		/* A container's root can write to us too, and an earlier answer may be left over.
		 */
		if (sender.nl_pid != 0 || ((struct nlmsghdr *)buffer)->nlmsg_seq != sequence)
			continue;
		r = mnl_cb_run(buffer, length, sequence, 0, each, data);
		if (r == MNL_CB_ERROR)
			return -errno;
	}
	return 0;
}

int netlink_ask(int sock, union netlink_request *request, mnl_cb_t each, void *data)
{
	static uint32_t sequence;

	request->header.nlmsg_seq = ++sequence;
	if (send(sock, request, request->header.nlmsg_len, 0) < 0)
		return -errno;
	return netlink_receive(sock, sequence, each, data);
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t size, uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, size)
	{
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	}
	return NULL;
}

struct in6_addr netlink_get_ip(const struct nlattr *attribute)
{
	size_t length = attribute ? mnl_attr_get_payload_len(attribute) : 0;
	struct in6_addr ip = in6addr_any;

	if (length == sizeof(in_addr_t))
		return ip_from_v4(mnl_attr_get_u32(attribute));
	if (length == sizeof(ip))
		memcpy(&ip, mnl_attr_get_payload(attribute), sizeof(ip));
	return ip;
}

void netlink_put_ip(struct nlmsghdr *message, uint16_t type, const struct in6_addr *ip)
{
	mnl_attr_put(message, type, ip_size(ip), ip_bytes(ip));
}
