/* SPDX-License-Identifier: MIT */
/* The inside of struct b4ns_switch, shared by switch.c, epolls.c and memory.c. */
#pragma once

#include <fcntl.h>
#include <linux/seccomp.h>

#include "b4ns.h"
#include "tasks.h"

struct b4ns_switch {
	unsigned flags;
	struct threads threads;
	uint64_t own_netns;
	int witness;		   /* an epoll set that tells whether a replaced socket lives on */
	struct fdinfo epoll_info;  /* every epoll set is on this mount */
	struct fdinfo socket_info; /* and every socket on this one */
	char *memopen;		   /* NULL for the installed one */
};

/* One replacement. Between any two of its steps the new socket can be connected. */
struct switch_op {
	int notify;
	__u64 id;
	struct thread *thread;
	int number;
	int old; /* consumed by switch_finish */
	int new;
	struct fdinfo old_info;
	int new_flags;	 /* the status flags that `new` has now, or -1 */
	int extra_flags; /* for it to have besides those of `old` */
	/* Sets the new socket's signal owner as the caller would. NULL: only the caller itself. */
	int (*set_owner)(void *data, int sock, const struct f_owner_ex *owner);
	void *data;
};

int switch_take(struct b4ns_switch *sw, int notify, const struct seccomp_notif *request, int number,
		struct thread **thread);

/* Copies the file's flags and signal owner. */
int switch_prepare(struct b4ns_switch *sw, struct switch_op *swap);
/* Puts the new socket behind the number. */
int switch_install(const struct switch_op *swap);
/* Moves the epoll registrations, and replaces the duplicates. */
int switch_finish(struct b4ns_switch *sw, struct switch_op *swap);

/* memory.c. Nothing ties a write to the notification, so check that it is valid just before. */
int switch_write(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		 const void *buffer, size_t length);

/* epolls.c. thorough: also look under other numbers in large sets. */
int epolls_move(struct b4ns_switch *sw, const struct switch_op *swap, bool thorough);
