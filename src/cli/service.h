/* SPDX-License-Identifier: MIT */
/* What a long-running program needs beside its socket. Failures are logged. */
#pragma once

#include <sys/types.h>

/* Returns a signalfd for SIGTERM, SIGINT, SIGHUP and SIGCHLD, and ignores SIGPIPE. */
int service_catch_signals(void);

/* Writes the caller's process id. */
int pid_file_write(const char *path);

/* 0 if there is none to read, which is not logged. */
pid_t pid_file_read(const char *path);

/* Removes the file if it names pid: a later process may have written its own by now. */
void pid_file_remove(const char *path, pid_t pid);
