/* SPDX-License-Identifier: MIT */
/* Parses hosts(5). gethostent would skip its IPv6 lines. */
#include "hosts.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

#define BLANKS " \t\r\n"

static void read_line(char *line, void (*each)(void *data, const struct hosts_entry *entry),
		      void *data)
{
	struct hosts_entry entry = { 0 };
	char *rest;

	line[strcspn(line, "#")] = '\0';

	const char *word = strtok_r(line, BLANKS, &rest);

	if (!word || !ip_parse(&entry.ip, word) || ip_is_scoped(&entry.ip))
		return;
	while ((word = strtok_r(NULL, BLANKS, &rest))) {
		const size_t length = strlen(word);

		if (length >= sizeof(entry.name))
			continue;
		for (size_t i = 0; i <= length; i++)
			entry.name[i] = (char)tolower((unsigned char)word[i]);
		each(data, &entry);
	}
}

void hosts_read(void (*each)(void *data, const struct hosts_entry *entry), void *data)
{
	FILE *file = fopen("/etc/hosts", "re");
	cleanup_free char *line = NULL;
	size_t size = 0;

	if (!file)
		return;
	while (getline(&line, &size, file) >= 0)
		read_line(line, each, data);
	fclose(file);
}
