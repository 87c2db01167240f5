/* SPDX-License-Identifier: MIT */
/* Whether a process still runs, and in which network namespace. */
#pragma once

#include "base/procfs.h"

/* False for a process that has ended, reaped or not. */
bool process_is_running(pid_t pid, struct proc_stat *stat);
/* Whether it is running, and was at that time of CLOCK_BOOTTIME: its pid has not been reused. */
bool process_runs_since(pid_t pid, int64_t time_ms);
/* Identifies its network namespace, as status_head.network does. 0 if the process has gone. */
uint32_t process_network(pid_t pid);
