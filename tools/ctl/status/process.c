/* SPDX-License-Identifier: MIT */
/* What b4nsctl status asks /proc about a process. */
#include "process.h"

#include <unistd.h>

bool process_is_running(pid_t pid, struct proc_stat *stat)
{
	if (proc_stat_read(pid, stat) < 0)
		return false;
	/* A process whose first thread has exited shows as a zombie while the others run. */
	return stat->state != 'Z' || stat->threads > 1;
}

bool process_runs_since(pid_t pid, int64_t time_ms)
{
	struct proc_stat stat;

	if (!process_is_running(pid, &stat))
		return false;

	int64_t started_ms = (int64_t)stat.start_ticks * 1000 / sysconf(_SC_CLK_TCK);

	return started_ms <= time_ms;
}

uint32_t process_network(pid_t pid)
{
	return proc_inode(pid, "net/dev");
}
