/* SPDX-License-Identifier: MIT */
/*
 * Moving a socket's epoll registrations to its replacement.
 *
 * A registration belongs to a file and a number, so ADDFD loses it. We look for the socket in each
 * of the process's sets, which epoll_list.h finds.
 *
 * A registration's events and data word can be read only from the set's fdinfo, which is slow for
 * a large set. Most sockets are not registered before they connect, so for a large set we first
 * try a cheaper way to show that the socket is absent.
 */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "notify.h"
#include "renumber.h"
#include "switch.h"

/*
 * The sizes of set up to which each method is the cheapest. Reading fdinfo takes about 1 µs for
 * each registration, and kcmp 20 ns. Beyond that, a trial EPOLL_CTL_ADD takes a constant 15 µs.
 * Only reading finds a registration under another number.
 */
#define READ_UP_TO 4
#define KCMP_UP_TO 512
/* A large set is read again, to update its size, after this many switches plus that size. */
#define REREAD_AFTER 1024
/* Of one process. The fdinfo of any further set is opened for each reading. */
#define OPEN_SETS_MAX 16

/* ---- Showing that a large set lacks the socket ---- */

/* On a socket of the host, listen would open a host port, and a bound one could get clients. */
static bool may_listen(const struct b4ns_switch *sw, int sock)
{
	uint64_t netns = sock_netns(sock);
	struct address local;

	return netns && netns != sw->own_netns && sock_local(sock, &local) == 0 && local.port == 0;
}

/*
 * The only epoll_ctl that tests for a registration without changing it is EPOLL_CTL_ADD, which
 * fails with EEXIST. But an unconnected socket is always ready (EPOLLHUP), so while our trial
 * registration lasts the program could get an event with our data word. A listening socket is not
 * ready. The old socket is being replaced, so we make it listen for that moment.
 */
static bool absent_by_trial_add(const struct b4ns_switch *sw, struct switch_op *op, int set_number)
{
	const struct epoll_event none = { 0 };
	cleanup_close int set = thread_take(op->thread, set_number);

	if (set < 0 || listen(op->old, 0) < 0)
		return false;
	op->has_listened = true;

	bool absent = epoll_ctl_as(op->number, sw->flags, set, EPOLL_CTL_ADD, op->old, none) == 0;
	if (absent)
		epoll_ctl_as(op->number, sw->flags, set, EPOLL_CTL_DEL, op->old, none);
	shutdown(op->old, SHUT_RD); /* stops listening */
	return absent;
}

/* Whether the set certainly has no registration of the old socket under op->number. */
static bool surely_absent(const struct b4ns_switch *sw, struct switch_op *op, struct epoll_set *set)
{
	if (set->size <= READ_UP_TO)
		return false;
	if (++set->switches_since_read > REREAD_AFTER + set->size)
		return false;

	bool can_try_add = op->has_listened || may_listen(sw, op->old);
	if (set->size <= KCMP_UP_TO || !can_try_add) {
		int r = thread_find_registration(op->thread, set->number, op->number);

		if (r != -ENOSYS && r != -EPERM)
			return r == -ENOENT;
	}
	return can_try_add && absent_by_trial_add(sw, op, set->number);
}

/* ---- Moving registrations ---- */

static int move_registration(const struct b4ns_switch *sw, const struct switch_op *op,
			     int set_number, const struct epoll_line *line)
{
	const struct epoll_event event = { .events = (uint32_t)line->events,
					   .data.u64 = line->data };
	int number = (int)line->number;
	struct stat old;

	if (fstat(op->old, &old) < 0)
		return -errno;
	if (line->device != minor(old.st_dev))
		return 0; /* the same inode number on another file system */

	cleanup_close int set = thread_take(op->thread, set_number);
	if (set < 0)
		return set;

	int r = epoll_ctl_as(number, sw->flags, set, EPOLL_CTL_ADD, op->new, event);
	if (r < 0 && r != -EEXIST)
		return r;
	/* If another process keeps the old socket open, the set would report EPOLLHUP for ever. */
	epoll_ctl_as(number, sw->flags, set, EPOLL_CTL_DEL, op->old, event);
	return 0;
}

static int read_set_fdinfo(const struct thread *thread, struct epoll_set *set, char **text)
{
	/* An open fdinfo fails once the thread that it was opened through has exited. */
	if (set->fdinfo >= 0 && proc_read_all(set->fdinfo, text) >= 0)
		return 0;
	close_fd(&set->fdinfo);

	set->fdinfo = proc_open(thread->process->epolls_table, O_RDONLY, "fdinfo/%d", set->number);
	/* Without kcmp, epolls_table is the thread group leader even if that has exited. */
	if (set->fdinfo < 0)
		set->fdinfo = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", set->number);
	if (set->fdinfo < 0)
		return set->fdinfo;
	return proc_read_all(set->fdinfo, text);
}

/* -ESTALE: the number is no longer an epoll set. */
static int read_set(const struct b4ns_switch *sw, const struct thread *thread,
		    struct epoll_set *set, char **text)
{
	struct fdinfo info;
	int r = read_set_fdinfo(thread, set, text);

	if (r == -ENOENT || r == -ESRCH)
		return -ESTALE;
	if (r < 0)
		return r;
	if (!fdinfo_parse(*text, &info) || info.mount != sw->epoll_info.mount)
		return -ESTALE;
	return 0;
}

static int move_in_set(const struct b4ns_switch *sw, const struct switch_op *op,
		       struct epoll_set *set)
{
	cleanup_free char *text = NULL;
	struct epoll_line line;

	set->size = 0;
	set->switches_since_read = 0;

	int r = read_set(sw, op->thread, set, &text);
	if (r < 0)
		return r;

	for (const char *cursor = text; epoll_line_next(&cursor, &line);) {
		set->size++;
		if (line.inode != op->old_info.inode)
			continue;
		r = move_registration(sw, op, set->number, &line);
		if (r < 0)
			return r;
	}
	return 0;
}

/* What to do about a listed number that is no longer an epoll set. */
enum if_stale {
	STALE_FAIL,
	STALE_SKIP,
};

static int move_in_sets(const struct b4ns_switch *sw, struct switch_op *op, enum if_stale if_stale)
{
	const struct process *process = op->thread->process;

	for (size_t i = 0; i < process->epoll_count; i++) {
		struct epoll_set *set = &process->epolls[i];
		int r = 0;

		if (!surely_absent(sw, op, set))
			r = move_in_set(sw, op, set);
		if (i >= OPEN_SETS_MAX)
			close_fd(&set->fdinfo);
		if (r == -ESTALE && if_stale == STALE_SKIP)
			continue;
		if (r < 0)
			return r;
	}
	return 0;
}

int epolls_move(struct b4ns_switch *sw, struct switch_op *op)
{
	int r = epoll_list_update(sw, op->thread);

	if (r < 0)
		return r;
	r = move_in_sets(sw, op, STALE_FAIL);
	if (r != -ESTALE)
		return r;

	op->thread->process->epolls_complete = false;
	r = epoll_list_update(sw, op->thread);
	if (r < 0)
		return r;
	/* The list is new, so a set that is missing now has just been closed by another thread. */
	return move_in_sets(sw, op, STALE_SKIP);
}
