/* SPDX-License-Identifier: MIT */
/*
 * poll cannot promise room: another writer may take it, and a terminal is
 * writable with one byte free. Terminals have no RWF_NOWAIT either.
 */
#include "impatient.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define PATIENCE_US 100000

static void interrupt(int number)
{
	(void)number;
}

bool impatient_write(int fd, const void *data, size_t length)
{
	/* It repeats, as the first signal may come before the write has begun. */
	static const struct itimerval repeating = { { 0, PATIENCE_US }, { 0, PATIENCE_US } };
	const struct sigaction no_restart = { .sa_handler = interrupt };
	struct itimerval old_timer = { 0 };
	struct sigaction old_action;
	sigset_t alarm, old_mask;

	if (sigaction(SIGALRM, &no_restart, &old_action) < 0)
		return false;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm, &old_mask);
	setitimer(ITIMER_REAL, &repeating, &old_timer);

	ssize_t written = write(fd, data, length);

	setitimer(ITIMER_REAL, &old_timer, NULL);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	sigaction(SIGALRM, &old_action, NULL);
	return written == (ssize_t)length;
}
