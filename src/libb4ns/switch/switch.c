/* SPDX-License-Identifier: MIT */
/* The steps of a switch. See switch.h. */
#include "switch.h"

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "duplicates.h"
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
	made->known_sets.unreliable = !(flags & B4NS_TRAP_CORE);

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
	free(sw->known_sets.numbers);
	free(sw->memopen);
	free(sw);
}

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

	const struct switch_op unfinished = {
		.notify = notify, .id = request->id, .thread = *thread, .number = number, .new = fd
	};
	int r = duplicates_resume(sw, unfinished);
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
	int r = epolls_move(sw, op);

	if (r < 0) {
		close_fd(&op->old);
		return r;
	}
	return duplicates_replace(sw, op);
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
