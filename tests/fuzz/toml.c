/* SPDX-License-Identifier: MIT */
/* A containers.conf. An error names one of its lines, and any text comes back from its quotes. */
#include "podman/toml.h"
#include "fuzz.h"

static void check_error(const char *text)
{
	cleanup_json cJSON *settings = cJSON_CreateObject();
	struct b4ns_error error;
	long lines = 1;

	if (toml_parse(text, settings, &error) == 0)
		return;
	for (const char *c = text; *c; c++)
		lines += *c == '\n';

	long line = strtol(error.message, NULL, 10);

	assert(line >= 1 && line <= lines);
}

static void check_round_trip(const char *value)
{
	cleanup_json cJSON *settings = cJSON_CreateObject();
	cleanup_free char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	fputs("[table]\nkey = ", file);
	toml_put_string(file, value);
	fclose(file);
	assert(toml_parse(text, settings, NULL) == 0 && cJSON_GetArraySize(settings) == 1);
	assert(!strcmp(json_text(settings, "table" TOML_DOT "key"), value));
}

void fuzz(char *input, size_t size)
{
	(void)size;
	check_error(input);
	check_round_trip(input);
}
