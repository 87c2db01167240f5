/* SPDX-License-Identifier: MIT */
#include "copies.h"

#include "cli/out_of_memory.h"

#define HOLDERS_MAX 1024

static pid_t *holder(const struct copies *copies, int64_t pid)
{
	for (size_t i = 0; i < copies->count; i++)
		if (copies->holders[i] == pid)
			return &copies->holders[i];
	return NULL;
}

static void set_holder(struct copies *copies, int64_t pid, bool holds)
{
	pid_t *found = holder(copies, pid);

	if (found && !holds) {
		*found = copies->holders[--copies->count];
	} else if (!found && holds && copies->count < HOLDERS_MAX) {
		copies->holders = exit_if_null(
			reallocarray(copies->holders, copies->count + 1, sizeof(pid_t)));
		copies->holders[copies->count++] = (pid_t)pid;
	}
}

/* To duplicate or close a copy is the same whichever socket it is. */
static bool is_use(const struct record *record)
{
	if (record->class == CLASS_CLOSE)
		return record_is(record, "shutdown");
	return record->class != CLASS_DERIVATION || !strncmp(record->call, "accept", 6);
}

bool copies_follow(struct copies *copies, const struct record *record, bool switched)
{
	bool old = !switched || holder(copies, record->pid);

	if (record_is(record, "fork")) {
		set_holder(copies, record->pid, !switched || holder(copies, record->parent));
	} else if (record_is(record, "pass")) {
		copies->in_flight += old;
	} else if (record_is(record, "receive")) {
		set_holder(copies, record->pid, !switched || copies->in_flight);
		copies->in_flight -= copies->in_flight > 0;
	} else if (!switched) {
		set_holder(copies, record->pid, !record_is(record, "exit"));
	} else {
		return old && is_use(record);
	}
	return false;
}

void copies_replace(struct copies *copies, int64_t pid)
{
	set_holder(copies, pid, false);
}
