/* SPDX-License-Identifier: MIT */
/*
 * A traced thread, while it is stopped. There is no model of its descriptor
 * table: at each call, /proc says which socket a number stands for.
 */
#pragma once

#include "record.h"

struct descriptor {
	int number;
	int64_t socket; /* the inode, or 0 if it is no socket */
	char protocol[WORD_MAX + 1];
};

struct task {
	struct task *next;
	struct writer *writer;
	pid_t tid, pid, parent;
	bool exiting;
	bool has_gap; /* an event has said that some of its calls are missing */

	/* The call in progress, and its sockets as they were on entry. */
	const struct syscall *syscall;
	uint64_t args[6];
	socklen_t address_buffer_size; /* for a call that returns an address */
	struct descriptor subject;
	struct descriptor *closable; /* those that the call may close as a side effect */
	size_t closable_count;
};

struct descriptor task_descriptor(struct task *task, int number);
/* Puts those of its descriptors that are sockets in *list, reallocated. Returns how many. */
size_t task_sockets(struct task *task, struct descriptor **list);

/* Copies from its memory. An address that cannot be read leaves the record as it is. */
bool task_peek(const struct task *task, uint64_t address, void *buffer, size_t length);
void task_peek_address(const struct task *task, uint64_t address, socklen_t length,
		       struct record *record);

/* Completes the record and writes it, unless the descriptor is no socket. */
void task_write_call(const struct task *task, struct descriptor descriptor, const char *call,
		     struct record *record);
void task_write_event(const struct task *task, const char *event);
/* An event that says why calls are missing. Only the task's first is written. */
void task_note_gap(struct task *task, const char *event);
