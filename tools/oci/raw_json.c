/* SPDX-License-Identifier: MIT */
/* cJSON finds where each value ends, and the text in between is what is kept. */
#include "raw_json.h"

#include <string.h>

#include "base/cleanup.h"
#include "text.h"

/* Parses the value that follows the punctuation at *cursor, and moves to the next punctuation. */
static cJSON *next_value(const char **cursor, char **text)
{
	const char *start = *cursor + 1 + strspn(*cursor + 1, SPACE), *end;
	cJSON *value = cJSON_ParseWithOpts(start, &end, false);

	if (value && text)
		*text = strndup(start, end - start);
	*cursor = value ? end + strspn(end, SPACE) : start;
	return value;
}

cJSON *raw_json_split(const char *text)
{
	cleanup_json cJSON *object = cJSON_CreateObject();
	const char *cursor = text ? text + strspn(text, SPACE) : "";

	while (*cursor == '{' || *cursor == ',') {
		cleanup_free char *raw = NULL;
		cleanup_json cJSON *name = next_value(&cursor, NULL);

		if (!name && *cursor == '}')
			break;

		cleanup_json cJSON *value = name ? next_value(&cursor, &raw) : NULL;

		if (!value || !raw || !raw_json_set(object, name->valuestring, raw))
			return NULL;
	}
	return take_pointer(object);
}

const char *raw_json_get(const cJSON *object, const char *name)
{
	const cJSON *member = json_get(object, name);

	return member && strcmp(member->valuestring, "null") != 0 ? member->valuestring : NULL;
}

bool raw_json_set(cJSON *object, const char *name, const char *text)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, name);
	return object && (!text || cJSON_AddRawToObject(object, name, text));
}

bool raw_json_nest(cJSON *object, const char *name, const cJSON *item)
{
	cleanup_free char *text = cJSON_PrintUnformatted(item);

	return text && raw_json_set(object, name, text);
}
