/* SPDX-License-Identifier: MIT */
/*
 * b4ns-etcd, kept running for --multinode. It ends when the supervisor and all
 * its workers have, since each holds the write end of its --exit-fd.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct mirror {
	char *path; /* NULL without --multinode */
	int exit_fd, lifeline;
	pid_t pid;
	int64_t start_after;
};

/* Finds the program and has it judge its flags: -EINVAL for bad ones. Failures are logged. */
int mirror_check(struct mirror *mirror);
/* Starts it, after the check. */
int mirror_open(struct mirror *mirror);
/* Starts it again if that is due. Returns when to call next, or INT64_MAX. */
int64_t mirror_attend(struct mirror *mirror);
void mirror_ended(struct mirror *mirror);
/* Keeps the lifeline, which lasts as long as the process. */
void mirror_release(struct mirror *mirror);
