/* SPDX-License-Identifier: MIT */
#include "ack_probe.h"

#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "cleanup.h"
#include "clock.h"

/* Each probe must be a new flow, and no real one: these are above the usual ephemeral range. */
#define FIRST_PORT 61000
#define PORTS 4500

#define HOP_LIMIT 64

union packet {
	struct {
		struct iphdr ip;
		struct tcphdr tcp;
	} v4;
	struct {
		struct ip6_hdr ip;
		struct tcphdr tcp;
	} v6;
};

struct segment {
	struct in6_addr source, destination;
	struct tcphdr tcp;
};

static uint32_t add_words(uint32_t sum, const void *data, size_t length)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < length; i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	return sum;
}

static uint16_t checksum(const struct segment *segment)
{
	size_t size = ip_size(&segment->source);
	uint32_t sum = IPPROTO_TCP + sizeof(segment->tcp);

	sum = add_words(sum, ip_bytes(&segment->source), size);
	sum = add_words(sum, ip_bytes(&segment->destination), size);
	sum = add_words(sum, &segment->tcp, sizeof(segment->tcp));
	while (sum >> 16)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return htons(~sum);
}

/* Returns the length. The kernel fills in the rest of an IPv4 header. */
static size_t encode(union packet *packet, const struct segment *segment)
{
	if (ip_is_v4(&segment->destination)) {
		packet->v4.ip = (struct iphdr){ .version = IPVERSION,
						.ihl = sizeof(struct iphdr) / 4,
						.ttl = HOP_LIMIT,
						.protocol = IPPROTO_TCP,
						.saddr = segment->source.s6_addr32[3],
						.daddr = segment->destination.s6_addr32[3] };
		packet->v4.tcp = segment->tcp;
		return sizeof(packet->v4);
	}
	packet->v6.ip =
		(struct ip6_hdr){ .ip6_src = segment->source, .ip6_dst = segment->destination };
	packet->v6.ip.ip6_vfc = 6 << 4;
	packet->v6.ip.ip6_plen = htons(sizeof(struct tcphdr));
	packet->v6.ip.ip6_nxt = IPPROTO_TCP;
	packet->v6.ip.ip6_hlim = HOP_LIMIT;
	packet->v6.tcp = segment->tcp;
	return sizeof(packet->v6);
}

static struct segment decode(const union packet *packet)
{
	if (packet->v4.ip.version == IPVERSION)
		return (struct segment){ ip_from_v4(packet->v4.ip.saddr),
					 ip_from_v4(packet->v4.ip.daddr), packet->v4.tcp };
	return (struct segment){ packet->v6.ip.ip6_src, packet->v6.ip.ip6_dst, packet->v6.tcp };
}

int ack_probe_send(const struct ack_probe *probe, int raw, int tap)
{
	struct segment segment = { probe->source, probe->to.ip };
	union packet packet;

	segment.tcp.source = htons(FIRST_PORT + probe->serial % PORTS);
	segment.tcp.dest = htons(probe->to.port);
	segment.tcp.seq = htonl(ACK_PROBE_SEQUENCE);
	segment.tcp.ack_seq = htonl(probe->serial);
	segment.tcp.doff = sizeof(segment.tcp) / 4;
	segment.tcp.ack = 1;
	segment.tcp.check = checksum(&segment);

	/* Other containers' probes pass the same link, and a full queue would drop ours. */
	while (recv(tap, NULL, 0, 0) >= 0)
		;

	/* A raw socket takes no port. */
	const struct raw_address name =
		address_to_raw(&(struct address){ probe->to.ip }, ip_family(&probe->to.ip));

	return or_errno(sendto(raw, &packet, encode(&packet, &segment), 0, &name.any, name.length));
}

int ack_probe_await(const struct ack_probe *probe, int tap, int timeout_ms)
{
	for (int64_t deadline = now_ms() + timeout_ms;;) {
		union packet packet = { 0 };
		struct sockaddr_ll link = { 0 };
		int64_t left = deadline - now_ms();

		if (poll(&(struct pollfd){ tap, POLLIN }, 1, left > 0 ? (int)left : 0) <= 0 ||
		    recvfrom(tap, &packet, sizeof(packet), 0, (struct sockaddr *)&link,
			     &(socklen_t){ sizeof(link) }) < 0)
			return -ETIMEDOUT;

		const struct segment seen = decode(&packet);

		if (link.sll_pkttype == PACKET_OUTGOING && ntohl(seen.tcp.ack_seq) == probe->serial)
			return ip_equal(&seen.destination, &probe->to.ip) &&
			       ntohs(seen.tcp.dest) == probe->to.port &&
			       !ip_equal(&seen.source, &probe->source);
		if (left < 0)
			return -ETIMEDOUT;
	}
}
