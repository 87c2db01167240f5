/* SPDX-License-Identifier: MIT */
/*
 * Prints the JSON report of b4nsctl analyze as text. Nothing needs escaping, since record_read
 * accepts only visible ASCII.
 */
#include "analyze_text.h"

#include <stdio.h>

#include "base/json.h"

static void print_list(const char *title, const cJSON *list)
{
	const cJSON *item;

	if (!list->child)
		return;
	printf("  %-14s", title);
	cJSON_ArrayForEach (item, list)
		printf(" %s", item->valuestring);
	putchar('\n');
}

static void print_sequence(const cJSON *sequence)
{
	const char *publish = json_text(sequence, "publish");
	const cJSON *step, *difference;

	printf("%d x %s: %s (%s)\n", json_get(sequence, "count")->valueint,
	       json_text(sequence, "protocol"),
	       cJSON_IsTrue(json_get(sequence, "switched")) ? "switched" : "not switched",
	       json_text(sequence, "reason"));
	print_list("addresses", json_get(sequence, "addresses"));
	cJSON_ArrayForEach (step, json_get(sequence, "steps"))
		print_list(json_text(step, "class"), json_get(step, "calls"));
	cJSON_ArrayForEach (difference, json_get(sequence, "differences"))
		printf("  ! %s\n", difference->valuestring);
	if (*publish)
		printf("  ! -p %s would %s it\n", publish,
		       strstr(publish, "/udp") ? "publish" : "switch");
	putchar('\n');
}

void analyze_print_text(const cJSON *report)
{
	const cJSON *sequence, *note;
	int switched = 0, different = 0;

	cJSON_ArrayForEach (sequence, json_get(report, "sequences")) {
		int count = json_get(sequence, "count")->valueint;

		print_sequence(sequence);
		if (cJSON_IsTrue(json_get(sequence, "switched")))
			switched += count;
		if (json_get(sequence, "differences")->child)
			different += count;
	}
	cJSON_ArrayForEach (note, json_get(report, "notes"))
		printf("! %s\n", note->valuestring);
	printf("sockets: %d, switched: %d, with differences: %d\n",
	       json_get(report, "sockets")->valueint, switched, different);
}
