/* SPDX-License-Identifier: MIT */
/* The checksum of a TCP segment that is sent or received on a raw socket (RFC 9293, 3.1). */
#pragma once

#include "base/address.h"

static inline uint32_t sum_of_words(const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	return sum;
}

/*
 * length is even. The result is in network byte order, and is 0 for a segment that already has its
 * correct checksum.
 */
static inline uint16_t tcp_checksum(const struct in6_addr *source,
				    const struct in6_addr *destination, const void *segment,
				    size_t length)
{
	uint32_t pseudo_header = sum_of_words(ip_bytes(source), ip_size(source)) +
				 sum_of_words(ip_bytes(destination), ip_size(destination)) +
				 IPPROTO_TCP + length;
	uint32_t sum = pseudo_header + sum_of_words(segment, length);

	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return htons(~sum);
}
