/* SPDX-License-Identifier: MIT */
/*
 * A cache of the threads that have made trapped calls and of their processes, and access to their
 * descriptors.
 *
 * An entry holds handles: pidfds and open /proc files. A handle fails once its task is gone, so a
 * reused id is noticed and never leads to another task. The entries of dead threads are dropped
 * whenever the cache has doubled. When we run short of descriptors, the handles are closed and
 * later reopened, and the rest of each entry stays.
 */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/address.h"
#include "base/procfs.h"

/* One of a process's epoll sets. See epoll_list.h. */
struct epoll_set {
	int number;
	/*
	 * Its fdinfo, or -1. It stays open because the kernel keeps the file's buffer: a newly
	 * opened one formats the whole text again each time that its buffer has to grow.
	 */
	int fdinfo;
	size_t size; /* the number of registrations when it was last read, or a guess */
	size_t switches_since_read; /* only counted for a set that is too large to read each time */
};

/* What a process has done with its latest TCP sockets. See decision/guess.h. */
struct guess {
	unsigned rules_version; /* that the rest was learnt under; 0 if nothing was */
	uint8_t history;    /* a bit for each of four sockets, the latest lowest: 1 for outside */
	uint8_t scores[16]; /* for each history, how sure it is that outside comes next */
};

struct process {
	pid_t pid;
	int pidfd;
	unsigned references; /* from threads */
	int memory;	     /* /proc/PID/mem if process_vm_readv has failed; otherwise negative */
	struct epoll_set *epolls;
	size_t epoll_count;
	pid_t epolls_table; /* whose descriptor table they are in, as thread_table gives it; or 0 */
	bool epolls_complete; /* the list is known to have every set */
	bool has_closed_set;  /* epoll_create has used a number of the list again */
	unsigned large_scans; /* see epoll_list.h */
	struct guess guess;   /* for whoever answers its calls: this layer only zeroes it */
};

/* A thread's latest connect, bind or listen that took effect, in case a signal restarts it. */
struct restart_record {
	int kind; /* an enum syscall_kind */
	int number;
	uint64_t cookie;
	struct raw_address address;
	/* If the result was EINPROGRESS: */
	bool reply_lost;     /* the kernel refused our reply */
	bool reply_in_doubt; /* it accepted the reply, but the caller may have dropped it */
	struct seccomp_data registers;
};

struct thread {
	struct thread *next;	 /* in its bucket */
	struct process *process; /* NULL while its handles are closed */
	pid_t pid, tid;
	int pidfd;	    /* -1 before Linux 6.9, which added PIDFD_THREAD */
	int netns_link;	    /* its ns/net in /proc, as O_PATH, once that has been needed */
	uint64_t last_used; /* by the cache's clock */

	/* A switch that a signal interrupted before it had replaced every duplicate. */
	struct {
		struct fdinfo old;
		uint64_t new_cookie; /* 0 if there is no such switch */
	} unfinished;

	/* These two are for whoever answers the thread's calls. This layer only zeroes them. */
	struct restart_record restart;
	struct {
		uint64_t args[3];
		int bytes; /* sent, but not yet reported to the caller */
	} partial_send;
};

struct cached_fdinfo {
	pid_t tid; /* 0 for a free slot */
	int number;
	int fd; /* /proc/TID/fdinfo/NUMBER */
};

struct threads {
	struct thread *buckets[256];
	/*
	 * Direct-mapped. Reading an open fdinfo file again is four times faster than opening it,
	 * and shows whichever file has the number by then.
	 */
	struct cached_fdinfo fdinfos[128];
	size_t count;
	size_t sweep_at; /* the count at which the next sweep is due */
	uint64_t clock;	 /* counts look-ups */
	unsigned calls;	 /* since we last checked for a shortage of descriptors */
};

static inline bool fdinfo_same_file(const struct fdinfo *a, const struct fdinfo *b)
{
	return a->mount == b->mount && a->inode == b->inode;
}

void threads_clear(struct threads *threads);
/* Drops the dead threads, and if the cache is full, the least recently used too. */
void threads_sweep(struct threads *threads);

/*
 * Call this for each trapped call. If we are short of descriptors, it closes the handles of all
 * threads but `keep`, because waiting calls and published ports need descriptors more.
 */
void threads_make_room(struct threads *threads, const struct thread *keep);

/* Finds or adds an entry, which is valid until the next threads_get. -ESRCH: no such thread. */
int threads_get(struct threads *threads, pid_t tid, struct thread **thread);
/* The entry or NULL, without a system call. Its thread may be dead, and its handles closed. */
struct thread *threads_peek(struct threads *threads, pid_t tid);

/* 0 if the thread's descriptor `number` is the same file as our `fd`, and -EBADF if not. */
int thread_check_file(const struct thread *thread, int number, int fd);
/* -ENOENT: its epoll set has no registration under `number`. -EINVAL: `set` is no epoll set. */
int thread_find_registration(const struct thread *thread, int set, uint32_t number);
/* Identifies its descriptor table: the pid, or its tid if it does not share the leader's table. */
pid_t thread_table(const struct thread *thread);

/* Whether it is in the network namespace with this inode number now. False when in doubt. */
bool thread_is_in_netns(struct thread *thread, ino_t netns);

/* Returns a copy of the thread's descriptor, from pidfd_getfd. */
int thread_take(const struct thread *thread, int number);
/* Only fdinfo shows the close-on-exec flag, which a copy does not share. */
int thread_fdinfo(struct threads *threads, const struct thread *thread, int number,
		  struct fdinfo *info);

struct table_size {
	uint64_t room; /* every descriptor is below this number */
	uint64_t open; /* how many there are; 0 before Linux 6.2, which does not say */
};

int thread_table_size(const struct thread *thread, struct table_size *size);

/*
 * Calls visit for each of the thread's descriptors until it returns non-zero, and returns that.
 * Reading an fdinfo is slow, so descriptors for which skip (or NULL) returns true are passed over.
 * skip may be asked about a free number too.
 */
typedef bool descriptor_filter(void *data, int number);
typedef int descriptor_visitor(void *data, int number, const struct fdinfo *info);
int thread_scan(const struct thread *thread, descriptor_filter *skip, descriptor_visitor *visit,
		void *data);

/* Shortens the process's list of epoll sets to `count`. */
void process_truncate_epolls(struct process *process, size_t count);
