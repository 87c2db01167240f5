/* SPDX-License-Identifier: MIT */
/* Splits a --config file into names and values. What they mean is the setter's concern. */
#include "config.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "values.h"

#define CONFIG_MAX (4 << 20)
#define NO_BREAK_SPACE "\xc2\xa0"

/* A # starts a comment only at the start of a word: elsewhere it may be part of a path. */
static void strip_comment(char *line)
{
	for (char *at = line; *at; at++) {
		if (*at == '#' && (at == line || isspace((unsigned char)at[-1]))) {
			*at = '\0';
			return;
		}
	}
}

static int parse_line(char *line, config_setter *set, void *data, struct b4ns_error *error)
{
	line = value_trim(line);
	if (!*line)
		return 0;
	/* As on a command line, the value may follow the one short flag at once. */
	if (strncmp(line, "-p", 2) == 0 && strncmp(line, "-publish", strlen("-publish")) != 0)
		return set(data, "publish", line + 2 + strspn(line + 2, " \t="), error);

	char *name = line + strspn(line, "-");
	char *name_end = name + strcspn(name, " \t=");
	char *value = name_end + strspn(name_end, " \t");

	if (!*value)
		return set(data, name, NULL, error);
	if (*value == '=')
		value++;
	*name_end = '\0';
	return set(data, name, value, error);
}

static int cannot_read(const char *path, int code, struct b4ns_error *error)
{
	const char *cause;

	switch (code) {
	case -ENOMEM:
		return error_set(error, code, "cannot read %.300s: %s", path, value_no_memory);
	case -EFBIG:
		cause = "it is over 4 MiB";
		break;
	case -EILSEQ:
		cause = "it is not plain text: save it as UTF-8";
		break;
	default:
		cause = strerror(-code);
	}
	return error_set(error, -EINVAL, "cannot read %.300s: %s", path, cause);
}

static int parse_lines(const char *path, char *text, config_setter *set, void *data,
		       struct b4ns_error *error)
{
	for (unsigned number = 1; text; number++) {
		char *line = strsep(&text, "\n");
		struct b4ns_error cause;

		strip_comment(line);

		/* Text copied from a web page has these, and in a message they look like spaces. */
		const char *hint =
			strstr(line, NO_BREAK_SPACE)
				? " (the line has a no-break space, U+00A0: use a plain space)"
				: "";
		int r = parse_line(line, set, data, &cause);

		if (r < 0)
			return error_set(error, r == -ENOMEM ? r : -EINVAL, "%.200s:%u: %s%s", path,
					 number, cause.message, hint);
	}
	return 0;
}

int config_parse(const char *path, const char *contents, size_t length, config_setter *set,
		 void *data, struct b4ns_error *error)
{
	if (length > CONFIG_MAX)
		return cannot_read(path, -EFBIG, error);

	cleanup_free char *text = malloc(length + 1);

	if (!text)
		return cannot_read(path, -ENOMEM, error);
	memcpy(text, contents, length);

	int r = text_normalise(text, length);

	if (r < 0)
		return cannot_read(path, r, error);
	return parse_lines(path, text, set, data, error);
}

int config_read(const char *path, char **text, struct b4ns_error *error)
{
	if (!path || !*path)
		return error_set(error, -EINVAL, "config needs a value");

	int r = file_read_at(AT_FDCWD, path, 0, CONFIG_MAX, text);

	return r < 0 ? cannot_read(path, r, error) : r;
}
