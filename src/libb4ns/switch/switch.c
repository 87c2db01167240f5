/* SPDX-License-Identifier: MIT */
/*
 * Replacing a socket in another process.
 *
 * ADDFD changes one number and carries one flag. The rest is ours to move:
 * what belongs to the file (status flags, the signal owner), what belongs to
 * the file and the number (epoll registrations), and the other numbers that
 * the old socket has in the same table.
 */
#include "switch.h"

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "notify.h"
#include "renumber.h"

static int find_socket_mount(struct fdinfo *info)
{
	cleanup_close int sock = or_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	return sock < 0 ? sock : fdinfo_of_own(sock, info);
}

int b4ns_switch_new(struct b4ns_switch **sw, unsigned flags)
{
	struct b4ns_switch *s = calloc(1, sizeof(*s));

	if (!s)
		return -ENOMEM;
	s->flags = flags;
	s->witness = or_errno(epoll_create1(EPOLL_CLOEXEC));

	int r = s->witness < 0 ? s->witness : fdinfo_of_own(s->witness, &s->epoll_info);
	if (r == 0)
		r = find_socket_mount(&s->socket_info);
	if (r == 0)
		r = sock_own_netns(&s->own_netns);
	if (r < 0) {
		b4ns_switch_free(s);
		return r;
	}
	*sw = s;
	return 0;
}

void b4ns_switch_free(struct b4ns_switch *sw)
{
	if (!sw)
		return;
	threads_clear(&sw->threads);
	close_fd(&sw->witness);
	free(sw->memopen);
	free(sw);
}

struct duplicates {
	struct b4ns_switch *sw;
	const struct switch_op *swap;
	bool found;
};

static int replace_duplicate(void *data, int number, const struct fdinfo *info)
{
	struct duplicates *duplicates = data;
	struct switch_op swap = *duplicates->swap;

	if (info->inode != swap.old_info.inode || info->mount != swap.old_info.mount)
		return 0;

	/* Another thread may close the number, or reuse it. Then it is no duplicate any more. */
	cleanup_close int old = thread_take(swap.thread, number);
	struct fdinfo taken;
	int r = old < 0 ? old : fdinfo_of_own(old, &taken);
	if (r < 0 || taken.inode != info->inode || taken.mount != info->mount)
		return r == -EBADF ? 0 : r;

	swap.old = old;
	r = duplicates->found ? 0 : epolls_move(duplicates->sw, &swap, true);
	if (r < 0)
		return r;
	duplicates->found = true;
	r = thread_check_file(swap.thread, number, old);
	if (r < 0)
		return r == -EBADF ? 0 : r;
	return notify_set_fd(swap.notify, swap.id, swap.new, number, info->flags & O_CLOEXEC);
}

static int replace_duplicates(struct b4ns_switch *sw, const struct switch_op *swap)
{
	int r = thread_scan(swap->thread, NULL, replace_duplicate,
			    &(struct duplicates){ sw, swap });

	swap->thread->unfinished.old = swap->old_info;
	swap->thread->unfinished.new_cookie = r == -ENOENT ? sock_cookie(swap->new) : 0;
	return r;
}

/*
 * Closes our copy of the old socket, and tells whether that was not the last.
 * An epoll set forgets a file when it is freed, and otherwise reports it at
 * once, since a socket is always writable or hung up before it is used. So the
 * usual socket, which has no duplicate, costs no scan.
 */
static bool outlives_close(const struct b4ns_switch *sw, struct switch_op *swap)
{
	struct epoll_event events[8] = { { EPOLLOUT | EPOLLONESHOT,
					   { .u64 = swap->old_info.inode } } };
	bool watched = epoll_ctl(sw->witness, EPOLL_CTL_ADD, swap->old, events) == 0;

	close_fd(&swap->old);
	return !watched || epoll_wait(sw->witness, events, ARRAY_SIZE(events), 0) != 0;
}

int switch_take(struct b4ns_switch *sw, int notify, const struct seccomp_notif *request, int number,
		struct thread **thread)
{
	cleanup_close int fd = -ESRCH;

	/* A thread's own pidfd says when it is stale, which spares the usual call a check. */
	*thread = threads_peek(&sw->threads, (pid_t)request->pid);
	if (*thread && (*thread)->pidfd >= 0)
		fd = thread_take(*thread, number);
	if (fd < 0) {
		int r = threads_get(&sw->threads, (pid_t)request->pid, thread);

		fd = r < 0 ? r : thread_take(*thread, number);
	}
	/* While the call waits its thread lives, so the id has not been given to another. */
	if (!notify_is_valid(notify, request->id))
		return -ENOENT;
	if (fd < 0)
		return fd;
	threads_make_room(&sw->threads, *thread);

	uint64_t owed = (*thread)->unfinished.new_cookie;
	if (owed && owed == sock_cookie(fd)) {
		const struct switch_op rest = {
			notify, request->id, *thread, number, -1, fd, (*thread)->unfinished.old
		};
		int r = replace_duplicates(sw, &rest);

		if (r < 0)
			return r;
	}
	return take_fd(&fd);
}

int b4ns_switch_take(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
		     int number)
{
	struct thread *thread;

	return switch_take(sw, notify_fd, request, number, &thread);
}

/* SIGIO and SIGURG are sent with the rights of whoever named the owner, and ours are greater. */
static int copy_owner(const struct switch_op *swap)
{
	struct f_owner_ex owner = { 0 };
	retry_on_enomem(fcntl(swap->old, F_GETOWN_EX, &owner));

	int signal = owner.pid || (swap->old_info.flags & O_ASYNC)
			     ? retry_on_enomem(fcntl(swap->old, F_GETSIG))
			     : 0;
	if (signal > 0 && fcntl(swap->new, F_SETSIG, signal) < 0)
		return -errno;
	if (owner.pid == 0)
		return 0;
	if (swap->set_owner)
		return swap->set_owner(swap->data, swap->new, &owner);
	if (owner.type == F_OWNER_PGRP ||
	    (owner.pid != swap->thread->tid && owner.pid != swap->thread->process->pid))
		return -EPERM;
	return or_errno(fcntl(swap->new, F_SETOWN_EX, &owner));
}

int switch_prepare(struct b4ns_switch *sw, struct switch_op *swap)
{
	int r = thread_fdinfo(&sw->threads, swap->thread, swap->number, &swap->old_info);

	if (r == 0)
		r = copy_owner(swap);
	if (r < 0)
		return r;

	int flags = ((int)swap->old_info.flags & (O_NONBLOCK | O_ASYNC | O_APPEND | O_NOATIME)) |
		    swap->extra_flags;
	if (flags & O_ASYNC)
		r = set_status_flags_as(swap->number, sw->flags & B4NS_SINGLE_THREADED, swap->new,
					flags);
	else if (flags != swap->new_flags)
		r = or_errno(fcntl(swap->new, F_SETFL, flags));
	return r;
}

/* The error of a call that came just after another thread took its number from the socket. */
static int lost_number(const struct switch_op *swap)
{
	cleanup_close int file = thread_take(swap->thread, swap->number);

	return file >= 0 && sock_get(file, SOL_SOCKET, SO_TYPE) == -ENOTSOCK ? -ENOTSOCK : -EBADF;
}

/* ADDFD replaces whatever has the number by then, so nothing may come between it and the check. */
int switch_install(const struct switch_op *swap)
{
	int r = thread_check_file(swap->thread, swap->number, swap->old);

	if (r < 0)
		return r == -EBADF ? lost_number(swap) : r;
	return notify_set_fd(swap->notify, swap->id, swap->new, swap->number,
			     swap->old_info.flags & O_CLOEXEC);
}

int switch_finish(struct b4ns_switch *sw, struct switch_op *swap)
{
	int r = epolls_move(sw, swap, false);
	bool duplicated = outlives_close(sw, swap);

	return r == 0 && duplicated ? replace_duplicates(sw, swap) : r;
}

int b4ns_switch_replace(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
			int number, int taken, int replacement)
{
	struct switch_op swap = { notify_fd, request->id, NULL,		  number,
				  taken,     replacement, .new_flags = -1 };
	int r = threads_get(&sw->threads, (pid_t)request->pid, &swap.thread);

	if (r == 0)
		r = switch_prepare(sw, &swap) ?: switch_install(&swap);
	if (r == 0)
		r = switch_finish(sw, &swap);
	close_fd(&swap.old);
	return r == -ESRCH ? -ENOENT : r;
}
