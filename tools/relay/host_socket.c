/* SPDX-License-Identifier: MIT */
/* Socket options and control messages. */
#include "host_socket.h"

#include <netinet/udp.h>
#include <string.h>
#include <time.h> /* for the next one */

#include <linux/errqueue.h>

#include "base/cleanup.h"
#include "base/sock.h"

#define BUFFER_BYTES (1 << 20) /* the kernel grants no more than rmem_max or wmem_max */

union control {
	struct cmsghdr header;
	char space[256];
};

/* An AF_INET6 socket that takes IPv4 too obeys IPv4's options for those packets. */
static int set_options(int sock, int domain, bool takes_v4)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES },
		{ SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES },
		{ SOL_IP, IP_RECVERR, 1 },
		{ SOL_IP, IP_PKTINFO, 1 },
		{ SOL_IP, IP_RECVTTL, 1 },
		{ SOL_IP, IP_RECVTOS, 1 },
		{ SOL_IPV6, IPV6_RECVERR, 1 },
		{ SOL_IPV6, IPV6_RECVPKTINFO, 1 },
		{ SOL_IPV6, IPV6_RECVHOPLIMIT, 1 },
		{ SOL_IPV6, IPV6_RECVTCLASS, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if ((options[i].level == SOL_IP && !takes_v4) ||
		    (options[i].level == SOL_IPV6 && domain != AF_INET6))
			continue;

		int r = sock_set(sock, options[i].level, options[i].name, options[i].value);

		if (r < 0)
			return r;
	}
	return 0;
}

static int new_socket(int domain, int protocol, bool takes_v4)
{
	const bool is_icmpv6 = protocol == IPPROTO_ICMP && domain == AF_INET6;
	cleanup_close int sock = socket(domain, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
					is_icmpv6 ? IPPROTO_ICMPV6 : protocol);

	if (sock < 0)
		return -errno;

	int r = set_options(sock, domain, takes_v4);

	if (r == 0 && domain == AF_INET6 && protocol == IPPROTO_UDP)
		r = sock_set(sock, SOL_IPV6, IPV6_V6ONLY, !takes_v4);
	return r < 0 ? r : take_fd(&sock);
}

int host_socket_open(int protocol, bool v4, uint16_t port, const struct in6_addr *source)
{
	const struct address same_port = { .ip = ip_any(v4), .port = port };
	const int domain = v4 ? AF_INET : AF_INET6;
	cleanup_close int sock = new_socket(domain, protocol, v4);

	if (sock < 0)
		return sock;
	/* If this fails, the first send takes an ephemeral port. */
	if (protocol == IPPROTO_UDP && port >= IPPORT_RESERVED)
		sock_bind(sock, &same_port, domain);

	int r = ip_is_any(source) ? 0 : sock_bind(sock, &(struct address){ .ip = *source }, domain);

	return r < 0 ? r : take_fd(&sock);
}

int host_socket_publish(const struct publish *rule, int *domain)
{
	struct address address = rule->host;
	cleanup_close int sock =
		new_socket(ip_family(&address.ip), IPPROTO_UDP, publish_has_family(rule, true));

	if (sock == -EAFNOSUPPORT && rule->both_families) {
		address.ip = ip_any(true);
		sock = new_socket(AF_INET, IPPROTO_UDP, true);
	}
	*domain = ip_family(&address.ip);

	int r = sock < 0 ? sock : sock_bind(sock, &address, *domain);

	return r < 0 ? r : take_fd(&sock);
}

static void put_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *header = (void *)((char *)message->msg_control + message->msg_controllen);

	*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				    .cmsg_level = level,
				    .cmsg_type = type };
	memcpy(CMSG_DATA(header), data, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static void put_source(struct msghdr *message, const struct in6_addr *source)
{
	const struct in_pktinfo v4 = { .ipi_spec_dst.s_addr = source->s6_addr32[3] };
	const struct in6_pktinfo v6 = { .ipi6_addr = *source };

	if (ip_is_v4(source))
		put_control(message, SOL_IP, IP_PKTINFO, &v4, sizeof(v4));
	else
		put_control(message, SOL_IPV6, IPV6_PKTINFO, &v6, sizeof(v6));
}

static void put_header_fields(struct msghdr *message, const struct packet *packet)
{
	const bool v4 = ip_is_v4(&packet->destination.ip);
	const int level = v4 ? SOL_IP : SOL_IPV6, ttl = packet->ttl, tos = packet->tos;

	if (!ip_is_any(&packet->source.ip))
		put_source(message, &packet->source.ip);
	if (ttl != PACKET_DEFAULT_TTL)
		put_control(message, level, v4 ? IP_TTL : IPV6_HOPLIMIT, &ttl, sizeof(ttl));
	if (tos != 0)
		put_control(message, level, v4 ? IP_TOS : IPV6_TCLASS, &tos, sizeof(tos));
}

/* Before Linux 5.18, an IPv6 ping socket ignores these in control messages. */
static void set_header_fields(int sock, const struct packet *packet)
{
	const int hosts_default = -1;

	sock_set(sock, SOL_IPV6, IPV6_UNICAST_HOPS,
		 packet->ttl == PACKET_DEFAULT_TTL ? hosts_default : packet->ttl);
	sock_set(sock, SOL_IPV6, IPV6_TCLASS, packet->tos);
}

int host_socket_send(int sock, int domain, const struct packet *packet, size_t count)
{
	struct raw_address to = address_to_raw(&packet->destination, domain);
	struct iovec data = { .iov_base = packet->payload, .iov_len = count * packet->length };
	const uint16_t segment = packet->length;
	union control control;
	struct msghdr message = {
		.msg_name = &to.any,
		.msg_namelen = to.length,
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
	};

	if (packet->protocol == IPPROTO_ICMP && domain == AF_INET6)
		set_header_fields(sock, packet);
	else
		put_header_fields(&message, packet);
	if (count > 1)
		put_control(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment));
	/* An ICMP error for an earlier packet fails one send, whichever peer that is for. */
	if (sendmsg(sock, &message, 0) >= 0)
		return 0;
	return or_errno(sendmsg(sock, &message, 0));
}

/* The data of a control message, or NULL. */
static const void *find_control(struct msghdr *message, int level, int type)
{
	for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
	     header = CMSG_NXTHDR(message, header))
		if (header->cmsg_level == level && header->cmsg_type == type)
			return CMSG_DATA(header);
	return NULL;
}

static void read_ipv4_control(struct msghdr *message, struct packet *packet)
{
	const struct in_pktinfo *info = find_control(message, SOL_IP, IP_PKTINFO);
	const int *ttl = find_control(message, SOL_IP, IP_TTL);
	const uint8_t *tos = find_control(message, SOL_IP, IP_TOS);

	/* For a broadcast, ipi_spec_dst is the address to answer from. */
	packet->destination.ip = ip_from_v4(info ? info->ipi_spec_dst.s_addr : INADDR_ANY);
	packet->ttl = ttl ? *ttl : PACKET_DEFAULT_TTL;
	packet->tos = tos ? *tos : 0;
}

static void read_ipv6_control(struct msghdr *message, struct packet *packet)
{
	const struct in6_pktinfo *info = find_control(message, SOL_IPV6, IPV6_PKTINFO);
	const int *hop_limit = find_control(message, SOL_IPV6, IPV6_HOPLIMIT);
	const int *class = find_control(message, SOL_IPV6, IPV6_TCLASS);

	packet->destination.ip = info ? info->ipi6_addr : in6addr_any;
	packet->ttl = hop_limit ? *hop_limit : PACKET_DEFAULT_TTL;
	packet->tos = class ? *class : 0;
}

/* message has the room for control messages. */
static int receive(int sock, struct msghdr *message, int flags, struct packet *packet,
		   struct address *peer)
{
	struct raw_address name = { 0 };
	struct iovec data = { .iov_base = packet->payload, .iov_len = UINT16_MAX };
	struct msghdr whole = {
		.msg_name = &name.any,
		.msg_namelen = sizeof(name.storage),
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = message->msg_control,
		.msg_controllen = message->msg_controllen,
	};
	int length = or_errno(recvmsg(sock, &whole, flags));

	if (length < 0)
		return length;
	message->msg_controllen = whole.msg_controllen;
	packet->length = length;
	return address_from_sockaddr(peer, &name.any) ? 0 : -EAFNOSUPPORT;
}

int host_socket_receive(int sock, struct packet *packet)
{
	union control control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int r = receive(sock, &message, 0, packet, &packet->source);

	if (r < 0)
		return r;
	if (ip_is_v4(&packet->source.ip))
		read_ipv4_control(&message, packet);
	else
		read_ipv6_control(&message, packet);
	return 0;
}

int host_socket_receive_error(int sock, struct packet *packet, struct icmp_error *error)
{
	union control control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct address sender;
	int r = receive(sock, &message, MSG_ERRQUEUE, packet, &packet->destination);

	if (r < 0)
		return r;

	const struct sock_extended_err *queued =
		find_control(&message, SOL_IP, IP_RECVERR)
			?: find_control(&message, SOL_IPV6, IPV6_RECVERR);

	/*
	 * Not "fragmentation needed": the host fragments from now on, and the container's kernel
	 * would begin to do so too.
	 */
	if (!queued || queued->ee_errno == EMSGSIZE ||
	    (queued->ee_origin != SO_EE_ORIGIN_ICMP && queued->ee_origin != SO_EE_ORIGIN_ICMP6) ||
	    !address_from_sockaddr(&sender, (const struct sockaddr *)(queued + 1)))
		return 0;
	*error = (struct icmp_error){
		.sender = sender.ip,
		.type = queued->ee_type,
		.code = queued->ee_code,
	};
	return 1;
}
