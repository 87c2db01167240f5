/* SPDX-License-Identifier: MIT */
/* Reading /proc. The functions that neither format a path nor allocate are async-signal-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_path {
	char text[64];
};

/* /proc/PID/NAME, for a short name of our own choice. */
struct proc_path proc_path(pid_t pid, const char *name);
/* /proc/self/fd/FD, for calls that take a path but no descriptor. */
struct proc_path proc_fd_path(int fd);

/* Opens /proc/TID/NAME. */
int proc_open(pid_t tid, int flags, const char *name_format, ...)
	__attribute__((format(printf, 3, 4)));

/* Reads as much of the file's start as fits, as a string. Returns its length. */
int proc_read(int fd, char *text, size_t size);
/*
 * Reads a whole status or fdinfo file into a string to be freed. A kept descriptor can be reread.
 */
int proc_read_all(int fd, char **text);

/*
 * What follows key, or NULL. A key such as "\nTgid:" starts with the newline,
 * which the kernel escapes in the one field that a process can choose.
 */
const char *proc_field(const char *text, const char *key);
bool proc_number(const char *text, const char *key, int base, uint64_t *value);

/* The inode number of /proc/PID/NAME, or 0. For "ns/net" or "net/dev", it names the namespace. */
uint64_t proc_inode(pid_t pid, const char *name);

/* A number in /proc/PID/status, such as "\nPPid:". -ENODATA if there is no such line. */
int proc_status_number(pid_t pid, const char *key, int base, uint64_t *value);

#define PROC_PROGRAM_SIZE 16 /* the kernel's TASK_COMM_LEN */

/* The process's name, as ps shows it, or "". */
void proc_program(pid_t pid, char name[PROC_PROGRAM_SIZE]);

/* Fields of proc_pid_stat(5). */
struct proc_stat {
	char state;
	pid_t parent;
	unsigned threads;
	uint64_t start_ticks; /* since boot, in units of _SC_CLK_TCK */
};

int proc_stat_read(pid_t pid, struct proc_stat *fields);

/* The head of a descriptor's fdinfo. */
struct fdinfo {
	uint64_t flags; /* the file's status flags, and O_CLOEXEC */
	uint64_t mount, inode;
};

bool fdinfo_parse(const char *text, struct fdinfo *info);
int fdinfo_read(int fd, struct fdinfo *info);
/* Of a descriptor of our own. */
int fdinfo_open_own(int fd);
int fdinfo_of_own(int fd, struct fdinfo *info);

/* One registration in the fdinfo of an epoll set. */
struct epoll_line {
	uint64_t number, events, data, inode, device;
};

/* Parses the next one at or after *cursor, and moves the cursor past it. */
bool epoll_line_next(const char **cursor, struct epoll_line *line);
