/* SPDX-License-Identifier: MIT */
/* Rebuilds a policy from its flags. */
#include "rules.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "relay/relay_protocol.h"

int flag_buffer_append(struct flag_buffer *buffer, const char *bytes, size_t length)
{
	char *grown = realloc(buffer->bytes, buffer->length + length + 1);

	if (!grown)
		return -ENOMEM;
	memcpy(grown + buffer->length, bytes, length);
	buffer->bytes = grown;
	buffer->length += length;
	return 0;
}

/* The relay cannot look up a unix: path, and a path is only ever for TCP. */
static int set_publishes(struct b4ns_policy *policy, char *list, struct b4ns_error *error)
{
	for (const char *item; (item = strsep(&list, ","));) {
		if (!strcasestr(item, "udp") || strcasestr(item, "unix:"))
			continue;

		int r = b4ns_policy_set(policy, "publish", item, error);

		if (r < 0)
			return r;
	}
	return 0;
}

static int set_flag(struct b4ns_policy *policy, const char *name, char *value,
		    struct b4ns_error *error)
{
	if (strcmp(name, RELAY_END_DEFAULTS) == 0) {
		b4ns_policy_end_defaults(policy);
		return 0;
	}
	if (strcasecmp(name, "route") == 0)
		return 0;
	if (strcasecmp(name, "publish") == 0)
		return set_publishes(policy, value, error);
	return b4ns_policy_set(policy, name, value, error);
}

int flag_buffer_parse(struct flag_buffer *buffer, struct b4ns_policy **policy,
		      struct b4ns_error *error)
{
	cleanup_free char *bytes = buffer->bytes;
	const size_t length = buffer->length;

	*buffer = (struct flag_buffer){ 0 };
	if (b4ns_policy_new(policy) < 0)
		return error_set(error, -ENOMEM, "%m");
	for (size_t at = 0; at < length;) {
		const char *name = bytes + at;
		char *value = bytes + at + strlen(name) + 1;

		at = value + strlen(value) + 1 - bytes;

		int r = set_flag(*policy, name, value, error);

		if (r < 0)
			return r;
	}
	return 0;
}
