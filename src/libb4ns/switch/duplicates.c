/* SPDX-License-Identifier: MIT */
/* Finding and replacing the duplicates of a socket. See duplicates.h. */
#include "duplicates.h"

#include <linux/kcmp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "notify.h"

/* dup takes the lowest free number, as socket did, so the search starts within this distance. */
#define NEAR 16

/* What ends a search early, where 0 lets it go on. */
#define ALL_REPLACED 1

struct search {
	struct b4ns_switch *sw;
	struct switch_op *op;
	int watched; /* the number under which the liveness epoll has the old socket, or -1 */
};

/* An unused socket is always writable or hung up, so the set reports it for as long as it lasts. */
static bool old_is_freed(const struct search *search)
{
	struct epoll_event ready;

	return search->watched >= 0 && epoll_wait(search->sw->liveness_epoll, &ready, 1, 0) == 0;
}

/* kcmp is many times cheaper than an fdinfo, and can compare with a file that is only watched. */
static bool is_surely_another_file(void *data, int number)
{
	const struct search *search = data;
	const struct kcmp_epoll_slot slot = { .efd = search->sw->liveness_epoll,
					      .tfd = search->watched };

	if (search->watched < 0)
		return false;

	int order = or_errno(syscall(SYS_kcmp, search->op->thread->tid, gettid(), KCMP_EPOLL_TFD,
				     number, &slot));
	/* EBADF: the number is free. ENOENT: the old socket has been freed. */
	return order > 0 || order == -EBADF || order == -ENOENT;
}

/* Another thread may close or reuse the number at any time, and then it is no duplicate. */
static int replace_number(const struct search *search, int number, const struct fdinfo *info)
{
	struct switch_op op = *search->op;
	cleanup_close int old = thread_take(op.thread, number);

	if (old < 0)
		return old;

	struct fdinfo taken;
	int r = fdinfo_of_own(old, &taken);
	if (r < 0)
		return r;
	if (!fdinfo_same_file(&taken, info))
		return -EBADF;

	op.number = number;
	op.old = old;
	op.old_info = *info;
	r = switch_install(&op);
	if (r < 0)
		return r;
	r = epolls_move(search->sw, &op);
	search->op->has_listened = op.has_listened;
	return r;
}

static int replace_if_duplicate(void *data, int number, const struct fdinfo *info)
{
	const struct search *search = data;

	if (!fdinfo_same_file(info, &search->op->old_info))
		return 0;

	int r = replace_number(search, number, info);
	if (r < 0 && r != -EBADF && r != -ENOTSOCK)
		return r;
	return old_is_freed(search) ? ALL_REPLACED : 0;
}

static int search_near(struct search *search)
{
	const struct switch_op *op = search->op;

	/* The numbers at a distance of 1, -1, 2, -2 and so on. */
	for (int step = 2; step <= 2 * NEAR + 1; step++) {
		int number = step % 2 ? op->number - step / 2 : op->number + step / 2;
		struct fdinfo info;

		if (number < 0 || is_surely_another_file(search, number) ||
		    thread_fdinfo(&search->sw->threads, op->thread, number, &info) < 0)
			continue;

		int r = replace_if_duplicate(search, number, &info);
		if (r != 0)
			return r;
	}
	return 0;
}

static int search_table(struct search *search)
{
	const struct switch_op *op = search->op;
	int r = search_near(search);

	if (r == 0)
		r = thread_scan(op->thread, is_surely_another_file, replace_if_duplicate, search);

	/* ADDFD needs a waiting call. If a signal has ended this one, its restart does the rest. */
	op->thread->unfinished.old = op->old_info;
	op->thread->unfinished.new_cookie = r == -ENOENT ? sock_cookie(op->new) : 0;
	return r < 0 ? r : 0;
}

/* The set must be empty for the next switch, and without a descriptor we cannot remove a file. */
static void renew_liveness_epoll(struct b4ns_switch *sw)
{
	int fresh = epoll_create1(EPOLL_CLOEXEC);

	sw->liveness_is_stale = fresh < 0;
	if (fresh < 0)
		return;
	close(sw->liveness_epoll);
	sw->liveness_epoll = fresh;
}

int duplicates_replace(struct b4ns_switch *sw, struct switch_op *op)
{
	struct search search = { .sw = sw, .op = op, .watched = -1 };
	struct epoll_event watch = { .events = EPOLLOUT };

	if (!sw->liveness_is_stale &&
	    epoll_ctl(sw->liveness_epoll, EPOLL_CTL_ADD, op->old, &watch) == 0)
		search.watched = op->old;
	close_fd(&op->old);
	if (old_is_freed(&search))
		return 0;

	int r = search_table(&search);
	if (!old_is_freed(&search))
		renew_liveness_epoll(sw);
	return r;
}

int duplicates_resume(struct b4ns_switch *sw, struct switch_op op)
{
	uint64_t cookie = op.thread->unfinished.new_cookie;

	if (!cookie || cookie != sock_cookie(op.new))
		return 0;
	op.old_info = op.thread->unfinished.old;
	return search_table(&(struct search){ .sw = sw, .op = &op, .watched = -1 });
}
