/* SPDX-License-Identifier: MIT */
/*
 * b4nsctl analyze: its command line and its report. Sockets with the same calls and the same
 * prediction are reported together, as one "sequence".
 */
#include "analysis.h"
#include "analyze_text.h"
#include "base/cleanup.h"
#include "cli/out_of_memory.h"
#include "report.h"
#include "subcommands.h"
#include "tree.h"

#define ADDRESSES_MAX 4 /* shown for each sequence */

static const struct program program = {
	.name = "b4nsctl",
	.usage = "analyze [FLAGS] FILE\n"
		 "Show the distinct histories of the sockets in a trace, whether b4ns would\n"
		 "switch each, and what would differ. FILE may be - for standard input.\n",
	.examples = "  b4nsctl analyze -p 8080:80 nginx.trace\n",
	.flags = report_flags,
};

struct sequence {
	char *key; /* what describe_socket gives for each of its sockets, printed */
	cJSON *json;
	size_t count;
	size_t order; /* of its first socket in the trace */
};

struct sequences {
	struct sequence *list; /* with room for one for each socket */
	size_t count;
	void *by_key; /* tsearch(3) */
};

/* Each run of steps of one class becomes an object with the class and the calls. */
static void add_steps(cJSON *array, const struct socket_history *history)
{
	cJSON *calls = NULL;

	for (size_t i = 0; i < history->step_count; i++) {
		const struct step *step = &history->steps[i];

		if (i == 0 || step->class != step[-1].class) {
			cJSON *run = cJSON_CreateObject();

			cJSON_AddStringToObject(run, "class", class_names[step->class]);
			calls = cJSON_AddArrayToObject(run, "calls");
			cJSON_AddItemToArray(array, run);
		}
		cJSON_AddItemToArray(calls, cJSON_CreateString(step->label));
	}
}

/* All that sets one sequence apart from another. */
static cJSON *describe_socket(const struct traced_socket *sock)
{
	const struct prediction *prediction = &sock->prediction;
	cJSON *json = cJSON_CreateObject();

	cJSON_AddStringToObject(json, "protocol", sock->history.protocol);
	cJSON_AddBoolToObject(json, "switched", prediction->switched);
	cJSON_AddStringToObject(json, "reason", prediction->reason);
	if (prediction->suggested_publish[0])
		cJSON_AddStringToObject(json, "publish", prediction->suggested_publish);
	cJSON_AddItemToObject(json, "differences", cJSON_Duplicate(prediction->differences, true));
	add_steps(cJSON_AddArrayToObject(json, "steps"), &sock->history);
	return json;
}

static void add_address(struct sequence *sequence, const struct socket_history *history)
{
	cJSON *addresses = json_array(sequence->json, "addresses");

	if (!history->has_peer && !history->bound)
		return;

	const struct address_text address =
		address_format(history->has_peer ? &history->peer : &history->local);

	if (cJSON_GetArraySize(addresses) < ADDRESSES_MAX && !json_lists(addresses, address.text))
		cJSON_AddItemToArray(addresses, cJSON_CreateString(address.text));
}

static int compare_keys(const void *a, const void *b)
{
	const struct sequence *x = a, *y = b;

	return strcmp(x->key, y->key);
}

/* The socket's sequence, which is added if it is new. */
static struct sequence *sequence_of(struct sequences *sequences, const struct traced_socket *sock)
{
	cleanup_json cJSON *json = describe_socket(sock);
	cleanup_free char *key = cJSON_PrintUnformatted(json);
	struct sequence **found =
		tfind(&(struct sequence){ .key = key }, &sequences->by_key, compare_keys);

	if (found)
		return *found;

	struct sequence *added = &sequences->list[sequences->count];

	added->key = take_pointer(key);
	added->json = take_pointer(json);
	added->order = sequences->count++;
	exit_if_null(tsearch(added, &sequences->by_key, compare_keys));
	return added;
}

static int commonest_first(const void *a, const void *b)
{
	const struct sequence *x = a, *y = b;

	if (x->count != y->count)
		return x->count > y->count ? -1 : 1;
	return (x->order > y->order) - (x->order < y->order);
}

static void add_sequences(cJSON *array, const struct analysis *analysis)
{
	cleanup_free struct sequence *list =
		exit_if_null(calloc(analysis->count + 1, sizeof(*list)));
	struct sequences sequences = { .list = list };

	for (const struct traced_socket *sock = analysis->first; sock; sock = sock->next) {
		struct sequence *sequence = sequence_of(&sequences, sock);

		sequence->count++;
		add_address(sequence, &sock->history);
	}
	tdestroy(sequences.by_key, keep_item);
	qsort(list, sequences.count, sizeof(*list), commonest_first);
	for (size_t i = 0; i < sequences.count; i++) {
		cJSON_AddNumberToObject(list[i].json, "count", (double)list[i].count);
		cJSON_AddItemToArray(array, list[i].json);
		free(list[i].key);
	}
}

static int read_and_report(struct reader *reader, const struct b4ns_policy *policy)
{
	__attribute__((cleanup(analysis_clear))) struct analysis analysis;
	int r = analysis_run(&analysis, reader, policy);

	if (r < 0)
		return r;
	if (!reader->ended)
		log_warning("%s is truncated: analysing it as far as it goes", reader->path);

	cleanup_json cJSON *report = cJSON_CreateObject();

	cJSON_AddNumberToObject(report, "sockets", (double)analysis.count);
	cJSON_AddBoolToObject(report, "truncated", !reader->ended);
	cJSON_AddItemReferenceToObject(report, "notes", analysis.notes);
	add_sequences(cJSON_AddArrayToObject(report, "sequences"), &analysis);
	return report_print(report, analyze_print_text);
}

static int analyze_file(const char *path, const struct b4ns_policy *policy)
{
	struct reader reader = { .path = path };

	reader.file = !strcmp(path, "-") ? stdin : fopen(path, "re");
	if (!reader.file)
		return log_failure(-errno, "cannot open %s: %m", path);

	int r = read_and_report(&reader, policy);

	fclose(reader.file);
	return r;
}

int analyze_main(char **argv)
{
	struct b4ns_policy *policy = NULL;

	b4ns_policy_new(&policy);

	char **operands = flags_parse(&program, argv, exit_if_null(policy));

	/* Flags may follow the file too. The second flags_parse skips it, as an argv[0]. */
	if (!*operands || *flags_parse(&program, operands, policy))
		flags_usage_error(&program, "analyze takes one trace file");
	flags_check_policy(&program, policy);

	int r = analyze_file(*operands, policy);

	b4ns_policy_free(policy);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
