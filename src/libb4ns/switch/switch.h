/* SPDX-License-Identifier: MIT */
/*
 * Building block: replacing a socket in the process that made a trapped call (b4ns_switch_*).
 *
 * SECCOMP_IOCTL_NOTIF_ADDFD puts our socket behind one of the caller's descriptor numbers, and
 * carries one flag, O_CLOEXEC. All else that belonged to the old socket is ours to move, so a
 * switch has four steps:
 *
 *   switch_take     gets a copy of the old socket with pidfd_getfd
 *   switch_prepare  copies what belongs to the file: its status flags and its signal owner
 *   switch_install  makes the ADDFD
 *   switch_finish   moves the epoll registrations, and replaces the old socket's duplicates
 *
 * The caller's other threads keep running, and a signal can interrupt the call between any two
 * steps. So each ADDFD follows a check that the number still names the old socket, and -ENOENT
 * always means that the notification is no longer valid. Nothing here decides whether to switch.
 *
 * switch.c has the steps, epolls.c the epoll registrations, duplicates.c the duplicates, and
 * memory.c the caller's memory. They build on tasks.h (the caller's descriptors), notify.h (the
 * ioctls) and renumber.h.
 */
#pragma once

#include <fcntl.h>
#include <linux/seccomp.h>

#include "b4ns.h"
#include "epoll_list.h"
#include "tasks.h"

struct b4ns_switch {
	unsigned flags; /* as given to b4ns_switch_new */
	struct threads threads;
	struct known_sets known_sets;
	uint64_t own_netns;	   /* the cookie of our network namespace, which is the host's */
	int liveness_epoll;	   /* tells whether a replaced socket is still open elsewhere */
	bool liveness_is_stale;	   /* it may hold the socket of an earlier switch */
	struct fdinfo epoll_info;  /* of some epoll set: all have the same mount id */
	struct fdinfo socket_info; /* likewise, of some socket */
	char *memopen;		   /* the path of b4ns-memopen, or NULL for the installed one */
};

/* One switch in progress. The new socket may be connected between any two of its steps. */
struct switch_op {
	int notify;
	__u64 id; /* of the notification */
	struct thread *thread;
	int number;		/* the descriptor in the caller */
	int old;		/* from switch_take; consumed by switch_finish */
	int new;		/* borrowed */
	struct fdinfo old_info; /* filled in by switch_prepare */
	int new_flags;		/* the status flags that `new` has now, or -1 if unknown */
	int extra_flags;	/* status flags for `new` besides those of `old` */
	/*
	 * Makes F_SETOWN_EX with the caller's credentials. If this is NULL, any owner but the
	 * calling thread or its process fails the switch with EPERM.
	 */
	int (*set_owner)(void *data, int sock, const struct f_owner_ex *owner);
	void *data;	   /* for set_owner */
	bool has_listened; /* epolls.c has made `old` listen, which has left it a port */
};

/* Like b4ns_switch_take, and gives the calling thread too. */
int switch_take(struct b4ns_switch *sw, int notify, const struct seccomp_notif *request, int number,
		struct thread **thread);
int switch_prepare(struct b4ns_switch *sw, struct switch_op *op);
/* -EBADF or -ENOTSOCK: another thread has closed or reused the number. */
int switch_install(const struct switch_op *op);
int switch_finish(struct b4ns_switch *sw, struct switch_op *op);

/*
 * Writes to the caller's memory. The kernel does not tie a write to the notification, and the
 * thread's id could be reused, so check notify_is_valid just before.
 */
int switch_write(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		 const void *buffer, size_t length);

/*
 * Registers op->new wherever op->old is registered in the caller's epoll sets, and removes old. In
 * a large set, only a registration under op->number is sure to be found.
 */
int epolls_move(struct b4ns_switch *sw, struct switch_op *op);
