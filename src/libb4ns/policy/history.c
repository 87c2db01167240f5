/* SPDX-License-Identifier: MIT */
/* Appends settings to a policy's history, and lists them. */
#include "history.h"

#include <limits.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/server_protocol.h"
#include "config.h"
#include "policy.h"

/* Its name, and three empty fields. */
static const char end_of_defaults[] = SETTING_END_DEFAULTS "\0\0\0";

static int make_room(struct policy_history *history, size_t more)
{
	size_t needed = history->length + more;

	if (needed <= history->capacity)
		return 0;

	size_t capacity = needed + history->length / 2;
	char *grown = realloc(history->bytes, capacity);

	if (!grown)
		return -ENOMEM;
	history->bytes = grown;
	history->capacity = capacity;
	return 0;
}

static void append_field(struct policy_history *history, const char *text, size_t length)
{
	memcpy(history->bytes + history->length, text, length);
	history->length += length;
	history->bytes[history->length++] = '\0';
}

static bool may_be_relative(const char *name, const char *value)
{
	return strcmp(name, SETTING_CONFIG) == 0 ? *value != '/'
						 : strcasestr(value, "unix:") != NULL;
}

int policy_history_add(struct policy_history *history, const char *name, const char *value,
		       const char *text, size_t text_length)
{
	char buffer[PATH_MAX];
	/* If it has no name, the server refuses a path that is in fact relative. */
	const char *directory =
		may_be_relative(name, value) ? getcwd(buffer, sizeof(buffer)) : NULL;
	const struct {
		const char *text;
		size_t length;
	} fields[SETTING_FIELDS] = {
		[SETTING_NAME] = { name, strlen(name) },
		[SETTING_VALUE] = { value, strlen(value) },
		[SETTING_TEXT] = { text ?: "", text_length },
		[SETTING_DIRECTORY] = { directory ?: "", strlen(directory ?: "") },
	};
	size_t size = sizeof(end_of_defaults);

	for (size_t i = 0; i < SETTING_FIELDS; i++)
		size += fields[i].length + 1;
	if (make_room(history, size) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < SETTING_FIELDS; i++)
		append_field(history, fields[i].text, fields[i].length);
	return 0;
}

/* With no room, there has been no setting since the start or the last mark, so none is needed. */
void policy_history_end_defaults(struct policy_history *history)
{
	if (history->capacity - history->length >= sizeof(end_of_defaults))
		append_field(history, end_of_defaults, sizeof(end_of_defaults) - 1);
}

struct listing {
	b4ns_flag_fn *each;
	void *data;
	int result; /* of the last call, which config_parse would not pass on */
};

static int list_line(void *data, const char *name, const char *value, struct b4ns_error *error)
{
	struct listing *listing = data;

	listing->result = listing->each(listing->data, name, value ?: "true");
	return listing->result < 0 ? error_copy(error, listing->result, "") : 0;
}

static int list_setting(const char *const fields[SETTING_FIELDS], b4ns_flag_fn *each, void *data)
{
	const char *name = fields[SETTING_NAME], *text = fields[SETTING_TEXT];
	struct listing listing = { .each = each, .data = data };

	if (strcmp(name, SETTING_END_DEFAULTS) == 0)
		return each(data, NULL, "");
	if (strcmp(name, SETTING_CONFIG) != 0 && strcmp(name, SETTING_PARSED) != 0)
		return each(data, name, fields[SETTING_VALUE]);

	int r = config_parse("", text, strlen(text), list_line, &listing, NULL);

	return listing.result < 0 ? listing.result : r;
}

int b4ns_policy_flags(const struct b4ns_policy *policy, b4ns_flag_fn *each, void *data)
{
	const struct policy_history *history = &policy->history;

	for (size_t at = 0; at < history->length;) {
		const char *fields[SETTING_FIELDS];

		for (size_t i = 0; i < SETTING_FIELDS; i++) {
			fields[i] = history->bytes + at;
			at += strlen(fields[i]) + 1;
		}

		int r = list_setting(fields, each, data);

		if (r < 0)
			return r;
	}
	return 0;
}
