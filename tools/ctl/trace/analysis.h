/* SPDX-License-Identifier: MIT */
/* The sockets of a trace, each with its history and the prediction for it. */
#pragma once

#include "prediction.h"

struct traced_socket {
	uint64_t inode; /* first, for compare_inodes */
	struct traced_socket *next;
	struct socket_history history;
	struct prediction prediction;
};

struct analysis {
	struct predictor predictor;
	struct traced_socket *first, *last; /* in the order of the trace */
	size_t count;
	void *by_inode; /* tsearch(3): the latest socket with each number */
	cJSON *notes;	/* an object with a sentence under the name of each event that matters */
};

/* Reads the whole trace. Logs a failure, after which the analysis must be cleared too. */
int analysis_run(struct analysis *analysis, struct reader *reader,
		 const struct b4ns_policy *policy);
void analysis_clear(struct analysis *analysis);
