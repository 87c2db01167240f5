/* SPDX-License-Identifier: MIT */
/*
 * The recorder is the process that writes --events, --learn and b4ns-run's summary. Workers send it
 * each struct event on a pipe, before they answer the call. It always reads that pipe, and keeps
 * in memory what a reader has not taken, so a reader cannot stall a worker. What is in the pipe
 * outlasts a worker's crash. It ends once the last keeper and worker have closed the pipe.
 */
#pragma once

#include "learn.h"

struct recorder_outputs {
	int events; /* each may be negative */
	struct learn_file learn;
	/*
	 * A stream socket to b4ns-run, which shuts its side down when the command has ended, after
	 * one byte if that never started. We send our log, and shut down when all is written.
	 */
	int summary;
	bool lists_denials; /* in that log */
	bool keeps_stderr;  /* nobody waits for its end */
};

/* In a new child. */
_Noreturn void recorder_run(int pipe, const struct recorder_outputs *outputs);
