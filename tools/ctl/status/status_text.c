/* SPDX-License-Identifier: MIT */
/* Prints the JSON report of b4nsctl status as text. Its strings may come from a container. */
#include "status_text.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/json.h"

#define COMMAND_COLUMNS 200

/* The table of sockets. */
static const struct column {
	const char *member, *heading;
	int width; /* negative to align left, as in printf */
} columns[] = {
	{ .member = "protocol", .heading = "PROTO", .width = -5 },
	{ .member = "state", .heading = "STATE", .width = -12 },
	{ .member = "local", .heading = "LOCAL", .width = -21 },
	{ .member = "peer", .heading = "PEER", .width = -21 },
	{ .member = "sent", .heading = "SENT", .width = 12 },
	{ .member = "received", .heading = "RECEIVED", .width = 12 },
	{ .member = "pid", .heading = "PID", .width = 7 },
};

/* Only visible ASCII reaches the terminal. Cuts the text at `limit`, and returns its width. */
static int print_escaped(const char *text, int limit)
{
	int width = 0;

	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (width >= limit)
			return width + printf("...");
		if (*c < ' ' || *c > '~' || *c == '\\')
			width += printf("\\x%02x", *c);
		else
			width += printf("%c", *c);
	}
	return width;
}

static void print_label(const char *label)
{
	printf("  %-10s", label);
}

/* Ends a line with a string of the report. */
static void print_last(const cJSON *object, const char *member)
{
	print_escaped(json_text(object, member), PATH_MAX);
	putchar('\n');
}

static void print_cell(const cJSON *value, int width)
{
	if (!value) {
		printf("%*s", width, "-");
	} else if (cJSON_IsNumber(value)) {
		printf("%*.0f", width, value->valuedouble);
	} else {
		int padding = -width - print_escaped(value->valuestring, PATH_MAX);

		printf("%*s", MAX(padding, 0), "");
	}
}

static void print_sockets(const cJSON *sockets)
{
	const cJSON *sock;

	if (!sockets->child)
		return;
	putchar(' ');
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		printf(" %*s", columns[i].width, columns[i].heading);
	putchar('\n');
	cJSON_ArrayForEach (sock, sockets) {
		putchar(' ');
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
			putchar(' ');
			print_cell(json_get(sock, columns[i].member), columns[i].width);
		}
		putchar('\n');
	}
}

static void print_title(const cJSON *container)
{
	const cJSON *command = json_get(container, "command"), *word;
	bool is_named = json_get(container, "name");
	int columns_left = COMMAND_COLUMNS;

	fputs(command ? "command" : "container ", stdout);
	print_escaped(json_text(container, is_named ? "name" : "id"), PATH_MAX);
	cJSON_ArrayForEach (word, command) {
		if (columns_left < 0)
			break;
		putchar(' ');
		columns_left -= 1 + print_escaped(word->valuestring, columns_left);
	}
	putchar('\n');
	if (is_named) {
		print_label("id");
		print_last(container, "id");
	}
}

static void print_port(const cJSON *port)
{
	const cJSON *last = json_get(port, "last_port");

	print_label("publishes");
	printf("%d", json_get(port, "port")->valueint);
	if (last)
		printf("-%d", last->valueint);
	printf("/%s on ", json_text(port, "protocol"));
	if (json_get(port, "path"))
		printf("unix:");
	print_escaped(json_text(port, json_get(port, "path") ? "path" : "host"), PATH_MAX);
	if (last)
		printf(" and up");
	if (json_get(port, "reason"))
		printf(": not switched, as %s", json_text(port, "reason"));
	putchar('\n');
}

static void print_outside(const cJSON *container)
{
	const char *state = json_text(container, "outside");

	print_label("outside");
	if (json_get(container, "left_alone")) {
		printf("not switched, as ");
		print_last(container, "left_alone");
	} else if (strcmp(state, "unknown") == 0) {
		puts("no connection yet");
	} else {
		puts(state);
	}
}

static void print_interface(const cJSON *container)
{
	const char *state = json_text(container, "interface");

	if (strcmp(state, "unknown") == 0)
		return;
	print_label("interface");
	if (json_get(container, "no_interface")) {
		printf("none, as ");
		print_last(container, "no_interface");
	} else {
		puts(strcmp(state, "own") == 0 ? "its own" : "another container's");
	}
}

/* Prints a string of the report between two texts, if it is there. */
static void print_between(const char *before, const cJSON *object, const char *member,
			  const char *after)
{
	if (!json_get(object, member))
		return;
	fputs(before, stdout);
	print_escaped(json_text(object, member), PATH_MAX);
	fputs(after, stdout);
}

static void print_denial(const cJSON *denial)
{
	const bool is_lookup = !json_get(denial, "destination");
	const double count = json_number(denial, "count", 1);

	print_label("denied");
	printf("%.19sZ ", json_text(denial, "time"));
	print_between("", denial, "program", ": ");
	print_between("", denial, "protocol", " to ");
	print_between("", denial, "destination", "");
	print_between(is_lookup ? "lookup of " : ", looked up as ", denial, "name", "");
	print_between(" (", denial, "reason", ")");
	if (count > 1)
		printf(", %.0f times", count);
	putchar('\n');
}

static void print_container(const cJSON *container)
{
	const cJSON *worker = json_get(container, "worker"), *port, *count, *denial;

	print_title(container);
	print_label("process");
	printf("%d\n", json_get(container, "pid")->valueint);
	print_label("worker");
	if (worker) {
		printf("%d\n", worker->valueint);
	} else {
		printf("none: ");
		print_last(container, "reason");
	}
	print_outside(container);
	print_interface(container);
	cJSON_ArrayForEach (port, json_get(container, "ports"))
		print_port(port);
	if (json_get(container, "forwarder_note")) {
		print_label("forwarder");
		print_last(container, "forwarder_note");
	}
	print_label("calls");
	cJSON_ArrayForEach (count, json_get(container, "counts"))
		printf("%.0f %s%s", count->valuedouble, count->string, count->next ? ", " : "\n");
	cJSON_ArrayForEach (denial, json_get(container, "denials"))
		print_denial(denial);
	print_sockets(json_get(container, "sockets"));
	if (cJSON_IsFalse(json_get(container, "complete")))
		puts("  ! sockets may be missing: run this in the worker's user and network "
		     "namespaces");
}

void status_print_text(const cJSON *report)
{
	const cJSON *containers = json_get(report, "containers"), *container;

	if (!containers->child)
		puts("no containers");
	cJSON_ArrayForEach (container, containers) {
		print_container(container);
		if (container->next)
			putchar('\n');
	}
}
