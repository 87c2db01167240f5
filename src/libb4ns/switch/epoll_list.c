/* SPDX-License-Identifier: MIT */
/* Finding a process's epoll sets, and making new ones. See epoll_list.h. */
#include "epoll_list.h"

#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "notify.h"
#include "switch.h"

#define SMALL_TABLE 256 /* in descriptors: it is always scanned */
#define SCANS_BEFORE_TRUST 2

static bool is_known(const struct known_sets *known, int number)
{
	for (size_t i = 0; i < known->count; i++)
		if (known->numbers[i] == number)
			return true;
	return false;
}

static void add_known(struct known_sets *known, int number)
{
	if (known->unreliable || is_known(known, number))
		return;

	int *grown = reallocarray(known->numbers, known->count + 1, sizeof(*grown));
	if (!grown) {
		known->unreliable = true;
		return;
	}
	known->numbers = grown;
	known->numbers[known->count++] = number;
}

/* The index of the number's entry, or the length of the list if it has none. */
static size_t find_entry(const struct process *process, int number)
{
	size_t i = 0;

	while (i < process->epoll_count && process->epolls[i].number != number)
		i++;
	return i;
}

static int append_entry(struct process *process, int number)
{
	struct epoll_set *grown =
		reallocarray(process->epolls, process->epoll_count + 1, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	process->epolls = grown;
	grown[process->epoll_count++] = (struct epoll_set){ .number = number, .fdinfo = -1 };
	return 0;
}

/* ---- Searching a descriptor table ---- */

struct search {
	const struct b4ns_switch *sw;
	const struct thread *thread;
	size_t found; /* the list's entries from this index on are left over from the last search */
	int error;
};

/* A number that was a set at the last search keeps its entry, and so its size and open fdinfo. */
static int list_set(struct search *search, int number)
{
	struct process *process = search->thread->process;
	size_t i = find_entry(process, number);

	if (i == process->epoll_count && append_entry(process, number) < 0)
		return -ENOMEM;

	const struct epoll_set set = process->epolls[i];
	process->epolls[i] = process->epolls[search->found];
	process->epolls[search->found++] = set;
	return 0;
}

/* Lists the descriptor if it is a set, without reading its fdinfo. False if kcmp cannot tell. */
static bool classify_by_kcmp(void *data, int number)
{
	struct search *search = data;
	int r = thread_find_registration(search->thread, number, UINT32_MAX);

	if (r == -ENOENT && list_set(search, number) < 0)
		search->error = -ENOMEM;
	return r == -ENOENT || r == -EINVAL || r == -EBADF;
}

/* The same for a likely set, all of which kcmp would walk. We cannot read another user's links. */
static bool classify_likely_set(struct search *search, int number)
{
	static const char epoll[] = "anon_inode:[eventpoll]";
	char name[sizeof("fd/2147483647")], target[sizeof(epoll)];

	snprintf(name, sizeof(name), "fd/%d", number);

	ssize_t length =
		readlink(proc_path(search->thread->tid, name).text, target, sizeof(target));
	if (length < 0)
		return classify_by_kcmp(search, number);
	if ((size_t)length == strlen(epoll) && !memcmp(target, epoll, length) &&
	    list_set(search, number) < 0)
		search->error = -ENOMEM;
	return true;
}

static int classify_by_fdinfo(void *data, int number, const struct fdinfo *info)
{
	struct search *search = data;

	/* Take no copy of any other file: closing it could flush the file, which can block. */
	if (info->mount != search->sw->epoll_info.mount)
		return 0;

	cleanup_close int file = thread_take(search->thread, number);
	if (file < 0)
		return file == -EBADF ? 0 : file;

	/*
	 * All anonymous inodes share that mount. Removing a file that was never added fails with
	 * ENOENT on an epoll set, and with EINVAL on anything else.
	 */
	if (epoll_ctl(file, EPOLL_CTL_DEL, search->sw->liveness_epoll, NULL) < 0 && errno != ENOENT)
		return 0;
	return list_set(search, number);
}

static int scan_table(struct search *search)
{
	search->found = 0;
	return thread_scan(search->thread, classify_by_kcmp, classify_by_fdinfo, search);
}

static int scan_large_table(struct search *search, struct known_sets *known)
{
	struct process *process = search->thread->process;
	int r = scan_table(search);

	if (r < 0)
		return r;
	known->large_scans++;
	process->large_scans++;
	for (size_t i = 0; i < search->found; i++)
		known->unreliable |= !is_known(known, process->epolls[i].number);
	return 0;
}

static int try_known_numbers(struct search *search, const struct known_sets *known)
{
	for (size_t i = 0; i < known->count; i++)
		if (!classify_likely_set(search, known->numbers[i]))
			return scan_table(search);
	return 0;
}

static int try_listed_numbers(struct search *search)
{
	const struct process *process = search->thread->process;

	for (size_t i = 0; i < process->epoll_count; i++)
		if (!classify_likely_set(search, process->epolls[i].number))
			return scan_table(search);
	return 0;
}

static int search_large_table(struct search *search, struct known_sets *known)
{
	const struct process *process = search->thread->process;
	bool is_first_search = !process->epolls_table;

	if (known->unreliable)
		return scan_table(search);
	if (!is_first_search && process->large_scans >= SCANS_BEFORE_TRUST)
		return try_listed_numbers(search);
	if (is_first_search && !process->has_closed_set &&
	    known->large_scans >= SCANS_BEFORE_TRUST) {
		int r = try_known_numbers(search, known);

		/* An entry that is left over is a set that it made itself, and has closed. */
		if (r < 0 || search->found == process->epoll_count)
			return r;
	}
	return scan_large_table(search, known);
}

static int search_table(struct search *search, struct known_sets *known)
{
	struct process *process = search->thread->process;
	struct table_size size = { 0 };
	int r = thread_table_size(search->thread, &size);

	if (r < 0)
		return r;

	size_t descriptors = size.open ?: size.room;
	if (descriptors <= SMALL_TABLE)
		return scan_table(search);

	r = search_large_table(search, known);
	/* Its sets may be as large, and reading one to find out costs more than a scan. */
	for (size_t i = 0; !process->epolls_table && i < search->found; i++)
		process->epolls[i].size = descriptors;
	return r;
}

static void forget_list(struct process *process)
{
	process_truncate_epolls(process, 0);
	process->epolls_table = 0;
	process->epolls_complete = false;
}

int epoll_list_update(struct b4ns_switch *sw, const struct thread *thread)
{
	struct process *process = thread->process;
	struct search search = { .sw = sw, .thread = thread };
	pid_t table = thread_table(thread);

	/* After unshare(CLONE_FILES), the same numbers name other files. */
	if (process->epolls_table && process->epolls_table != table)
		forget_list(process);
	if (process->epolls_complete)
		return 0;

	int r = search_table(&search, &sw->known_sets);
	if (r < 0 || search.error) {
		forget_list(process);
		return r < 0 ? r : search.error;
	}
	process_truncate_epolls(process, search.found);
	for (size_t i = 0; i < search.found; i++)
		add_known(&sw->known_sets, process->epolls[i].number);
	process->epolls_table = table;
	/* Unless epoll_create is trapped, there may be a new set by the next switch. */
	process->epolls_complete = sw->flags & B4NS_TRAP_CORE;
	return 0;
}

/* ---- epoll_create ---- */

/* The update will drop the number again if it is in another thread's own table. */
static void list_new_set(struct process *process, int number)
{
	process->epolls_complete = false;
	if (find_entry(process, number) < process->epoll_count)
		process->has_closed_set = true;
	else if (append_entry(process, number) < 0)
		forget_list(process);
}

static int reply_with_set(struct b4ns_switch *sw, int notify, const struct seccomp_notif *request,
			  int epoll_flags)
{
	cleanup_close int set = epoll_create1(epoll_flags | EPOLL_CLOEXEC);
	if (set < 0)
		return -errno;

	struct thread *thread;
	int r = threads_get(&sw->threads, (pid_t)request->pid, &thread);
	if (r < 0)
		return r;

	int number = notify_reply_fd(notify, request->id, set, epoll_flags & EPOLL_CLOEXEC);
	if (number < 0)
		return number;
	add_known(&sw->known_sets, number);
	list_new_set(thread->process, number);
	return 0;
}

/*
 * We make the set ourselves. If the call were continued, we could not tell when the kernel had
 * finished it, and a scan before then would miss the set and still count as complete.
 */
int b4ns_switch_epoll_create(struct b4ns_switch *sw, int notify_fd,
			     const struct seccomp_notif *request, int epoll_flags)
{
	int r = reply_with_set(sw, notify_fd, request, epoll_flags);

	return r < 0 ? notify_reply(notify_fd, request->id, r) : 0;
}
