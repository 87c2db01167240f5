/* SPDX-License-Identifier: MIT */
/*
 * Turns the stops of a traced task into records. There is no model of its
 * descriptor table: at each call, /proc says which socket a number stands for.
 */
#pragma once

#include <sys/ptrace.h>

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
	bool exiting, has_gap;

	/* The call in progress, and its sockets as they were on entry. */
	const struct syscall *syscall;
	uint64_t args[6];
	socklen_t room; /* for a returned address */
	struct descriptor subject, *at_risk;
	size_t at_risk_count;
};

void observe_init(void);
void observe_entry(struct task *task, const struct __ptrace_syscall_info *info);
void observe_return(struct task *task, int64_t result);

/* Records one call on each socket that the task holds. */
void observe_all(struct task *task, const char *call, enum class class);
