/* SPDX-License-Identifier: MIT */
/* b4nsctl analyze: counts the sockets of a trace that lived alike. */
#include <search.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "ctl.h"
#include "history.h"
#include "label.h"

#define ADDRESSES_MAX 4

static const struct program program = {
	.name = "b4nsctl",
	.usage = "analyze [FLAGS] FILE\n"
		 "Show the distinct lives of the sockets in a trace, whether b4ns would switch\n"
		 "each, and what would differ. FILE may be - for standard input.\n",
	.examples = "  b4nsctl analyze -p 8080:80 nginx.trace\n",
	.flags = report_flags,
};

/* The lives that give one sequence. */
struct group {
	char *key; /* first, so that a text is a key */
	cJSON *sequence;
	size_t count, first;
};

/* All that sets one sequence apart from another. */
static cJSON *describe(const struct life *life)
{
	cJSON *sequence = cJSON_CreateObject(), *calls = NULL;
	const struct fate *fate = &life->fate;

	cJSON_AddStringToObject(sequence, "protocol", life->protocol);
	cJSON_AddBoolToObject(sequence, "switched", fate->switched);
	cJSON_AddStringToObject(sequence, "reason", fate->reason);
	if (fate->publish[0])
		cJSON_AddStringToObject(sequence, "publish", fate->publish);
	cJSON_AddItemToObject(sequence, "differences", cJSON_Duplicate(fate->differences, true));

	cJSON *steps = cJSON_AddArrayToObject(sequence, "steps");
	char class = 0;

	for (size_t at = 0; at < life->steps_size; at += strlen(life->steps + at) + 1) {
		if (life->steps[at] != class) {
			cJSON *step = cJSON_CreateObject();

			class = life->steps[at];
			cJSON_AddStringToObject(step, "class", class_names[class - '0']);
			calls = cJSON_AddArrayToObject(step, "calls");
			cJSON_AddItemToArray(steps, step);
		}
		cJSON_AddItemToArray(calls, cJSON_CreateString(life->steps + at + 1));
	}
	return sequence;
}

static void add_address(cJSON *sequence, const struct fate *fate)
{
	const struct label label = endpoint_label(fate->has_peer ? &fate->peer : &fate->local);
	cJSON *addresses = json_array(sequence, "addresses");

	for (const cJSON *address = addresses->child; address; address = address->next)
		if (!strcmp(address->valuestring, label.text))
			return;
	if ((fate->has_peer || fate->bound) && cJSON_GetArraySize(addresses) < ADDRESSES_MAX)
		cJSON_AddItemToArray(addresses, cJSON_CreateString(label.text));
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int commonest_first(const void *a, const void *b)
{
	const struct group *x = a, *y = b;

	if (x->count != y->count)
		return x->count > y->count ? -1 : 1;
	return (x->first > y->first) - (x->first < y->first);
}

static void add_sequences(struct lives *lives, cJSON *sequences)
{
	cleanup_free struct group *groups = exit_if_null(calloc(lives->count + 1, sizeof(*groups)));
	void *by_key = NULL;
	size_t count = 0;

	for (struct life *life = lives->first; life; life = life->next) {
		fate_finish(&life->fate, &lives->scene);

		cleanup_json cJSON *sequence = describe(life);
		cleanup_free char *key = cJSON_PrintUnformatted(sequence);

		groups[count].key = key;

		struct group *group = *(struct group **)exit_if_null(
			tsearch(&groups[count], &by_key, compare_keys));

		if (group == &groups[count])
			*group = (struct group){ take_pointer(key), take_pointer(sequence),
						 .first = count++ };
		group->count++;
		add_address(group->sequence, &life->fate);
	}
	tdestroy(by_key, keep_node);
	qsort(groups, count, sizeof(*groups), commonest_first);
	for (size_t i = 0; i < count; i++) {
		cJSON_AddNumberToObject(groups[i].sequence, "count", (double)groups[i].count);
		cJSON_AddItemToArray(sequences, groups[i].sequence);
		free(groups[i].key);
	}
}

static int print_report(struct lives *lives, bool truncated)
{
	cleanup_json cJSON *report = cJSON_CreateObject();

	cJSON_AddNumberToObject(report, "sockets", (double)lives->count);
	cJSON_AddBoolToObject(report, "truncated", truncated);
	cJSON_AddItemReferenceToObject(report, "notes", lives->notes);
	add_sequences(lives, cJSON_AddArrayToObject(report, "sequences"));
	return report_print(report, analyze_print_text);
}

/* The policy is opaque, so this publishes a port to see. It is of no use afterwards. */
static bool ignores_binds(struct b4ns_policy *policy)
{
	b4ns_policy_set(policy, "publish", "1:1", NULL);
	return b4ns_policy_port(policy, 0, &(struct b4ns_port){ 0 }) == 0;
}

static int analyze(char **argv, struct b4ns_policy *policy)
{
	char **operands = flags_parse(&program, argv, policy);

	/* Flags may follow the file too. */
	if (!*operands || *flags_parse(&program, operands, policy))
		flags_usage_error(&program, "analyze takes one trace file");
	flags_check_policy(&program, policy);

	struct reader reader = { *operands,
				 strcmp(*operands, "-") ? fopen(*operands, "re") : stdin };

	if (!reader.file)
		return log_failure(-errno, "cannot open %s: %m", reader.path);

	struct lives lives;
	int r = lives_read(&lives, &reader, policy);

	lives.scene.ignores_binds = ignores_binds(policy);
	if (r == 0 && !reader.ended)
		log_warning("%s is truncated: analysing it as far as it goes", reader.path);
	if (r == 0)
		r = print_report(&lives, !reader.ended);
	lives_clear(&lives);
	fclose(reader.file);
	return r;
}

int analyze_main(char **argv)
{
	struct b4ns_policy *policy = NULL;

	b4ns_policy_new(&policy);

	int r = analyze(argv, exit_if_null(policy));

	b4ns_policy_free(policy);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
