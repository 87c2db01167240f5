/* SPDX-License-Identifier: MIT */
/* The one netlink receive loop. */
#include "netlink.h"

#include "cleanup.h"

#define DUMP_BYTES 32768 /* the most that the kernel puts in one part of a dump */
#define DISCARD_MAX 1024 /* so that a process that keeps writing to us cannot hold us up */

int netlink_subscribe(int sock, uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };

	return or_errno(bind(sock, (const struct sockaddr *)&address, sizeof(address)));
}

int netlink_open(int protocol, uint32_t groups)
{
	cleanup_close int sock =
		socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (sock < 0)
		return -errno;

	int r = netlink_subscribe(sock, groups);

	return r < 0 ? r : take_fd(&sock);
}

int netlink_drain(int sock)
{
	/* ENOBUFS reports an overrun, and the queue goes on behind it. */
	for (int i = 0; i < DISCARD_MAX; i++)
		if (recv(sock, NULL, 0, MSG_DONTWAIT) < 0 && errno != ENOBUFS)
			return errno == EAGAIN ? 0 : -errno;
	return -EAGAIN;
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
	*request = (union netlink_request){ .space = { 0 } };
	mnl_nlmsg_put_header(request);
	request->header.nlmsg_type = type;
	request->header.nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(&request->header, size);
}

/* Returns the length of the next datagram whose sender is the kernel. */
static int receive_from_kernel(int sock, void *buffer, size_t size)
{
	for (int i = 0; i < DISCARD_MAX; i++) {
		struct sockaddr_nl sender = { 0 };
		socklen_t sender_length = sizeof(sender);
		ssize_t length = recvfrom(sock, buffer, size, MSG_DONTWAIT | MSG_TRUNC,
					  (struct sockaddr *)&sender, &sender_length);

		if (length < 0)
			return -errno;
		if (sender.nl_pid == 0)
			return (size_t)length > size ? -EMSGSIZE : (int)length;
	}
	return -EAGAIN;
}

static int transport_error(int error)
{
	if (error == -EAGAIN || error == -ENOBUFS || error == -ENOMEM || error == -EMSGSIZE)
		return error;
	return -EIO;
}

/*
 * libmnl ignores the error with which a dump ends. So do we for ENOENT and EINVAL, by which a
 * protocol says that it has no such table, or that the request's filter means nothing to it.
 */
static int dump_error(const struct nlmsghdr *message, int length)
{
	for (; mnl_nlmsg_ok(message, length); message = mnl_nlmsg_next(message, &length)) {
		const int *error = mnl_nlmsg_get_payload(message);

		if (message->nlmsg_type == NLMSG_DONE &&
		    mnl_nlmsg_get_payload_len(message) >= sizeof(*error))
			return *error >= 0 || *error == -ENOENT || *error == -EINVAL ? 0 : *error;
	}
	return 0;
}

static int transact(int sock, const void *messages, size_t length, mnl_cb_t each, void *data)
{
	union {
		struct nlmsghdr first;
		char space[DUMP_BYTES];
	} answer;

	/*
	 * The rest of an earlier answer would be taken for this one, and an unfinished dump makes
	 * the next fail with EBUSY. With the queue empty, no sequence numbers are needed.
	 */
	int r = netlink_drain(sock);

	if (r < 0)
		return transport_error(r);
	if (send(sock, messages, length, MSG_DONTWAIT) < 0)
		return transport_error(-errno);

	for (;;) {
		int received = receive_from_kernel(sock, &answer, sizeof(answer));

		if (received < 0)
			return transport_error(received);
		r = mnl_cb_run(&answer, received, 0, 0, each, data);
		if (r == MNL_CB_ERROR)
			return -errno;
		if (r == MNL_CB_STOP || !(answer.first.nlmsg_flags & NLM_F_MULTI))
			return dump_error(&answer.first, received);
	}
}

int netlink_ask(int sock, union netlink_request *request, mnl_cb_t each, void *data)
{
	if (!each)
		request->header.nlmsg_flags |= NLM_F_ACK;
	return transact(sock, request, request->header.nlmsg_len, each, data);
}

int netlink_send_batch(int sock, const void *messages, size_t length)
{
	return transact(sock, messages, length, NULL, NULL);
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

bool netlink_is_ip(const struct nlattr *attribute)
{
	size_t length = attribute ? mnl_attr_get_payload_len(attribute) : 0;

	return length == sizeof(struct in_addr) || length == sizeof(struct in6_addr);
}

struct in6_addr netlink_get_ip(const struct nlattr *attribute)
{
	if (!netlink_is_ip(attribute))
		return in6addr_any;

	bool v4 = mnl_attr_get_payload_len(attribute) == sizeof(struct in_addr);

	return ip_from_bytes(v4 ? AF_INET : AF_INET6, mnl_attr_get_payload(attribute));
}

void netlink_put_ip(struct nlmsghdr *message, uint16_t type, const struct in6_addr *ip)
{
	mnl_attr_put(message, type, ip_size(ip), ip_bytes(ip));
}
