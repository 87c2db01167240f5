/* SPDX-License-Identifier: MIT */
/*
 * The Internet checksum. RFC 1071: it may be summed in any byte order, in words of any even size.
 */
#pragma once

#include <string.h>

#include "address.h"

/* Only the last part of a sum may have an odd length. */
static inline uint64_t checksum_add(uint64_t sum, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint32_t word;

	for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sum += word;
	}
	word = 0;
	memcpy(&word, bytes, length);
	return sum + word;
}

/* In network byte order. 0 for data that already has its correct checksum. */
static inline uint16_t checksum_of(uint64_t sum)
{
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)~sum;
}

/* RFC 9293, 3.1 and RFC 8200, 8.1. */
static inline uint64_t checksum_pseudo_header(const struct in6_addr *source,
					      const struct in6_addr *destination, size_t length,
					      int protocol)
{
	uint64_t sum = htons(length) + htons(protocol);

	sum = checksum_add(sum, ip_bytes(source), ip_size(source));
	return checksum_add(sum, ip_bytes(destination), ip_size(destination));
}

static inline uint16_t tcp_checksum(const struct in6_addr *source,
				    const struct in6_addr *destination, const void *segment,
				    size_t length)
{
	uint64_t sum = checksum_pseudo_header(source, destination, length, IPPROTO_TCP);

	return checksum_of(checksum_add(sum, segment, length));
}
