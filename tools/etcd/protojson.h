/* SPDX-License-Identifier: MIT */
/*
 * Protocol buffers as etcd's gateway puts them in JSON: bytes are base64,
 * 64-bit numbers are strings, and a member that is zero or empty is left out.
 */
#pragma once

#include <resolv.h>
#include <string.h>

#include "base/json.h"
#include "cli/out_of_memory.h"

static inline int64_t protojson_number(const cJSON *object, const char *name)
{
	return strtoll(json_text(object, name), NULL, 10);
}

static inline int64_t protojson_revision(const cJSON *reply)
{
	return protojson_number(json_get(reply, "header"), "revision");
}

/* The caller frees the bytes, which a NUL follows. What is not base64 counts as empty. */
static inline char *protojson_bytes(const cJSON *object, const char *name, size_t *size)
{
	const char *text = json_text(object, name);
	size_t room = strlen(text) + 1;
	char *bytes = exit_if_null(malloc(room));
	int decoded = b64_pton(text, (unsigned char *)bytes, room);

	*size = decoded < 0 ? 0 : decoded;
	bytes[*size] = '\0';
	return bytes;
}

/* Returns base64, which the caller frees. */
static inline char *protojson_encode(const char *bytes, size_t size)
{
	size_t room = (size + 2) / 3 * 4 + 1;
	char *text = exit_if_null(malloc(room));

	b64_ntop((const unsigned char *)bytes, size, text, room);
	return text;
}

static inline char *protojson_encode_text(const char *text)
{
	return protojson_encode(text, strlen(text));
}
