/* SPDX-License-Identifier: MIT */
/* FNV-1a, to tell whether something has changed. It is no defence against a chosen input. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15) /* for Fibonacci hashing */

/* Start with 0. */
static inline uint64_t digest_add(uint64_t digest, const void *data, size_t length)
{
	if (digest == 0)
		digest = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < length; i++)
		digest = (digest ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return digest;
}
