/* SPDX-License-Identifier: MIT */
/* Turns the system calls of a traced task into records. */
#pragma once

#include <sys/ptrace.h>

#include "task.h"

void observe_init(void);
void observe_entry(struct task *task, const struct __ptrace_syscall_info *info);
void observe_return(struct task *task, int64_t result);

/* Writes the record once for each socket that the task holds. */
void observe_all(struct task *task, const char *call, struct record record);
