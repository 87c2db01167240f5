/* SPDX-License-Identifier: MIT */
#include "syn_probe.h"

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/netlink.h"

#define SOURCE_PORT 65535 /* above the usual ephemeral range, so that of no real connection */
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

/* False for a trace that does not show both headers. */
static bool decode(struct segment *segment, const struct nlmsghdr *trace)
{
	const struct nlattr *ip =
		netlink_find(trace, sizeof(struct nfgenmsg), NFTA_TRACE_NETWORK_HEADER);
	const struct nlattr *tcp =
		netlink_find(trace, sizeof(struct nfgenmsg), NFTA_TRACE_TRANSPORT_HEADER);
	size_t length = ip ? mnl_attr_get_payload_len(ip) : 0;
	union packet packet;

	if (!tcp || mnl_attr_get_payload_len(tcp) != sizeof(segment->tcp) ||
	    (length != sizeof(packet.v4.ip) && length != sizeof(packet.v6.ip)))
		return false;
	memcpy(&packet, mnl_attr_get_payload(ip), length);
	if (length == sizeof(packet.v4.ip))
		*segment = (struct segment){ ip_from_v4(packet.v4.ip.saddr),
					     ip_from_v4(packet.v4.ip.daddr) };
	else
		*segment = (struct segment){ packet.v6.ip.ip6_src, packet.v6.ip.ip6_dst };
	memcpy(&segment->tcp, mnl_attr_get_payload(tcp), sizeof(segment->tcp));
	return true;
}

int syn_probe_send(const struct syn_probe *probe, int raw, int trace)
{
	struct segment segment = { probe->source, probe->to.ip };
	union packet packet;

	segment.tcp.source = htons(SOURCE_PORT);
	segment.tcp.dest = htons(probe->to.port);
	segment.tcp.seq = htonl(SYN_PROBE_SEQUENCE);
	segment.tcp.ack_seq = htonl(probe->serial);
	segment.tcp.doff = sizeof(segment.tcp) / 4;
	segment.tcp.syn = 1;
	segment.tcp.window = SYN_PROBE_WINDOW;
	segment.tcp.check = checksum(&segment);

	/* Other containers' probes are traced too, and a full queue would drop ours. */
	while (recv(trace, NULL, 0, 0) >= 0 || errno == ENOBUFS)
		;

	/* A raw socket takes no port. */
	const struct raw_address name =
		address_to_raw(&(struct address){ probe->to.ip }, ip_family(&probe->to.ip));

	return or_errno(sendto(raw, &packet, encode(&packet, &segment), 0, &name.any, name.length));
}

enum syn_probe_result syn_probe_await(const struct syn_probe *probe, int trace, int timeout_ms)
{
	const int64_t deadline = now_ms() + timeout_ms;

	for (int64_t left = timeout_ms; left >= 0; left = deadline - now_ms()) {
		_Alignas(struct nlmsghdr) char buffer[1024];
		const struct nlmsghdr *message = (struct nlmsghdr *)buffer;
		struct segment seen;

		if (poll(&(struct pollfd){ trace, POLLIN }, 1, (int)left) <= 0)
			break;

		int length = (int)recv(trace, buffer, sizeof(buffer), 0);

		if (!mnl_nlmsg_ok(message, length) || !decode(&seen, message) ||
		    ntohl(seen.tcp.seq) != SYN_PROBE_SEQUENCE ||
		    ntohl(seen.tcp.ack_seq) != probe->serial)
			continue;
		return ip_equal(&seen.destination, &probe->to.ip) &&
				       ntohs(seen.tcp.dest) == probe->to.port &&
				       !ip_equal(&seen.source, &probe->source)
			       ? SYN_PROBE_PASSED
			       : SYN_PROBE_DIVERTED;
	}
	return SYN_PROBE_UNSEEN;
}
