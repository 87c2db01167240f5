/* SPDX-License-Identifier: MIT */
/*
 * Returns a worker's freed memory to the kernel. By itself glibc shrinks only the top of the heap,
 * so it keeps megabytes after a burst of 50,000 sockets.
 *
 * The library frees a burst's records some time after calls have ceased, and does not say when. So
 * a CPU timer, which never fires in an idle process, samples the heap. A large change starts a
 * series of trims at doubling intervals, which ends when the heap is small again, or after about an
 * hour.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct heap_trimmer {
	int samples; /* a signalfd for SIGPROF */
	int timer;   /* a timerfd for the next trim */
	unsigned delay_seconds;
	size_t initial_bytes; /* in use at the start */
	size_t sampled_bytes; /* in use at the last change or trim */
};

/* Blocks SIGPROF. Without glibc 2.33 or later it does nothing, and both descriptors are -1. */
int heap_trimmer_start(struct heap_trimmer *trimmer);
/* Call it after a failure too. */
void heap_trimmer_stop(struct heap_trimmer *trimmer);

/* For a struct watch on each descriptor, with the trimmer as its data. */
bool heap_trimmer_on_sample(void *data);
bool heap_trimmer_on_timer(void *data);
