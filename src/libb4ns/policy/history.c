/* SPDX-License-Identifier: MIT */
/* Appends settings to a policy's history. */
#include "history.h"

#include <limits.h>

#include "base/cleanup.h"
#include "base/server_protocol.h"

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
