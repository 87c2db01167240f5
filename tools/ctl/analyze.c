/* SPDX-License-Identifier: MIT */
/* b4nsctl analyze: follows each socket of a trace, and counts those that lived alike. */
#include <search.h>
#include <string.h>

#include "cleanup.h"
#include "ctl.h"
#include "fate.h"
#include "flags.h"
#include "log.h"

#define SOCKETS_MAX 1000000
#define STEPS_MAX 128
#define ADDRESSES_MAX 4

static const struct program program = {
	.name = "b4nsctl",
	.usage = "analyze [FLAGS] FILE\n"
		 "Show the distinct lives of the sockets in a trace, whether b4ns would switch\n"
		 "each, and what would differ. FILE may be - for standard input.\n",
	.examples = "  b4nsctl analyze -p 8080:80 nginx.trace\n",
	.flags = report_flags,
};

/* What an event means for the program as a whole. Others are skipped. */
static const struct {
	const char *event, *note;
} notes[] = {
	{ "io_uring",
	  "io_uring fails with ENOSYS under b4ns; the trace lacks what went through it" },
	{ "32-bit", "the trace lacks the calls of 32-bit code" },
	{ "unreadable",
	  "the trace lacks the calls of a process that is not dumpable: trace as root" },
};

struct life {
	int64_t socket; /* first, so that a number is a key */
	struct life *next;
	char protocol[WORD_MAX + 1];
	char *steps; /* the distinct calls in order: a class as a digit, a label and a NUL each */
	size_t steps_size, step_count;
	struct fate fate;
};

/* The lives that give one sequence. */
struct group {
	char *key; /* first too */
	cJSON *sequence;
	size_t count, first;
};

struct analysis {
	struct scene scene;
	struct life *lives, **last;
	size_t count;
	void *by_socket;
	cJSON *notes;
};

static struct life *find_life(const struct analysis *analysis, int64_t socket)
{
	struct life **found = tfind(&socket, &analysis->by_socket, compare_numbers);

	return found ? *found : NULL;
}

static struct life *new_life(struct analysis *analysis, const struct record *record)
{
	const struct life *listener = find_life(analysis, record->listener);
	struct life *life = must(calloc(1, sizeof(*life)));

	life->socket = record->socket;
	SET_TEXT(life->protocol, record->protocol);
	fate_start(&life->fate, &analysis->scene, record, listener ? &listener->fate : NULL);
	/* The kernel can use a number again. */
	*(struct life **)must(tsearch(life, &analysis->by_socket, compare_numbers)) = life;
	*analysis->last = life;
	analysis->last = &life->next;
	analysis->count++;
	return life;
}

static void add_step(struct life *life, const struct record *record)
{
	char step[128];
	size_t size = 1 + snprintf(step, sizeof(step),
				   strstr(record->call, "sockopt") ? "%d%s(%s)" : "%d%s",
				   record->class, record->call,
				   option_label((int)record->level, (int)record->option).text);

	for (size_t at = 0; at < life->steps_size; at += strlen(life->steps + at) + 1)
		if (!strcmp(life->steps + at, step))
			return;
	if (life->step_count == STEPS_MAX)
		return;
	life->steps = must(realloc(life->steps, life->steps_size + size));
	memcpy(life->steps + life->steps_size, step, size);
	life->steps_size += size;
	life->step_count++;
}

static void add_note(struct analysis *analysis, const char *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (!strcmp(event, notes[i].event) && !json_get(analysis->notes, event))
			cJSON_AddStringToObject(analysis->notes, event, notes[i].note);
}

static int read_trace(struct analysis *analysis, struct reader *reader)
{
	struct record record;
	int r;

	while ((r = record_read(reader, &record)) > 0) {
		if (record.event[0]) {
			add_note(analysis, record.event);
			continue;
		}

		struct life *life = find_life(analysis, record.socket);

		if (!life ||
		    (record.class == CLASS_CREATION && strcmp(record.call, "inherit") != 0))
			life = new_life(analysis, &record);
		if (analysis->count > SOCKETS_MAX)
			return log_failure(-E2BIG,
					   "%s:%zu: more than %d sockets: trace a shorter run",
					   reader->path, reader->line, SOCKETS_MAX);
		add_step(life, &record);
		fate_follow(&life->fate, &analysis->scene, &record);
	}
	return r;
}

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
	const struct endpoint *endpoint = fate->peer.known ? &fate->peer : &fate->local;
	const struct label label = endpoint_label(endpoint);
	cJSON *addresses =
		json_get(sequence, "addresses") ?: cJSON_AddArrayToObject(sequence, "addresses");

	for (const cJSON *address = addresses->child; address; address = address->next)
		if (!strcmp(address->valuestring, label.text))
			return;
	if (endpoint->known && cJSON_GetArraySize(addresses) < ADDRESSES_MAX)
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

static void keep(void *node)
{
	(void)node;
}

static void add_sequences(struct analysis *analysis, cJSON *sequences)
{
	cleanup_free struct group *groups = must(calloc(analysis->count + 1, sizeof(*groups)));
	void *by_key = NULL;
	size_t count = 0;

	for (struct life *life = analysis->lives; life; life = life->next) {
		fate_finish(&life->fate, &analysis->scene);

		cleanup_json cJSON *sequence = describe(life);
		cleanup_free char *key = cJSON_PrintUnformatted(sequence);

		groups[count].key = key;

		struct group *group =
			*(struct group **)must(tsearch(&groups[count], &by_key, compare_keys));

		if (group == &groups[count])
			*group = (struct group){ take_pointer(key), take_pointer(sequence),
						 .first = count++ };
		group->count++;
		add_address(group->sequence, &life->fate);
	}
	tdestroy(by_key, keep);
	qsort(groups, count, sizeof(*groups), commonest_first);
	for (size_t i = 0; i < count; i++) {
		cJSON_AddNumberToObject(groups[i].sequence, "count", (double)groups[i].count);
		cJSON_AddItemToArray(sequences, groups[i].sequence);
		free(groups[i].key);
	}
}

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
	printf("%d x %s: %s (%s)\n", json_get(sequence, "count")->valueint,
	       json_text(sequence, "protocol"),
	       cJSON_IsTrue(json_get(sequence, "switched")) ? "switched" : "not switched",
	       json_text(sequence, "reason"));
	print_list("addresses", json_get(sequence, "addresses"));
	for (const cJSON *step = json_get(sequence, "steps")->child; step; step = step->next)
		print_list(json_text(step, "class"), json_get(step, "calls"));
	for (const cJSON *item = json_get(sequence, "differences")->child; item; item = item->next)
		printf("  ! %s\n", item->valuestring);
	if (json_get(sequence, "publish"))
		printf("  ! -p %s would switch it\n", json_text(sequence, "publish"));
	putchar('\n');
}

static void print_text(const cJSON *report)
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

static int print_report(struct analysis *analysis, bool truncated)
{
	cleanup_json cJSON *report = cJSON_CreateObject();

	cJSON_AddNumberToObject(report, "sockets", (double)analysis->count);
	cJSON_AddBoolToObject(report, "truncated", truncated);
	cJSON_AddItemReferenceToObject(report, "notes", analysis->notes);
	add_sequences(analysis, cJSON_AddArrayToObject(report, "sequences"));
	return report_print(report, print_text);
}

static void analysis_clear(struct analysis *analysis)
{
	tdestroy(analysis->by_socket, keep);
	tdestroy(analysis->scene.services, free);
	cJSON_Delete(analysis->notes);
	while (analysis->lives) {
		cleanup_free struct life *life = analysis->lives;

		analysis->lives = life->next;
		fate_clear(&life->fate);
		free(life->steps);
	}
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

	struct reader reader = { *operands,
				 strcmp(*operands, "-") ? fopen(*operands, "re") : stdin };

	if (!reader.file)
		return log_failure(-errno, "cannot open %s: %m", reader.path);

	struct analysis analysis = { { policy },
				     .last = &analysis.lives,
				     .notes = cJSON_CreateObject() };
	int r = read_trace(&analysis, &reader);

	analysis.scene.ignores_binds = ignores_binds(policy);
	if (r == 0 && !reader.ended)
		log_warning("%s is truncated: analysing it as far as it goes", reader.path);
	if (r == 0)
		r = print_report(&analysis, !reader.ended);
	analysis_clear(&analysis);
	fclose(reader.file);
	return r;
}

int analyze_main(char **argv)
{
	struct b4ns_policy *policy = NULL;

	b4ns_policy_new(&policy);

	int r = analyze(argv, must(policy));

	b4ns_policy_free(policy);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
