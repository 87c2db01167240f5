/* SPDX-License-Identifier: MIT */
#include "packet.h"

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "base/endpoint.h"

#define OPTION_MSS 0x020404c4U	 /* 1220, which every link carries */
#define OPTION_TOKEN 0xfe0cb4b5U /* an experimental option (RFC 6994) of 12 bytes */
#define HANDSHAKE_FLAGS (TH_SYN | TH_ACK | TH_RST | TH_FIN)
#define IPV4_HEADER_MAX 60

struct segment {
	struct tcphdr tcp;
	uint32_t mss, option;
	uint8_t token[sizeof(uint64_t)];
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static int attach(int sock, struct sock_filter *code, size_t length)
{
	const struct sock_fprog program = { length, code };

	return or_errno(setsockopt(sock, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)));
}

/* A raw socket is offered every segment. This keeps probes, and SYN-ACKs to our port. */
static int filter(const struct packet_sockets *wire)
{
	struct sock_filter code[] = {
		/* X is where TCP starts: only an IPv4 socket is given the IP header. */
		BPF_STMT(wire->family == AF_INET ? BPF_LDX | BPF_B | BPF_MSH : BPF_LDX | BPF_IMM,
			 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, HANDSHAKE_FLAGS),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct segment, option)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OPTION_TOKEN, 3, 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN | TH_ACK, 0, 3),
		BPF_STMT(BPF_LD | BPF_H | BPF_IND, offsetof(struct tcphdr, th_dport)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, wire->port, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return attach(wire->tcp, code, ARRAY_SIZE(code));
}

static int open_raw(int family, int protocol)
{
	int sock = or_errno(socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));

	/* A packet to an absent address is charged to us for seconds. The kernel caps the size. */
	if (sock >= 0)
		setsockopt(sock, SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 21 }, sizeof(int));
	return sock;
}

int wire_open(struct packet_sockets *wire)
{
	struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
	const int on = 1;

	if ((wire->tcp = open_raw(wire->family, IPPROTO_TCP)) < 0 ||
	    (wire->empty = open_raw(wire->family, IPPROTO_NONE)) < 0 ||
	    (wire->family == AF_INET6 &&
	     setsockopt(wire->tcp, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on)) < 0))
		return -errno;
	return filter(wire) ?: attach(wire->empty, &nothing, 1);
}

int wire_renew(struct packet_sockets *wire)
{
	cleanup_close int sock = socket(wire->family, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP);
	union socket_address bound = { .in6 = { wire->family } };
	socklen_t length = sizeof(bound);

	wire->port = 0;
	if (sock < 0 || bind(sock, &bound.any, length) < 0 ||
	    getsockname(sock, &bound.any, &length) < 0)
		return -errno;
	close_fd(&wire->reserved);
	wire->reserved = take_fd(&sock);
	wire->port = ntohs(bound.in.sin_port);
	return filter(wire);
}

static int transmit(int sock, const struct route *route, const struct b4ns_endpoint *to,
		    struct iovec payload)
{
	union socket_address address = { .in6 = { endpoint_family(to) } };
	union control control = { .room = "" };
	struct in_pktinfo from4 = { (int)route->interface };
	struct in6_pktinfo from6 = { .ipi6_ifindex = route->interface };

	if (endpoint_v4(to)) {
		memcpy(&address.in.sin_addr, endpoint_bytes(to), endpoint_size(to));
		memcpy(&from4.ipi_spec_dst, endpoint_bytes(&route->source), endpoint_size(to));
		control.header =
			(struct cmsghdr){ CMSG_LEN(sizeof(from4)), IPPROTO_IP, IP_PKTINFO };
		memcpy(control.room + CMSG_LEN(0), &from4, sizeof(from4));
	} else {
		memcpy(&address.in6.sin6_addr, to->ip, sizeof(to->ip));
		memcpy(&from6.ipi6_addr, route->source.ip, sizeof(to->ip));
		control.header =
			(struct cmsghdr){ CMSG_LEN(sizeof(from6)), IPPROTO_IPV6, IPV6_PKTINFO };
		memcpy(control.room + CMSG_LEN(0), &from6, sizeof(from6));
	}

	const struct msghdr message = {
		.msg_name = &address,
		.msg_namelen = sizeof(address),
		.msg_iov = &payload,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = control.header.cmsg_len,
	};
	return or_errno(sendmsg(sock, &message, 0));
}

static uint32_t sum_words(const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	return sum;
}

/* The 0xffff of a mapped address is a zero in this arithmetic, so one sum suits both families. */
static uint16_t checksum(const struct syn *syn, const struct segment *segment)
{
	uint32_t sum = sum_words(syn->from.ip, sizeof(syn->from.ip)) +
		       sum_words(syn->to.ip, sizeof(syn->to.ip)) + IPPROTO_TCP + sizeof(*segment) +
		       sum_words(segment, sizeof(*segment));

	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return htons(~sum);
}

int wire_probe(const struct packet_sockets *wire, const struct route *route,
	       const struct b4ns_endpoint *to, uint64_t token, struct syn *syn)
{
	*syn = (struct syn){ route->source, *to };
	syn->from.port = wire->port;
	if (!wire->port)
		return -EADDRNOTAVAIL;
	if (getrandom(&syn->sequence, sizeof(syn->sequence), 0) < 0)
		return -errno;

	struct segment segment = {
		.tcp = { .th_sport = htons(wire->port),
			 .th_dport = htons(to->port),
			 .th_seq = htonl(syn->sequence),
			 .th_off = sizeof(segment) / 4,
			 .th_flags = TH_SYN,
			 .th_win = UINT16_MAX },
		.mss = htonl(OPTION_MSS),
		.option = htonl(OPTION_TOKEN),
	};

	memcpy(segment.token, &token, sizeof(token));
	segment.tcp.th_sum = checksum(syn, &segment);
	return transmit(wire->tcp, route, to, (struct iovec){ &segment, sizeof(segment) });
}

int wire_resolve(const struct packet_sockets *wire, const struct route *route,
		 const struct b4ns_endpoint *to)
{
	return transmit(wire->empty, route, to, (struct iovec){ 0 });
}

int packet_receive(const struct packet_sockets *wire, struct syn *syn, uint64_t *token)
{
	/* What a short packet lacks reads as zero. */
	uint8_t packet[IPV4_HEADER_MAX + sizeof(struct segment)] = { 0 };
	union socket_address sender = { .in6 = { 0 } };
	union control control = { .room = "" };
	struct iovec room = { packet, sizeof(packet) };
	struct msghdr message = {
		.msg_name = &sender,
		.msg_namelen = sizeof(sender),
		.msg_iov = &room,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	const bool v4 = wire->family == AF_INET;
	struct segment segment;

	if (recvmsg(wire->tcp, &message, 0) < 0)
		return -errno;
	memcpy(&segment, packet + (v4 ? 4 * (packet[0] & 0xf) : 0), sizeof(segment));

	const struct tcphdr *tcp = &segment.tcp;
	const void *source = v4 ? (void *)&sender.in.sin_addr : &sender.in6.sin6_addr;
	const void *destination =
		v4 ? (void *)(packet + offsetof(struct iphdr, daddr)) : control.room + CMSG_LEN(0);
	const struct b4ns_endpoint from = endpoint_make(wire->family, source, ntohs(tcp->th_sport));
	const struct b4ns_endpoint to =
		endpoint_make(wire->family, destination, ntohs(tcp->th_dport));

	/* An IPv6 packet may claim mapped addresses, and would have passed the wrong rules. */
	if (endpoint_v4(&from) != v4 || endpoint_v4(&to) != v4)
		return WIRE_NOTHING;
	if ((tcp->th_flags & HANDSHAKE_FLAGS) == (TH_SYN | TH_ACK)) {
		*syn = (struct syn){ to, from, ntohl(tcp->th_ack) - 1 };
		return WIRE_ANSWERED;
	}
	if ((tcp->th_flags & HANDSHAKE_FLAGS) != TH_SYN || segment.option != htonl(OPTION_TOKEN))
		return WIRE_NOTHING;
	*syn = (struct syn){ from, to, ntohl(tcp->th_seq) };
	/* With a bad sum, a firewall would not have taken it for a new connection. */
	if (checksum(syn, &segment) != 0)
		return WIRE_NOTHING;
	memcpy(token, segment.token, sizeof(*token));
	return PACKET_PROBE;
}
