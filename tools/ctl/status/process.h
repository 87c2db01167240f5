/* SPDX-License-Identifier: MIT */
/* What /proc says of a process, or of a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct path {
	char text[64];
};

struct process {
	pid_t parent;
	int64_t started_ms; /* CLOCK_BOOTTIME */
};

/* /proc/PID/NAME */
struct path process_path(pid_t pid, const char *name);
/* As much of a file as fits, with a NUL. Returns the length; after a failure the text is empty. */
int read_start(int directory, const char *name, char *text, size_t size);

/* False for one that has ended, reaped or not. */
bool process_read(pid_t pid, struct process *process);
/* Whether the pid has not ended, and was there at that time of CLOCK_BOOTTIME. */
bool process_lives(pid_t pid, int64_t since_ms);

/* These three return 0 if the process has gone. */
uint64_t process_inode(pid_t pid, const char *name);
/* Stands for its network namespace, as in struct status_head. */
uint32_t process_network(pid_t pid);
/* What follows a label, such as "\nTgid:", in its status file. */
pid_t process_status_number(pid_t pid, const char *label);
