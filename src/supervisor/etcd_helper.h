/* SPDX-License-Identifier: MIT */
/*
 * Keeps b4ns-etcd running for --multinode. Its --exit-fd is a pipe whose write end the supervisor,
 * the keepers and the workers all hold, so it exits when the last of them has.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct etcd_helper {
	char *path;	       /* NULL without --multinode */
	int exit_fd;	       /* the pipe's read end, kept for restarts, or -1 */
	pid_t pid;	       /* positive while it runs */
	int64_t restart_after; /* when it does not */
};

/* Finds the program and has it check its flags: -EINVAL for bad ones. Logs a failure. */
int etcd_helper_check(struct etcd_helper *etcd);

/* Call it after etcd_helper_check. Logs a failure. */
int etcd_helper_start(struct etcd_helper *etcd);

/* Its process has been reaped. */
void etcd_helper_exited(struct etcd_helper *etcd);

/* Returns when to call it again, or INT64_MAX. */
int64_t etcd_helper_restart_if_due(struct etcd_helper *etcd);

/* The pipe's write end stays open until this process exits. */
void etcd_helper_release(struct etcd_helper *etcd);
