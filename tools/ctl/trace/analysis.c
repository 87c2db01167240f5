/* SPDX-License-Identifier: MIT */
/* Sorts the records of a trace by socket. */
#include "analysis.h"

#include "base/cleanup.h"
#include "cli/out_of_memory.h"
#include "tree.h"

#define SOCKETS_MAX 1000000

/* What an event means for the program as a whole. Other events are skipped. */
static const struct {
	const char *event, *note;
} notes[] = {
	{ "io_uring",
	  "io_uring fails with ENOSYS under b4ns; the trace lacks what went through it" },
	{ "32-bit", "the trace lacks the calls of 32-bit code" },
	{ "unreadable",
	  "the trace lacks the calls of a process that is not dumpable: trace as root" },
};

static void add_event(struct analysis *analysis, const char *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (!strcmp(event, notes[i].event) && !json_get(analysis->notes, event))
			cJSON_AddStringToObject(analysis->notes, event, notes[i].note);
}

static struct traced_socket *find_socket(const struct analysis *analysis, uint64_t inode)
{
	struct traced_socket **found = tfind(&inode, &analysis->by_inode, compare_inodes);

	return found ? *found : NULL;
}

static struct traced_socket *add_socket(struct analysis *analysis, const struct record *first)
{
	const struct traced_socket *listener = find_socket(analysis, first->listener);
	struct traced_socket *sock = exit_if_null(calloc(1, sizeof(*sock)));

	sock->inode = first->socket;
	history_init(&sock->history, first);
	prediction_init(&sock->prediction, &analysis->predictor, &sock->history,
			listener ? &listener->prediction : NULL);

	/* The kernel reuses inode numbers, so this may take the place of an earlier socket. */
	struct traced_socket **slot =
		exit_if_null(tsearch(sock, &analysis->by_inode, compare_inodes));

	*slot = sock;
	if (analysis->last)
		analysis->last->next = sock;
	else
		analysis->first = sock;
	analysis->last = sock;
	analysis->count++;
	return sock;
}

static int add_call(struct analysis *analysis, const struct reader *reader,
		    const struct record *record)
{
	struct traced_socket *sock = find_socket(analysis, record->socket);
	/* An inherited socket has one such record for each of its descriptors. */
	bool created = record->class == CLASS_CREATION && !record_is(record, "inherit");

	if (!sock || created) {
		if (analysis->count == SOCKETS_MAX)
			return log_failure(-E2BIG,
					   "%s:%zu: more than %d sockets: trace a shorter run",
					   reader->path, reader->line, SOCKETS_MAX);
		sock = add_socket(analysis, record);
	}

	enum operation operation = history_add(&sock->history, record);

	return prediction_add(&sock->prediction, &analysis->predictor, &sock->history, operation,
			      record);
}

int analysis_run(struct analysis *analysis, struct reader *reader, const struct b4ns_policy *policy)
{
	struct record record;
	int r;

	*analysis = (struct analysis){
		.predictor = { .policy = policy, .routing = -1 },
		.notes = cJSON_CreateObject(),
	};
	while ((r = record_read(reader, &record)) > 0) {
		if (record.event[0]) {
			add_event(analysis, record.event);
			continue;
		}
		r = add_call(analysis, reader, &record);
		if (r < 0)
			return r;
	}
	if (r < 0)
		return r;
	for (struct traced_socket *sock = analysis->first; sock; sock = sock->next)
		prediction_finish(&sock->prediction, &analysis->predictor, &sock->history);
	return 0;
}

void analysis_clear(struct analysis *analysis)
{
	tdestroy(analysis->by_inode, keep_item);
	services_clear(&analysis->predictor.services);
	close_fd(&analysis->predictor.routing);
	cJSON_Delete(analysis->notes);
	while (analysis->first) {
		cleanup_free struct traced_socket *sock = analysis->first;

		analysis->first = sock->next;
		history_clear(&sock->history);
		prediction_clear(&sock->prediction);
	}
}
