/* SPDX-License-Identifier: MIT */
/* The steps of a switch. See switch.h. */
#include "switch.h"

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "notify.h"
#include "renumber.h"

/* The flags that F_SETFL can change on a socket. */
#define STATUS_FLAGS (O_NONBLOCK | O_ASYNC | O_APPEND | O_NOATIME)

static int read_socket_info(struct fdinfo *info)
{
	cleanup_close int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return -errno;
	return fdinfo_of_own(sock, info);
}

static int switch_init(struct b4ns_switch *sw)
{
	sw->liveness_epoll = epoll_create1(EPOLL_CLOEXEC);
	if (sw->liveness_epoll < 0)
		return -errno;

	int r = fdinfo_of_own(sw->liveness_epoll, &sw->epoll_info);
	if (r < 0)
		return r;
	r = read_socket_info(&sw->socket_info);
	if (r < 0)
		return r;
	return sock_own_netns(&sw->own_netns);
}

int b4ns_switch_new(struct b4ns_switch **sw, unsigned flags)
{
	struct b4ns_switch *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->flags = flags;

	int r = switch_init(made);
	if (r < 0) {
		b4ns_switch_free(made);
		return r;
	}
	*sw = made;
	return 0;
}

void b4ns_switch_free(struct b4ns_switch *sw)
{
	if (!sw)
		return;
	threads_clear(&sw->threads);
	close_fd(&sw->liveness_epoll);
	free(sw->memopen);
	free(sw);
}

/* ---- Duplicates: the old socket's other numbers in the caller's descriptor table ---- */

struct duplicate_scan {
	struct b4ns_switch *sw;
	const struct switch_op *op;
	bool epolls_moved;
};

/* Another thread may close or reuse the number at any time, and then it is no duplicate. */
static int replace_if_duplicate(void *data, int number, const struct fdinfo *info)
{
	struct duplicate_scan *scan = data;
	struct switch_op op = *scan->op;

	if (!fdinfo_same_file(info, &op.old_info))
		return 0;

	cleanup_close int old = thread_take(op.thread, number);
	if (old < 0)
		return old == -EBADF ? 0 : old;

	struct fdinfo taken;
	int r = fdinfo_of_own(old, &taken);
	if (r < 0)
		return r;
	if (!fdinfo_same_file(&taken, info))
		return 0;

	/* The program may have registered the socket with epoll under any of its numbers. */
	if (!scan->epolls_moved) {
		op.old = old;
		r = epolls_move(scan->sw, &op, EPOLL_SEARCH_ALL);
		if (r < 0)
			return r;
		scan->epolls_moved = true;
	}

	r = thread_check_file(op.thread, number, old);
	if (r < 0)
		return r == -EBADF ? 0 : r;
	return notify_set_fd(op.notify, op.id, op.new, number, info->flags & O_CLOEXEC);
}

static int replace_duplicates(struct b4ns_switch *sw, const struct switch_op *op)
{
	struct duplicate_scan scan = { .sw = sw, .op = op };
	int r = thread_scan(op->thread, NULL, replace_if_duplicate, &scan);

	/* ADDFD needs a waiting call. If a signal has ended this one, its restart does the rest. */
	op->thread->unfinished.old = op->old_info;
	op->thread->unfinished.new_cookie = r == -ENOENT ? sock_cookie(op->new) : 0;
	return r;
}

/* Replaces the remaining duplicates, if `sock` comes from a switch that a signal interrupted. */
static int resume_unfinished(struct b4ns_switch *sw, int notify, __u64 id, struct thread *thread,
			     int number, int sock)
{
	uint64_t cookie = thread->unfinished.new_cookie;

	if (!cookie || cookie != sock_cookie(sock))
		return 0;

	const struct switch_op op = {
		.notify = notify,
		.id = id,
		.thread = thread,
		.number = number,
		.old = -1,
		.new = sock,
		.old_info = thread->unfinished.old,
	};
	return replace_duplicates(sw, &op);
}

/*
 * Closes our copy of the old socket, and returns whether another descriptor may still refer to
 * it. This spares the usual socket, which has no duplicate, a scan of the caller's descriptors.
 * The kernel removes a file from an epoll set when it frees the file. Otherwise epoll_wait reports
 * it at once, because an unused socket is always writable or hung up.
 */
static bool outlives_close(const struct b4ns_switch *sw, struct switch_op *op)
{
	struct epoll_event watch = { .events = EPOLLOUT | EPOLLONESHOT };
	struct epoll_event ready[8];
	bool watched = epoll_ctl(sw->liveness_epoll, EPOLL_CTL_ADD, op->old, &watch) == 0;

	close_fd(&op->old);
	return !watched || epoll_wait(sw->liveness_epoll, ready, ARRAY_SIZE(ready), 0) != 0;
}

/* ---- The steps ---- */

static int take_from_thread(struct threads *threads, pid_t tid, int number, struct thread **thread)
{
	/* pidfd_getfd fails if a thread's own pidfd is stale, so this needs no other check. */
	*thread = threads_peek(threads, tid);
	if (*thread && (*thread)->pidfd >= 0) {
		int fd = thread_take(*thread, number);

		if (fd >= 0)
			return fd;
	}

	int r = threads_get(threads, tid, thread);
	if (r < 0)
		return r;
	return thread_take(*thread, number);
}

int switch_take(struct b4ns_switch *sw, int notify, const struct seccomp_notif *request, int number,
		struct thread **thread)
{
	cleanup_close int fd = take_from_thread(&sw->threads, (pid_t)request->pid, number, thread);

	/* If the call is still waiting, its thread is alive and the id was not reused. */
	if (!notify_is_valid(notify, request->id))
		return -ENOENT;
	if (fd < 0)
		return fd;
	threads_make_room(&sw->threads, *thread);

	int r = resume_unfinished(sw, notify, request->id, *thread, number, fd);
	if (r < 0)
		return r;
	return take_fd(&fd);
}

int b4ns_switch_take(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
		     int number)
{
	struct thread *thread;

	return switch_take(sw, notify_fd, request, number, &thread);
}

static bool is_caller(const struct thread *thread, const struct f_owner_ex *owner)
{
	return owner->type != F_OWNER_PGRP &&
	       (owner->pid == thread->tid || owner->pid == thread->process->pid);
}

static int copy_signal_owner(const struct switch_op *op)
{
	struct f_owner_ex owner = { 0 };

	retry_on_enomem(fcntl(op->old, F_GETOWN_EX, &owner));
	if (owner.pid || (op->old_info.flags & O_ASYNC)) {
		int signal = retry_on_enomem(fcntl(op->old, F_GETSIG));

		if (signal > 0 && fcntl(op->new, F_SETSIG, signal) < 0)
			return -errno;
	}
	if (owner.pid == 0)
		return 0;

	/*
	 * The kernel sends SIGIO and SIGURG with the credentials of whoever made the F_SETOWN, and
	 * ours reach more processes than the caller's.
	 */
	if (op->set_owner)
		return op->set_owner(op->data, op->new, &owner);
	if (!is_caller(op->thread, &owner))
		return -EPERM;
	return or_errno(fcntl(op->new, F_SETOWN_EX, &owner));
}

static int copy_status_flags(const struct b4ns_switch *sw, const struct switch_op *op)
{
	int flags = ((int)op->old_info.flags & STATUS_FLAGS) | op->extra_flags;

	if (flags & O_ASYNC)
		return set_status_flags_as(op->number, sw->flags, op->new, flags);
	if (flags == op->new_flags)
		return 0;
	return or_errno(fcntl(op->new, F_SETFL, flags));
}

int switch_prepare(struct b4ns_switch *sw, struct switch_op *op)
{
	int r = thread_fdinfo(&sw->threads, op->thread, op->number, &op->old_info);

	if (r < 0)
		return r;
	r = copy_signal_owner(op);
	if (r < 0)
		return r;
	return copy_status_flags(sw, op);
}

/* Another thread has closed or reused the number. The call fails as if it had come just after. */
static int errno_for_lost_number(const struct switch_op *op)
{
	cleanup_close int file = thread_take(op->thread, op->number);

	if (file >= 0 && sock_get(file, SOL_SOCKET, SO_TYPE) == -ENOTSOCK)
		return -ENOTSOCK;
	return -EBADF;
}

/* ADDFD replaces whatever file has the number, so it must follow the check immediately. */
int switch_install(const struct switch_op *op)
{
	int r = thread_check_file(op->thread, op->number, op->old);

	if (r == -EBADF)
		return errno_for_lost_number(op);
	if (r < 0)
		return r;
	return notify_set_fd(op->notify, op->id, op->new, op->number,
			     op->old_info.flags & O_CLOEXEC);
}

int switch_finish(struct b4ns_switch *sw, struct switch_op *op)
{
	int r = epolls_move(sw, op, EPOLL_SEARCH_NUMBER);
	bool may_have_duplicates = outlives_close(sw, op);

	if (r < 0)
		return r;
	return may_have_duplicates ? replace_duplicates(sw, op) : 0;
}

static int run_steps(struct b4ns_switch *sw, pid_t tid, struct switch_op *op)
{
	int r = threads_get(&sw->threads, tid, &op->thread);

	if (r < 0)
		return r;
	r = switch_prepare(sw, op);
	if (r < 0)
		return r;
	r = switch_install(op);
	if (r < 0)
		return r;
	return switch_finish(sw, op);
}

int b4ns_switch_replace(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
			int number, int taken, int replacement)
{
	struct switch_op op = {
		.notify = notify_fd,
		.id = request->id,
		.number = number,
		.old = taken,
		.new = replacement,
		.new_flags = -1,
	};
	int r = run_steps(sw, (pid_t)request->pid, &op);

	close_fd(&op.old);
	/* If the thread is gone, so is its notification. */
	return r == -ESRCH ? -ENOENT : r;
}
