/* SPDX-License-Identifier: MIT */
/* Follows a socket through fork, SCM_RIGHTS and exit. */
#include "copies.h"

#include "cli/out_of_memory.h"

#define HOLDERS_MAX 1024

static pid_t *find_holder(const struct copies *copies, int64_t pid)
{
	for (size_t i = 0; i < copies->count; i++)
		if (copies->holders[i] == pid)
			return &copies->holders[i];
	return NULL;
}

static void add_holder(struct copies *copies, int64_t pid)
{
	if (find_holder(copies, pid) || copies->count == HOLDERS_MAX)
		return;
	copies->holders =
		exit_if_null(reallocarray(copies->holders, copies->count + 1, sizeof(pid_t)));
	copies->holders[copies->count++] = (pid_t)pid;
}

static void remove_holder(struct copies *copies, int64_t pid)
{
	pid_t *holder = find_holder(copies, pid);

	if (holder)
		*holder = copies->holders[--copies->count];
}

static bool has_original(const struct copies *copies, int64_t pid)
{
	return !copies->replaced || find_holder(copies, pid);
}

static void follow_fork(struct copies *copies, const struct record *record)
{
	if (has_original(copies, record->parent))
		add_holder(copies, record->pid);
	else
		remove_holder(copies, record->pid); /* the pid may have been reused */
}

static void follow_receive(struct copies *copies, const struct record *record)
{
	if (!copies->replaced || copies->in_flight > 0)
		add_holder(copies, record->pid);
	else
		remove_holder(copies, record->pid);
	if (copies->in_flight > 0)
		copies->in_flight--;
}

/* Duplicating or closing a descriptor has the same effect whichever socket it refers to. */
static bool uses_socket(const struct record *record)
{
	switch (record->class) {
	case CLASS_CLOSE:
		return record_is(record, "shutdown");
	case CLASS_DERIVATION:
		return record_is(record, "accept") || record_is(record, "accept4");
	default:
		return true;
	}
}

bool copies_follow(struct copies *copies, const struct record *record)
{
	if (record_is(record, "fork")) {
		follow_fork(copies, record);
	} else if (record_is(record, "receive")) {
		follow_receive(copies, record);
	} else if (record_is(record, "pass")) {
		if (has_original(copies, record->pid))
			copies->in_flight++;
	} else if (copies->replaced) {
		return has_original(copies, record->pid) && uses_socket(record);
	} else if (record_is(record, "exit")) {
		remove_holder(copies, record->pid);
	} else {
		add_holder(copies, record->pid);
	}
	return false;
}

void copies_replace(struct copies *copies, int64_t pid)
{
	copies->replaced = true;
	remove_holder(copies, pid);
}

void copies_clear(struct copies *copies)
{
	free(copies->holders);
}
