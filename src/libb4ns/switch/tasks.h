/* SPDX-License-Identifier: MIT */
/*
 * The threads that have called, and their processes.
 *
 * This is a cache of handles. Each is a pidfd or an open /proc file, which
 * fails once its task is gone, so a reused id is noticed and never followed.
 * Entries of dead threads are dropped whenever the cache has doubled. When
 * descriptors run short the handles are closed, and the entries stay.
 */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/address.h"
#include "base/procfs.h"

struct epoll_set {
	int number;
	int fdinfo;  /* or -1. Kept open: a new one makes its text again for each size of buffer. */
	size_t size; /* its registrations when it was last read */
	size_t unread_for; /* switches since then */
};

struct process {
	pid_t pid;
	int pidfd;
	unsigned references;
	int memory; /* /proc/PID/mem where process_vm_readv fails, or -1 */
	struct epoll_set *epolls;
	size_t epoll_count;
	pid_t epolls_of; /* the thread in whose descriptor table they are */
	bool epolls_known;
};

/* A thread's latest connect or bind that took effect, in case a signal restarts it. */
struct restart_record {
	int kind;
	int number;
	uint64_t cookie;
	struct raw_address address;
	/* Of an EINPROGRESS: the kernel refused the reply, or it may have dropped it. */
	bool reply_lost, reply_in_doubt;
	struct seccomp_data registers;
};

struct thread {
	struct thread *next;
	struct process *process; /* NULL while its handles are closed */
	pid_t pid, tid;
	int pidfd; /* -1 before Linux 6.9, which has none for threads */
	uint64_t used;
	struct restart_record restart;
	struct {
		uint64_t args[3];
		int bytes;
	} partial_send; /* of a send; see restart.h */
	/* A switch that was interrupted before it reached the old socket's duplicates. */
	struct {
		struct fdinfo old;
		uint64_t new_cookie;
	} unfinished;
};

struct threads {
	struct thread *buckets[256];
	/*
	 * An open fdinfo follows its number through close and reuse, and reads four times
	 * faster.
	 */
	struct open_fdinfo {
		pid_t tid; /* 0 for a free slot */
		int number, fd;
	} fdinfos[128];
	size_t count, sweep_at;
	uint64_t clock;
	unsigned calls; /* since we last looked whether descriptors run short */
};

void threads_clear(struct threads *threads);
/* Drops the dead, and at the limit also all that were not among the latest to call. */
void threads_sweep(struct threads *threads);

/*
 * To be called for each call. If descriptors run short, it closes the handles of all threads but
 * `keep`: waiting calls and published ports need them more.
 */
void threads_make_room(struct threads *threads, const struct thread *keep);

/* The entry is good until the next threads_get. -ESRCH: there is no such thread. */
int threads_get(struct threads *threads, pid_t tid, struct thread **thread);
/* The entry as it is, which may be a dead thread's, or NULL. */
struct thread *threads_peek(struct threads *threads, pid_t tid);

/* Whether the thread has the file of our `fd` under that number: 0 if so, or -EBADF. */
int thread_check_file(const struct thread *thread, int number, int fd);
/* The id that stands for its descriptor table: the process's, unless it has another table. */
pid_t thread_table(const struct thread *thread);

/* Copies of the thread's descriptors, and what only /proc tells of them. */
int thread_take(const struct thread *thread, int number);
int thread_fdinfo(struct threads *threads, const struct thread *thread, int number,
		  struct fdinfo *info);

/*
 * Calls visit for each descriptor until one returns non-zero, which is the
 * result. That is slow, so skip (or NULL) is asked first.
 */
typedef bool descriptor_filter(void *data, int number);
typedef int descriptor_visitor(void *data, int number, const struct fdinfo *info);
int thread_scan(const struct thread *thread, descriptor_filter *skip, descriptor_visitor *visit,
		void *data);

/* Drops all but the first sets. */
void process_keep_epolls(struct process *process, size_t count);
