/* SPDX-License-Identifier: MIT */
/* Builds the SYN, and recognises it in the nftrace messages of the engine's namespace. */
#include "syn_probe.h"

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/checksum.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/netlink.h"

#define SOURCE_PORT 65535 /* above the usual ephemeral range, so no real connection has it */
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

/* Returns the length. */
static size_t encode(union packet *packet, const struct segment *segment)
{
	if (ip_is_v4(&segment->destination)) {
		/* The kernel fills in the length, the id and the checksum. */
		packet->v4.ip = (struct iphdr){
			.version = IPVERSION,
			.ihl = sizeof(struct iphdr) / 4,
			.ttl = HOP_LIMIT,
			.protocol = IPPROTO_TCP,
			.saddr = segment->source.s6_addr32[3],
			.daddr = segment->destination.s6_addr32[3],
		};
		packet->v4.tcp = segment->tcp;
		return sizeof(packet->v4);
	}
	packet->v6.ip =
		(struct ip6_hdr){ .ip6_src = segment->source, .ip6_dst = segment->destination };
	packet->v6.ip.ip6_vfc = 6 << 4; /* the version */
	packet->v6.ip.ip6_plen = htons(sizeof(struct tcphdr));
	packet->v6.ip.ip6_nxt = IPPROTO_TCP;
	packet->v6.ip.ip6_hlim = HOP_LIMIT;
	packet->v6.tcp = segment->tcp;
	return sizeof(packet->v6);
}

/* False unless the trace message has an IP header and a TCP header, both without options. */
static bool decode(struct segment *segment, const struct nlmsghdr *trace)
{
	const struct nlattr *ip =
		netlink_find(trace, sizeof(struct nfgenmsg), NFTA_TRACE_NETWORK_HEADER);
	const struct nlattr *tcp =
		netlink_find(trace, sizeof(struct nfgenmsg), NFTA_TRACE_TRANSPORT_HEADER);
	union packet packet;

	if (!ip || !tcp || mnl_attr_get_payload_len(tcp) != sizeof(segment->tcp))
		return false;
	memcpy(&segment->tcp, mnl_attr_get_payload(tcp), sizeof(segment->tcp));

	if (mnl_attr_get_payload_len(ip) == sizeof(packet.v4.ip)) {
		memcpy(&packet.v4.ip, mnl_attr_get_payload(ip), sizeof(packet.v4.ip));
		segment->source = ip_from_v4(packet.v4.ip.saddr);
		segment->destination = ip_from_v4(packet.v4.ip.daddr);
		return true;
	}
	if (mnl_attr_get_payload_len(ip) == sizeof(packet.v6.ip)) {
		memcpy(&packet.v6.ip, mnl_attr_get_payload(ip), sizeof(packet.v6.ip));
		segment->source = packet.v6.ip.ip6_src;
		segment->destination = packet.v6.ip.ip6_dst;
		return true;
	}
	return false;
}

int syn_probe_send(const struct syn_probe *probe, int raw, int trace)
{
	struct segment segment = { .source = probe->source, .destination = probe->to.ip };
	union packet packet;

	segment.tcp.source = htons(SOURCE_PORT);
	segment.tcp.dest = htons(probe->to.port);
	segment.tcp.seq = htonl(SYN_PROBE_SEQUENCE);
	segment.tcp.ack_seq = htonl(probe->serial); /* TCP ignores it without the ACK flag */
	segment.tcp.doff = sizeof(segment.tcp) / 4;
	segment.tcp.syn = 1;
	segment.tcp.window = SYN_PROBE_WINDOW;
	segment.tcp.check = tcp_checksum(&segment.source, &segment.destination, &segment.tcp,
					 sizeof(segment.tcp));

	/* Other containers' probes are traced too, and a full queue would drop our report. */
	netlink_drain(trace);

	/* An IPv6 raw socket would take a port in the address for a protocol number. */
	const struct address without_port = { .ip = probe->to.ip };
	const struct raw_address to = address_to_raw(&without_port, ip_family(&probe->to.ip));
	size_t length = encode(&packet, &segment);

	return or_errno(sendto(raw, &packet, length, 0, &to.any, to.length));
}

/* Reads one trace message. False unless it reports this probe. */
static bool receive_report(const struct syn_probe *probe, int trace, struct segment *seen)
{
	union {
		struct nlmsghdr header;
		char space[1024];
	} message;
	int length = (int)recv(trace, &message, sizeof(message), 0);

	if (!mnl_nlmsg_ok(&message.header, length) || !decode(seen, &message.header))
		return false;
	return ntohl(seen->tcp.seq) == SYN_PROBE_SEQUENCE &&
	       ntohl(seen->tcp.ack_seq) == probe->serial;
}

static enum syn_probe_result judge(const struct syn_probe *probe, const struct segment *seen)
{
	const struct address destination = { .ip = seen->destination,
					     .port = ntohs(seen->tcp.dest) };
	bool redirected = !address_equal(&destination, &probe->to);
	bool masqueraded = !ip_equal(&seen->source, &probe->source);

	return masqueraded && !redirected ? SYN_PROBE_PASSED : SYN_PROBE_DIVERTED;
}

enum syn_probe_result syn_probe_await(const struct syn_probe *probe, int trace, int timeout_ms)
{
	const int64_t deadline = now_ms() + timeout_ms;
	struct pollfd report = { .fd = trace, .events = POLLIN };

	for (int64_t left = timeout_ms; left >= 0; left = deadline - now_ms()) {
		struct segment seen;

		if (poll(&report, 1, (int)left) <= 0)
			break;
		if (receive_report(probe, trace, &seen))
			return judge(probe, &seen);
	}
	return SYN_PROBE_UNSEEN;
}
