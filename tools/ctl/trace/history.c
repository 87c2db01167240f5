/* SPDX-License-Identifier: MIT */
#include "history.h"

#include <search.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "ctl.h"
#include "label.h"

#define SOCKETS_MAX 1000000
#define STEPS_MAX 128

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

static struct life *find_life(const struct lives *lives, int64_t socket)
{
	struct life **found = tfind(&socket, &lives->by_socket, compare_numbers);

	return found ? *found : NULL;
}

static struct life *new_life(struct lives *lives, const struct record *record)
{
	const struct life *listener = find_life(lives, record->listener);
	struct life *life = exit_if_null(calloc(1, sizeof(*life)));

	life->socket = record->socket;
	SET_TEXT(life->protocol, record->protocol);
	fate_start(&life->fate, &lives->scene, record, listener ? &listener->fate : NULL);
	/* The kernel can use a number again. */
	*(struct life **)exit_if_null(tsearch(life, &lives->by_socket, compare_numbers)) = life;
	*lives->last = life;
	lives->last = &life->next;
	lives->count++;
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
	life->steps = exit_if_null(realloc(life->steps, life->steps_size + size));
	memcpy(life->steps + life->steps_size, step, size);
	life->steps_size += size;
	life->step_count++;
}

static void add_note(struct lives *lives, const char *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (!strcmp(event, notes[i].event) && !json_get(lives->notes, event))
			cJSON_AddStringToObject(lives->notes, event, notes[i].note);
}

int lives_read(struct lives *lives, struct reader *reader, const struct b4ns_policy *policy)
{
	struct record record;
	int r;

	*lives = (struct lives){ { policy }, .last = &lives->first, .notes = cJSON_CreateObject() };
	while ((r = record_read(reader, &record)) > 0) {
		if (record.event[0]) {
			add_note(lives, record.event);
			continue;
		}

		struct life *life = find_life(lives, record.socket);

		if (!life || (record.class == CLASS_CREATION && !record_is(&record, "inherit")))
			life = new_life(lives, &record);
		if (lives->count > SOCKETS_MAX)
			return log_failure(-E2BIG,
					   "%s:%zu: more than %d sockets: trace a shorter run",
					   reader->path, reader->line, SOCKETS_MAX);
		add_step(life, &record);
		fate_follow(&life->fate, &lives->scene, &record);
	}
	return r;
}

void lives_clear(struct lives *lives)
{
	tdestroy(lives->by_socket, keep_node);
	tdestroy(lives->scene.services, free);
	cJSON_Delete(lives->notes);
	while (lives->first) {
		cleanup_free struct life *life = lives->first;

		lives->first = life->next;
		fate_clear(&life->fate);
		free(life->steps);
	}
}
