/* SPDX-License-Identifier: MIT */
/*
 * Moving a socket's epoll registrations to its replacement.
 *
 * Nothing leads from a socket to the sets that watch it, so we keep a list of
 * each process's sets, and look in those. The list comes from a scan of its
 * descriptors, repeated after an epoll_create or when a set has been closed.
 */
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "notify.h"
#include "renumber.h"
#include "switch.h"

/*
 * For each registration, reading a set takes about 1 µs and kcmp 20 ns. A trial
 * ADD takes 15 µs in all. Only reading finds a registration under another number.
 */
#define READ_UP_TO 4
#define KCMP_UP_TO 512
#define RECOUNT_AFTER 1024
#define OPEN_SETS_MAX 16 /* of a process; the fdinfo of the others is opened for each reading */

struct search {
	struct b4ns_switch *sw;
	const struct thread *thread;
	size_t found; /* the sets before this index; the rest are from the last search */
	int error;
};

/* A number that was a set before keeps its entry, and so what we know of its size. */
static int note_set(struct search *search, int number)
{
	struct process *process = search->thread->process;
	size_t i = search->found;

	while (i < process->epoll_count && process->epolls[i].number != number)
		i++;
	if (i == process->epoll_count) {
		struct epoll_set *grown = reallocarray(process->epolls, i + 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		process->epolls = grown;
		grown[process->epoll_count++] =
			(struct epoll_set){ .number = number, .fdinfo = -1 };
	}

	const struct epoll_set set = process->epolls[i];
	process->epolls[i] = process->epolls[search->found];
	process->epolls[search->found++] = set;
	return 0;
}

/* -ENOENT: the set has nothing under that number. -EINVAL: it is no set. */
static int kcmp_find(const struct thread *thread, int set, uint32_t number)
{
	const struct kcmp_epoll_slot slot = { .efd = set, .tfd = number };

	return or_errno(syscall(SYS_kcmp, thread->tid, thread->tid, KCMP_EPOLL_TFD, set, &slot));
}

/* Where the kernel has kcmp, it tells a set from any other file without an fdinfo. */
static bool settled_by_kcmp(void *data, int number)
{
	struct search *search = data;
	int r = kcmp_find(search->thread, number, UINT32_MAX);

	if (r == -ENOENT && note_set(search, number) < 0)
		search->error = -ENOMEM;
	return r == -ENOENT || r == -EINVAL;
}

static int note_if_set(void *data, int number, const struct fdinfo *info)
{
	struct search *search = data;

	/* Other files are left alone: closing a copy of one can flush it, and that can wait. */
	if (info->mount != search->sw->epoll_info.mount)
		return 0;

	cleanup_close int file = thread_take(search->thread, number);
	if (file < 0)
		return file == -EBADF ? 0 : file;
	if (epoll_ctl(file, EPOLL_CTL_DEL, search->sw->witness, NULL) < 0 && errno != ENOENT)
		return 0;
	return note_set(search, number);
}

static int find_sets(struct b4ns_switch *sw, const struct thread *thread)
{
	struct search search = { sw, thread };
	int r = thread_scan(thread, settled_by_kcmp, note_if_set, &search);

	r = r < 0 ? r : search.error;
	process_keep_epolls(thread->process, search.found);
	thread->process->epolls_known = r == 0 && (sw->flags & B4NS_TRAP_CORE);
	return r;
}

/*
 * Whether the set surely lacks the old socket, in constant time. The only
 * question that epoll answers without loss is an ADD. But an unconnected
 * socket is always ready (EPOLLHUP), and would hand the program an event with
 * our data word; a listening one is not. The program no longer has this
 * socket, so it can listen for a moment, unless it is one of the host's.
 */
static bool absent_by_trial(const struct b4ns_switch *sw, const struct switch_op *swap, int number)
{
	const struct epoll_event none = { 0 };
	bool alone = sw->flags & B4NS_SINGLE_THREADED;
	uint64_t netns = sock_netns(swap->old);
	cleanup_close int set = thread_take(swap->thread, number);
	struct address local;

	if (set < 0 || !netns || netns == sw->own_netns || sock_local(swap->old, &local) < 0 ||
	    local.port != 0 || listen(swap->old, 0) < 0)
		return false;

	bool absent = epoll_ctl_as(swap->number, alone, set, EPOLL_CTL_ADD, swap->old, none) == 0;
	if (absent)
		epoll_ctl_as(swap->number, alone, set, EPOLL_CTL_DEL, swap->old, none);
	shutdown(swap->old, SHUT_RD);
	return absent;
}

static bool surely_absent(const struct b4ns_switch *sw, const struct switch_op *swap,
			  struct epoll_set *set)
{
	if (set->size <= READ_UP_TO || ++set->unread_for > RECOUNT_AFTER + set->size)
		return false;

	int r = set->size <= KCMP_UP_TO ? kcmp_find(swap->thread, set->number, swap->number)
					: -ENOSYS;
	return r == -ENOSYS || r == -EPERM ? absent_by_trial(sw, swap, set->number) : r == -ENOENT;
}

static int move_one(const struct b4ns_switch *sw, const struct switch_op *swap, int number,
		    const struct epoll_line *line)
{
	const struct epoll_event event = { (uint32_t)line->events, { .u64 = line->data } };
	bool alone = sw->flags & B4NS_SINGLE_THREADED;
	struct stat old;

	if (fstat(swap->old, &old) < 0)
		return -errno;
	if (line->device != minor(old.st_dev))
		return 0; /* the same inode number on another file system */

	cleanup_close int set = thread_take(swap->thread, number);
	if (set < 0)
		return set;

	int r = epoll_ctl_as((int)line->number, alone, set, EPOLL_CTL_ADD, swap->new, event);
	if (r < 0 && r != -EEXIST)
		return r;
	/* Another process may keep the old socket alive, and it would be ready for ever. */
	epoll_ctl_as((int)line->number, alone, set, EPOLL_CTL_DEL, swap->old, event);
	return 0;
}

/* -ESTALE: the number is no longer an epoll set. */
static int read_set(const struct b4ns_switch *sw, const struct thread *thread,
		    struct epoll_set *set, char **text)
{
	struct fdinfo info;
	int r = set->fdinfo < 0 ? -ENOENT : proc_read_all(set->fdinfo, text);

	/* The open one fails once the thread that it was opened through has ended. */
	if (r < 0) {
		close_fd(&set->fdinfo);
		set->fdinfo =
			proc_open(thread->process->epolls_of, O_RDONLY, "fdinfo/%d", set->number);
		/* Without kcmp, that may be a first thread which has exited. */
		if (set->fdinfo < 0)
			set->fdinfo = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", set->number);
		r = set->fdinfo < 0 ? set->fdinfo : proc_read_all(set->fdinfo, text);
	}
	if (r < 0)
		return r == -ENOENT || r == -ESRCH ? -ESTALE : r;
	return fdinfo_parse(*text, &info) && info.mount == sw->epoll_info.mount ? 0 : -ESTALE;
}

static int move_in_set(const struct b4ns_switch *sw, const struct switch_op *swap,
		       struct epoll_set *set)
{
	cleanup_free char *text = NULL;
	struct epoll_line line;
	size_t count = 0;
	int r = read_set(sw, swap->thread, set, &text);

	for (const char *cursor = text; r == 0 && epoll_line_next(&cursor, &line); count++)
		if (line.inode == swap->old_info.inode)
			r = move_one(sw, swap, set->number, &line);
	set->size = count;
	set->unread_for = 0;
	return r;
}

/* With a list that was just made, a set that has gone was closed by another thread. */
static int move_in_sets(const struct b4ns_switch *sw, const struct switch_op *swap, bool thorough,
			bool fresh)
{
	const struct process *process = swap->thread->process;

	for (size_t i = 0; i < process->epoll_count; i++) {
		struct epoll_set *set = &process->epolls[i];
		int r = !thorough && surely_absent(sw, swap, set) ? 0 : move_in_set(sw, swap, set);

		if (i >= OPEN_SETS_MAX)
			close_fd(&set->fdinfo);
		if (r < 0 && !(fresh && r == -ESTALE))
			return r;
	}
	return 0;
}

int epolls_move(struct b4ns_switch *sw, const struct switch_op *swap, bool thorough)
{
	struct process *process = swap->thread->process;
	pid_t table = thread_table(swap->thread);

	/* After unshare(CLONE_FILES), the same numbers are other files. */
	if (process->epolls_of != table) {
		process_keep_epolls(process, 0);
		process->epolls_of = table;
		process->epolls_known = false;
	}

	int r = process->epolls_known ? move_in_sets(sw, swap, thorough, false) : -ESTALE;
	if (r != -ESTALE)
		return r;
	r = find_sets(sw, swap->thread);
	return r < 0 ? r : move_in_sets(sw, swap, thorough, true);
}

/*
 * We make the set, and do not let the call continue: we could not tell when
 * the kernel had finished, and a scan in between would miss the set for good.
 */
int b4ns_switch_epoll_create(struct b4ns_switch *sw, int notify_fd,
			     const struct seccomp_notif *request, int epoll_flags)
{
	struct thread *thread;
	cleanup_close int set = or_errno(epoll_create1(epoll_flags | EPOLL_CLOEXEC));
	int r = set < 0 ? set : threads_get(&sw->threads, (pid_t)request->pid, &thread);

	if (r >= 0) {
		thread->process->epolls_known = false;
		r = notify_reply_fd(notify_fd, request->id, set, epoll_flags & EPOLL_CLOEXEC);
	}
	return r >= 0 ? 0 : notify_reply(notify_fd, request->id, r);
}
