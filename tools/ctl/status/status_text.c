/* SPDX-License-Identifier: MIT */
/* The report of b4nsctl status, for a terminal. */
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "ctl.h"

#define COMMAND_COLUMNS 200

/* Visible ASCII alone reaches the terminal. Returns the columns used. */
static int print_escaped(const char *text, int most)
{
	int columns = 0;

	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (columns >= most)
			return columns + printf("...");
		columns += printf(*c < ' ' || *c > '~' || *c == '\\' ? "\\x%02x" : "%c", *c);
	}
	return columns;
}

static const struct column {
	const char *member, *heading;
	int width; /* negative for text, as in printf */
} columns[] = {
	{ "protocol", "PROTO", -5 }, { "state", "STATE", -12 }, { "local", "LOCAL", -21 },
	{ "peer", "PEER", -21 },     { "sent", "SENT", 12 },	{ "received", "RECEIVED", 12 },
	{ "pid", "PID", 7 },
};

/* With NULL, the headings. */
static void print_row(const cJSON *sock)
{
	putchar(' ');
	for (const struct column *c = columns; c < columns + ARRAY_SIZE(columns); c++) {
		const cJSON *item = json_get(sock, c->member);

		putchar(' ');
		if (!item) {
			printf("%*s", c->width, sock ? "-" : c->heading);
		} else if (cJSON_IsNumber(item)) {
			printf("%*.0f", c->width, item->valuedouble);
		} else {
			int spare = -c->width - print_escaped(item->valuestring, PATH_MAX);

			printf("%*s", spare > 0 ? spare : 0, "");
		}
	}
	putchar('\n');
}

static void print_name(const cJSON *container)
{
	const cJSON *word;
	int room = COMMAND_COLUMNS;

	printf(json_get(container, "command") ? "command" : "container ");
	print_escaped(json_text(container, "id"), PATH_MAX);
	cJSON_ArrayForEach (word, json_get(container, "command")) {
		if (room < 0)
			break;
		putchar(' ');
		room -= 1 + print_escaped(word->valuestring, room);
	}
	printf("\n  %-10s%d\n", "process", json_get(container, "pid")->valueint);
}

static void print_container(const cJSON *container)
{
	const cJSON *item, *worker = json_get(container, "worker");

	print_name(container);
	printf("  %-10s", "worker");
	if (worker)
		printf("%d", worker->valueint);
	else
		printf("none: ");
	print_escaped(json_text(container, "reason"), PATH_MAX);
	if (json_get(container, "left_alone")) {
		printf("\n  %-10snot switched, as ", "outside");
		print_escaped(json_text(container, "left_alone"), PATH_MAX);
	}
	cJSON_ArrayForEach (item, json_get(container, "ports")) {
		printf("\n  %-10s%d/%s on %s", "publishes", json_get(item, "port")->valueint,
		       json_text(item, "protocol"), json_get(item, "path") ? "unix:" : "");
		print_escaped(json_text(item, json_get(item, "path") ? "path" : "host"), PATH_MAX);
	}
	printf("\n  %-10s", "calls");
	cJSON_ArrayForEach (item, json_get(container, "counts"))
		printf("%.0f %s%s", item->valuedouble, item->string, item->next ? ", " : "\n");
	if (json_get(container, "sockets")->child)
		print_row(NULL);
	cJSON_ArrayForEach (item, json_get(container, "sockets"))
		print_row(item);
	if (cJSON_IsFalse(json_get(container, "complete")))
		puts("  ! sockets may be missing: run this in the worker's user and network "
		     "namespaces");
}

void status_print_text(const cJSON *report)
{
	const cJSON *first = json_get(report, "containers")->child;

	if (!first)
		puts("no containers");
	for (const cJSON *container = first; container; container = container->next) {
		print_container(container);
		if (container->next)
			putchar('\n');
	}
}
