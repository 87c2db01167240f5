/* SPDX-License-Identifier: MIT */
/* The report of b4nsctl analyze, for a terminal. The reader has let only visible ASCII in. */
#include <stdio.h>
#include <string.h>

#include "ctl.h"

static void print_list(const char *title, const cJSON *list)
{
	if (!list->child)
		return;
	printf("  %-14s", title);
	for (const cJSON *item = list->child; item; item = item->next)
		printf(" %s", item->valuestring);
	putchar('\n');
}

static void print_sequence(const cJSON *sequence)
{
	const char *publish = json_text(sequence, "publish");

	printf("%d x %s: %s (%s)\n", json_get(sequence, "count")->valueint,
	       json_text(sequence, "protocol"),
	       cJSON_IsTrue(json_get(sequence, "switched")) ? "switched" : "not switched",
	       json_text(sequence, "reason"));
	print_list("addresses", json_get(sequence, "addresses"));
	for (const cJSON *step = json_get(sequence, "steps")->child; step; step = step->next)
		print_list(json_text(step, "class"), json_get(step, "calls"));
	for (const cJSON *item = json_get(sequence, "differences")->child; item; item = item->next)
		printf("  ! %s\n", item->valuestring);
	if (*publish)
		printf("  ! %s-p %s would switch it\n", strstr(publish, "/udp") ? "--udp " : "",
		       publish);
	putchar('\n');
}

void analyze_print_text(const cJSON *report)
{
	int switched = 0, different = 0;

	for (const cJSON *s = json_get(report, "sequences")->child; s; s = s->next) {
		int count = json_get(s, "count")->valueint;

		print_sequence(s);
		switched += cJSON_IsTrue(json_get(s, "switched")) ? count : 0;
		different += json_get(s, "differences")->child ? count : 0;
	}
	for (const cJSON *note = json_get(report, "notes")->child; note; note = note->next)
		printf("! %s\n", note->valuestring);
	printf("sockets: %d, switched: %d, with differences: %d\n",
	       json_get(report, "sockets")->valueint, switched, different);
}
