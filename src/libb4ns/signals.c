/* SPDX-License-Identifier: MIT */
/*
 * /proc shows a signal to a process as pending for all its threads, and not
 * which one the kernel woke. Telling the wrong one to restart would hand the
 * program a bare ERESTARTSYS, so in doubt the signal waits for the call's end.
 */
#include "signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>

#include "cleanup.h"
#include "procfs.h"

/* Another thread would have handled it long before this many looks in a row. */
#define SIGHTINGS 5

struct signals {
	uint64_t pid, own, shared, blocked;
};

static bool read_signals(pid_t tid, struct signals *signals)
{
	cleanup_close int file = proc_open(tid, O_RDONLY, "status");
	char text[8192];

	return proc_read(file, text, sizeof(text)) > 0 &&
	       proc_number(text, "\nTgid:", 10, &signals->pid) &&
	       proc_number(text, "\nSigPnd:", 16, &signals->own) &&
	       proc_number(text, "\nShdPnd:", 16, &signals->shared) &&
	       proc_number(text, "\nSigBlk:", 16, &signals->blocked);
}

/* Those of the signals that every other thread blocks. */
static uint64_t only_for(pid_t tid, uint64_t signals)
{
	cleanup_close int fd = proc_open(tid, O_RDONLY | O_DIRECTORY, "task");
	DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!tasks)
		return 0;
	take_fd(&fd);
	while (signals && (entry = readdir(tasks))) {
		pid_t other = (pid_t)strtol(entry->d_name, NULL, 10);
		struct signals theirs;

		if (other && other != tid)
			signals &= read_signals(other, &theirs) ? theirs.blocked : 0;
	}
	closedir(tasks);
	return signals;
}

bool signal_is_waiting(pid_t tid, unsigned *sightings)
{
	struct signals signals;

	if (!read_signals(tid, &signals))
		return false;
	if (signals.own & ~signals.blocked)
		return true;

	uint64_t shared = signals.shared & ~signals.blocked;
	*sightings = shared ? *sightings + 1 : 0;
	/* A thread blocks a signal while it handles it, so one look proves nothing. */
	if (*sightings < 2)
		return false;
	/*
	 * The first thread is offered every signal first, but for SIGCHLD, which goes to
	 * the parent.
	 */
	if (signals.pid == (uint64_t)tid && (shared & ~(UINT64_C(1) << (SIGCHLD - 1))) &&
	    *sightings >= SIGHTINGS)
		return true;
	return only_for(tid, shared) != 0;
}
