/* SPDX-License-Identifier: MIT */
/* Parses and builds packets. Nothing here makes a system call. */
#include "packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "base/checksum.h"

#define QUOTED_BYTES 512 /* of the payload, which keeps an error within 576 bytes (RFC 1812) */

/* RFC 792 and RFC 4443 have the same layout. */
struct icmp_header {
	uint8_t type, code;
	uint16_t checksum;
	uint16_t id, sequence;
};

static bool parse_udp(struct packet *packet)
{
	struct udphdr header;

	if (packet->length < sizeof(header))
		return false;
	memcpy(&header, packet->payload, sizeof(header));
	if (ntohs(header.len) != packet->length || !header.source || !header.dest)
		return false;
	packet->protocol = IPPROTO_UDP;
	packet->source.port = ntohs(header.source);
	packet->destination.port = ntohs(header.dest);
	packet->payload += sizeof(header);
	packet->length -= sizeof(header);
	return true;
}

static bool parse_echo(struct packet *packet, uint8_t request_type)
{
	struct icmp_header header;

	if (packet->length < sizeof(header))
		return false;
	memcpy(&header, packet->payload, sizeof(header));
	packet->protocol = IPPROTO_ICMP;
	packet->source.port = ntohs(header.id);
	return header.type == request_type && header.code == 0;
}

static bool parse_ipv4(struct packet *packet, uint8_t *bytes, size_t length)
{
	struct iphdr header;

	if (length < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.ihl != sizeof(header) / 4 || ntohs(header.tot_len) != length ||
	    (ntohs(header.frag_off) & (IP_MF | IP_OFFMASK)))
		return false;
	*packet = (struct packet){
		.source.ip = ip_from_v4(header.saddr),
		.destination.ip = ip_from_v4(header.daddr),
		.ttl = header.ttl,
		.tos = header.tos,
		.payload = bytes + sizeof(header),
		.length = length - sizeof(header),
	};
	if (header.protocol == IPPROTO_UDP)
		return parse_udp(packet);
	return header.protocol == IPPROTO_ICMP && parse_echo(packet, ICMP_ECHO);
}

/* Returns the protocol once the payload is whole, and otherwise IPPROTO_NONE. */
static int reassemble(struct packet *packet, struct reassembly *reassembly)
{
	uint8_t *whole = reassembly->bytes + PACKET_HEADROOM;
	struct ip6_frag header;

	if (packet->length < sizeof(header))
		return IPPROTO_NONE;
	memcpy(&header, packet->payload, sizeof(header));

	const size_t offset = ntohs(header.ip6f_offlg & IP6F_OFF_MASK);
	const size_t length = packet->length - sizeof(header);

	if (offset > 0 && (header.ip6f_ident != reassembly->id || offset != reassembly->length))
		return IPPROTO_NONE;
	if (offset + length > UINT16_MAX)
		return IPPROTO_NONE;
	memcpy(whole + offset, packet->payload + sizeof(header), length);
	reassembly->id = header.ip6f_ident;
	reassembly->length = offset + length;
	if (header.ip6f_offlg & IP6F_MORE_FRAG)
		return IPPROTO_NONE;
	packet->payload = whole;
	packet->length = reassembly->length;
	reassembly->length = 0;
	return header.ip6f_nxt;
}

static bool parse_ipv6(struct packet *packet, uint8_t *bytes, size_t length,
		       struct reassembly *reassembly)
{
	struct ip6_hdr header;

	if (length < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	/* A mapped address would be taken for an IPv4 one. */
	if (ntohs(header.ip6_plen) != length - sizeof(header) || ip_is_v4(&header.ip6_src) ||
	    ip_is_v4(&header.ip6_dst))
		return false;
	*packet = (struct packet){
		.source.ip = header.ip6_src,
		.destination.ip = header.ip6_dst,
		.ttl = header.ip6_hlim,
		.tos = (uint8_t)(ntohl(header.ip6_flow) >> 20),
		.payload = bytes + sizeof(header),
		.length = length - sizeof(header),
	};

	const int protocol = header.ip6_nxt == IPPROTO_FRAGMENT ? reassemble(packet, reassembly)
								: header.ip6_nxt;

	if (protocol == IPPROTO_UDP)
		return parse_udp(packet);
	return protocol == IPPROTO_ICMPV6 && parse_echo(packet, ICMP6_ECHO_REQUEST);
}

bool packet_parse(struct packet *packet, uint8_t *bytes, size_t length,
		  struct reassembly *reassembly)
{
	const unsigned version = length ? bytes[0] >> 4 : 0;

	if (version == 4)
		return parse_ipv4(packet, bytes, length);
	return version == 6 && parse_ipv6(packet, bytes, length, reassembly);
}

/* The host has checked the datagram, so IPv4 goes without a checksum. IPv6 must have one. */
static void put_udp_header(const struct packet *packet, uint8_t *at, size_t length)
{
	struct udphdr header = {
		.source = htons(packet->source.port),
		.dest = htons(packet->destination.port),
		.len = htons(length),
	};

	if (!ip_is_v4(&packet->source.ip)) {
		uint64_t sum = checksum_pseudo_header(&packet->source.ip, &packet->destination.ip,
						      length, IPPROTO_UDP);

		sum = checksum_add(sum, &header, sizeof(header));
		sum = checksum_add(sum, packet->payload, packet->length);
		header.check = checksum_of(sum) ?: UINT16_MAX;
	}
	memcpy(at, &header, sizeof(header));
}

static void put_icmp_checksum(const struct packet *packet)
{
	uint8_t *field = packet->payload + offsetof(struct icmp_header, checksum);
	uint64_t sum = 0;

	if (!ip_is_v4(&packet->source.ip))
		sum = checksum_pseudo_header(&packet->source.ip, &packet->destination.ip,
					     packet->length, IPPROTO_ICMPV6);
	memset(field, 0, sizeof(uint16_t));

	const uint16_t checksum = checksum_of(checksum_add(sum, packet->payload, packet->length));

	memcpy(field, &checksum, sizeof(checksum));
}

static void put_ipv4_header(const struct packet *packet, uint8_t *at, size_t length)
{
	struct iphdr header = {
		.version = 4,
		.ihl = sizeof(header) / 4,
		.tos = packet->tos,
		.tot_len = htons(sizeof(header) + length),
		.ttl = packet->ttl,
		.protocol = packet->protocol,
		.saddr = packet->source.ip.s6_addr32[3],
		.daddr = packet->destination.ip.s6_addr32[3],
	};

	header.check = checksum_of(checksum_add(0, &header, sizeof(header)));
	memcpy(at, &header, sizeof(header));
}

static void put_ipv6_header(const struct packet *packet, uint8_t *at, size_t length)
{
	struct ip6_hdr header = { .ip6_src = packet->source.ip, .ip6_dst = packet->destination.ip };

	header.ip6_flow = htonl(6U << 28 | (uint32_t)packet->tos << 20);
	header.ip6_plen = htons(length);
	header.ip6_nxt = packet->protocol == IPPROTO_UDP ? IPPROTO_UDP : IPPROTO_ICMPV6;
	header.ip6_hlim = packet->ttl;
	memcpy(at, &header, sizeof(header));
}

size_t packet_build(const struct packet *packet, uint8_t **start)
{
	const bool v4 = ip_is_v4(&packet->source.ip);
	const size_t ip_header = v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
	const size_t udp_header = packet->protocol == IPPROTO_UDP ? sizeof(struct udphdr) : 0;
	const size_t length = udp_header + packet->length;

	*start = packet->payload - udp_header - ip_header;
	if (length + (v4 ? ip_header : 0) > UINT16_MAX)
		return 0;
	if (packet->protocol == IPPROTO_UDP)
		put_udp_header(packet, *start + ip_header, length);
	else
		put_icmp_checksum(packet);
	if (v4)
		put_ipv4_header(packet, *start, length);
	else
		put_ipv6_header(packet, *start, length);
	return ip_header + length;
}

void packet_make_error(struct packet *packet, const struct icmp_error *error)
{
	const struct icmp_header header = { .type = error->type, .code = error->code };
	uint8_t *quote;

	packet->length = MIN(packet->length, QUOTED_BYTES);

	const size_t length = packet_build(packet, &quote);

	*packet = (struct packet){
		.protocol = IPPROTO_ICMP,
		.source.ip = error->sender,
		.destination.ip = packet->source.ip,
		.ttl = PACKET_DEFAULT_TTL,
		.payload = memcpy(quote - sizeof(header), &header, sizeof(header)),
		.length = sizeof(header) + length,
	};
}

void packet_set_echo_id(const struct packet *packet, uint16_t id)
{
	const uint16_t field = htons(id);

	memcpy(packet->payload + offsetof(struct icmp_header, id), &field, sizeof(field));
}
