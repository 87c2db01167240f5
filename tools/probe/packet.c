/* SPDX-License-Identifier: MIT */
/* Builds and parses probes. Whatever is received may have been forged by a container. */
#include "packet.h"

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/random.h>

#include "base/checksum.h"
#include "base/cleanup.h"
#include "base/sock.h"

#define OPTION_MSS 0x020404c4U	 /* 1220, which every link carries */
#define OPTION_TOKEN 0xfe0cb4b5U /* an experimental option (RFC 6994) of 12 bytes */
#define HANDSHAKE_FLAGS (TH_SYN | TH_ACK | TH_RST | TH_FIN)
#define IPV4_HEADER_MAX 60
#define SEND_BUFFER_BYTES (1 << 21)

struct segment {
	struct tcphdr tcp;
	uint32_t mss;
	uint32_t option; /* OPTION_TOKEN, whose value follows */
	uint8_t token[sizeof(uint64_t)];
};

struct received_packet {
	struct address from, to;
	struct segment segment;
};

/* Room for IP_PKTINFO or IPV6_PKTINFO. */
union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

/* ---- Sockets ---- */

static int attach_filter(int sock, struct sock_filter *code, size_t length)
{
	const struct sock_fprog program = { .len = length, .filter = code };

	return or_errno(setsockopt(sock, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)));
}

/* A raw socket gets a copy of every TCP segment. Keep only probes, and SYN-ACKs to our port. */
static int filter_tcp(const struct packet_sockets *sockets)
{
	/* Only an IPv4 socket is given the IP header. */
	const uint16_t load_header_length =
		sockets->family == AF_INET ? BPF_LDX | BPF_B | BPF_MSH : BPF_LDX | BPF_IMM;
	struct sock_filter code[] = {
		/* X = the offset of the TCP header; A = its handshake flags */
		BPF_STMT(load_header_length, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, HANDSHAKE_FLAGS),
		/* A SYN: accept if it has our option, else drop */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct segment, option)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OPTION_TOKEN, 3, 4),
		/* A SYN-ACK: accept if it is to our port, else drop */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN | TH_ACK, 0, 3),
		BPF_STMT(BPF_LD | BPF_H | BPF_IND, offsetof(struct tcphdr, th_dport)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sockets->port, 0, 1),
		/* Accept */
		BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
		/* Drop */
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return attach_filter(sockets->tcp, code, ARRAY_SIZE(code));
}

static int open_raw(int family, int protocol)
{
	int sock = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (sock < 0)
		return -errno;
	/* A packet whose address does not resolve fills the send buffer for seconds. */
	sock_set(sock, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES);
	return sock;
}

int packet_open(struct packet_sockets *sockets, int family)
{
	struct sock_filter drop_all = BPF_STMT(BPF_RET | BPF_K, 0);
	int r;

	*sockets = (struct packet_sockets){
		.family = family,
		.tcp = open_raw(family, IPPROTO_TCP),
		.empty = -1,
		.port_holder = -1,
	};
	if (sockets->tcp < 0)
		return sockets->tcp;
	sockets->empty = open_raw(family, IPPROTO_NONE);
	if (sockets->empty < 0)
		return sockets->empty;
	if (family == AF_INET6) {
		/* Without the IP header, only this gives the destination address. */
		r = sock_set(sockets->tcp, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
		if (r < 0)
			return r;
	}
	r = filter_tcp(sockets);
	if (r < 0)
		return r;
	return attach_filter(sockets->empty, &drop_all, 1);
}

int packet_renew_port(struct packet_sockets *sockets)
{
	cleanup_close int sock = socket(sockets->family, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP);
	struct address bound = { .ip = ip_any(sockets->family == AF_INET) };

	sockets->port = 0;
	if (sock < 0)
		return -errno;

	int r = sock_bind(sock, &bound, sockets->family);

	if (r < 0)
		return r;
	r = sock_local(sock, &bound);
	if (r < 0)
		return r;
	close_fd(&sockets->port_holder);
	sockets->port_holder = take_fd(&sock);
	sockets->port = bound.port;
	return filter_tcp(sockets);
}

/* ---- Sending ---- */

static union control make_control(int level, int type, const void *data, size_t length)
{
	union control control = { .room = "" };

	control.header.cmsg_len = CMSG_LEN(length);
	control.header.cmsg_level = level;
	control.header.cmsg_type = type;
	memcpy(control.room + CMSG_LEN(0), data, length);
	return control;
}

/* Makes a packet leave by the route's link and from its source address. */
static union control pin_route(const struct route *route)
{
	if (ip_is_v4(&route->source)) {
		const struct in_pktinfo info = {
			.ipi_ifindex = route->link,
			.ipi_spec_dst.s_addr = route->source.s6_addr32[3],
		};

		return make_control(IPPROTO_IP, IP_PKTINFO, &info, sizeof(info));
	}

	const struct in6_pktinfo info = { .ipi6_addr = route->source, .ipi6_ifindex = route->link };

	return make_control(IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof(info));
}

static int transmit(int sock, const struct route *route, const struct in6_addr *to, void *payload,
		    size_t length)
{
	struct raw_address name = address_to_raw(&(struct address){ .ip = *to }, ip_family(to));
	struct iovec iov = { .iov_base = payload, .iov_len = length };
	union control control = pin_route(route);
	const struct msghdr message = {
		.msg_name = &name.any,
		.msg_namelen = name.length,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = control.header.cmsg_len,
	};

	return or_errno(sendmsg(sock, &message, 0));
}

static struct syn make_syn(const struct address *from, const struct address *to, uint32_t sequence)
{
	return (struct syn){
		.from = address_to_endpoint(from),
		.to = address_to_endpoint(to),
		.sequence = sequence,
	};
}

int packet_send_probe(const struct packet_sockets *sockets, const struct route *route,
		      const struct address *to, uint64_t token, struct syn *syn)
{
	const struct address from = { .ip = route->source, .port = sockets->port };

	*syn = make_syn(&from, to, 0);
	if (!from.port)
		return -EADDRNOTAVAIL;
	if (getrandom(&syn->sequence, sizeof(syn->sequence), 0) < 0)
		return -errno;

	struct segment segment = {
		.tcp.th_sport = htons(from.port),
		.tcp.th_dport = htons(to->port),
		.tcp.th_seq = htonl(syn->sequence),
		.tcp.th_off = sizeof(segment) / 4,
		.tcp.th_flags = TH_SYN,
		.tcp.th_win = UINT16_MAX,
		.mss = htonl(OPTION_MSS),
		.option = htonl(OPTION_TOKEN),
	};

	memcpy(segment.token, &token, sizeof(token));
	segment.tcp.th_sum = tcp_checksum(&from.ip, &to->ip, &segment, sizeof(segment));
	return transmit(sockets->tcp, route, &to->ip, &segment, sizeof(segment));
}

int packet_trigger_resolution(const struct packet_sockets *sockets, const struct route *route,
			      const struct in6_addr *to)
{
	return transmit(sockets->empty, route, to, NULL, 0);
}

/* ---- Receiving ---- */

/* Whatever a short packet lacks reads as zero. */
static int read_packet(const struct packet_sockets *sockets, struct received_packet *packet)
{
	uint8_t bytes[IPV4_HEADER_MAX + sizeof(struct segment)] = { 0 };
	struct raw_address sender = { .storage = { 0 } };
	union control control = { .room = "" };
	struct iovec iov = { .iov_base = bytes, .iov_len = sizeof(bytes) };
	struct msghdr message = {
		.msg_name = &sender.storage,
		.msg_namelen = sizeof(sender.storage),
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	size_t header_length = 0;

	if (recvmsg(sockets->tcp, &message, 0) < 0)
		return -errno;
	if (sockets->family == AF_INET) {
		struct iphdr header;

		memcpy(&header, bytes, sizeof(header));
		header_length = 4UL * header.ihl;
		packet->from.ip = ip_from_v4(sender.in.sin_addr.s_addr);
		packet->to.ip = ip_from_v4(header.daddr);
	} else {
		struct in6_pktinfo info;

		memcpy(&info, control.room + CMSG_LEN(0), sizeof(info));
		packet->from.ip = sender.in6.sin6_addr;
		packet->to.ip = info.ipi6_addr;
	}
	memcpy(&packet->segment, bytes + header_length, sizeof(packet->segment));
	packet->from.port = ntohs(packet->segment.tcp.th_sport);
	packet->to.port = ntohs(packet->segment.tcp.th_dport);
	return 0;
}

int packet_receive(const struct packet_sockets *sockets, struct syn *syn, uint64_t *token)
{
	struct received_packet packet = { 0 };
	const struct segment *segment = &packet.segment;
	int r = read_packet(sockets, &packet);

	if (r < 0)
		return r;
	/* An IPv6 packet can carry IPv4-mapped addresses, but has not met the IPv4 firewall. */
	if (ip_family(&packet.from.ip) != sockets->family ||
	    ip_family(&packet.to.ip) != sockets->family)
		return PACKET_OTHER;

	unsigned flags = segment->tcp.th_flags & HANDSHAKE_FLAGS;

	if (flags == (TH_SYN | TH_ACK)) {
		*syn = make_syn(&packet.to, &packet.from, ntohl(segment->tcp.th_ack) - 1);
		return PACKET_SYN_ACK;
	}
	if (flags != TH_SYN || segment->option != htonl(OPTION_TOKEN))
		return PACKET_OTHER;
	/* With a bad checksum, a firewall would not have treated it as a new connection. */
	if (tcp_checksum(&packet.from.ip, &packet.to.ip, segment, sizeof(*segment)) != 0)
		return PACKET_OTHER;
	*syn = make_syn(&packet.from, &packet.to, ntohl(segment->tcp.th_seq));
	memcpy(token, segment->token, sizeof(*token));
	return PACKET_PROBE;
}
