/* SPDX-License-Identifier: MIT */
/* When to call malloc_trim. */
#include "heap.h"

#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"

#define SAMPLE_CPU_USEC 100000
#define LARGE_BYTES ((size_t)128 * 1024)
#define FIRST_DELAY_SECONDS 2
#define LAST_DELAY_SECONDS 2048

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33 /* for mallinfo2 */
#define CAN_TRIM true

static size_t bytes_in_use(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}
#else
#define CAN_TRIM false
#define bytes_in_use() ((size_t)0)
#define malloc_trim(pad) ((void)0)
#endif

static void schedule_trim(struct heap_trimmer *trimmer, unsigned delay_seconds)
{
	const struct itimerspec once = { .it_value.tv_sec = delay_seconds };

	trimmer->delay_seconds = delay_seconds;
	timerfd_settime(trimmer->timer, 0, &once, NULL);
}

bool heap_trimmer_on_sample(void *data)
{
	struct heap_trimmer *trimmer = data;
	struct signalfd_siginfo signal;

	if (read(trimmer->samples, &signal, sizeof(signal)) < 0)
		return true;

	size_t now = bytes_in_use(), before = trimmer->sampled_bytes;

	/*
	 * CPU time alone must not count: sweeps that our timer provokes would keep restarting it.
	 */
	if (now > before + LARGE_BYTES || now + LARGE_BYTES < before) {
		trimmer->sampled_bytes = now;
		schedule_trim(trimmer, FIRST_DELAY_SECONDS);
	}
	return true;
}

bool heap_trimmer_on_timer(void *data)
{
	struct heap_trimmer *trimmer = data;
	uint64_t expirations;

	if (read(trimmer->timer, &expirations, sizeof(expirations)) < 0)
		return true;
	malloc_trim(0);
	trimmer->sampled_bytes = bytes_in_use();

	bool still_large = trimmer->sampled_bytes > trimmer->initial_bytes + LARGE_BYTES;

	if (still_large && trimmer->delay_seconds < LAST_DELAY_SECONDS)
		schedule_trim(trimmer, 2 * trimmer->delay_seconds);
	return true;
}

int heap_trimmer_start(struct heap_trimmer *trimmer)
{
	const struct timeval period = { .tv_usec = SAMPLE_CPU_USEC };
	const struct itimerval sampling = { .it_interval = period, .it_value = period };
	sigset_t signals;

	*trimmer = (struct heap_trimmer){ .samples = -1, .timer = -1 };
	if (!CAN_TRIM)
		return 0;
	trimmer->initial_bytes = bytes_in_use();
	trimmer->sampled_bytes = trimmer->initial_bytes;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPROF);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	trimmer->samples = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (trimmer->samples < 0)
		return -errno;
	trimmer->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (trimmer->timer < 0)
		return -errno;
	return or_errno(setitimer(ITIMER_PROF, &sampling, NULL));
}

void heap_trimmer_stop(struct heap_trimmer *trimmer)
{
	close_fd(&trimmer->samples);
	close_fd(&trimmer->timer);
}
