/* SPDX-License-Identifier: MIT */
#include "config.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "values.h"

#define CONFIG_MAX (4 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int read_line(char *line, config_setter *set, void *data, struct b4ns_error *error)
{
	/* Elsewhere, a # may be part of a path. */
	for (char *at = line; *at; at++) {
		if (*at == '#' && (at == line || isspace((unsigned char)at[-1]))) {
			*at = '\0';
			break;
		}
	}
	line = value_trim(line);
	if (!*line)
		return 0;

	char *name = line + strspn(line, "-"), *end = name + strcspn(name, " \t=");
	/* As on a command line, the value may follow the one short flag at once. */
	if (strncmp(line, "-p", 2) == 0 && strncmp(line, "-publish", 8) != 0)
		return set(data, "publish", line + 2 + strspn(line + 2, " \t="), error);
	char *value = end + strspn(end, " \t");
	bool has_value = *value;
	value += *value == '=';
	*end = '\0';
	return set(data, name, has_value ? value : NULL, error);
}

/* text has room for CONFIG_MAX bytes and one more. Returns NULL, or what is wrong. */
static const char *load(const char *path, char *text, size_t *length)
{
	FILE *file = fopen(path, "re");

	*length = file ? fread(text, 1, CONFIG_MAX + 1, file) : 0;

	const char *problem = !file || ferror(file) ? strerror(errno) : NULL;

	if (file)
		fclose(file);
	return problem;
}

static int cannot_read(const char *path, const char *problem, struct b4ns_error *error)
{
	return error_set(error, problem == value_no_memory ? -ENOMEM : -EINVAL,
			 "cannot read %.300s: %s", path, problem);
}

int config_parse(const char *path, const char *given, size_t length, config_setter *set, void *data,
		 struct b4ns_error *error)
{
	if (length > CONFIG_MAX)
		return cannot_read(path, "it is over 4 MiB", error);
	if (memchr(given, 0, length))
		return cannot_read(path, "it is not plain text: save it as UTF-8", error);

	cleanup_free char *text = calloc(1, length + 1);
	if (!text)
		return cannot_read(path, value_no_memory, error);
	memcpy(text, given, length);

	char *line = text + (strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3);
	for (unsigned number = 1; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		struct b4ns_error cause;

		*end = '\0';

		int r = read_line(line, set, data, &cause);
		if (r < 0)
			return error_set(error, r == -ENOMEM ? r : -EINVAL, "%.200s:%u: %s", path,
					 number, cause.message);
		line = next;
	}
	return 0;
}

int config_read(const char *path, config_setter *set, void *data, struct b4ns_error *error)
{
	if (!path || !*path)
		return error_set(error, -EINVAL, "--config needs a value");

	cleanup_free char *text = malloc(CONFIG_MAX + 1);
	size_t length = 0;
	const char *problem = text ? load(path, text, &length) : value_no_memory;

	return problem ? cannot_read(path, problem, error)
		       : config_parse(path, text, length, set, data, error);
}
