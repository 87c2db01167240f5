/* SPDX-License-Identifier: MIT */
/* The cache of threads and processes, and access to their descriptors. See tasks.h. */
#include "tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define CALLS_BETWEEN_CHECKS 16
#define FIRST_SWEEP 16
#define THREADS_MAX 1024
/* A full cache keeps the threads of this many of the latest look-ups. */
#define RECENT_USES (THREADS_MAX * 3 / 4)

static bool has_exited(int pidfd)
{
	struct pollfd event = { .fd = pidfd, .events = POLLIN };

	return poll(&event, 1, 0) > 0;
}

static bool is_alive(const struct thread *thread)
{
	if (thread->pidfd >= 0)
		return !has_exited(thread->pidfd);
	if (thread->process && has_exited(thread->process->pidfd))
		return false;
	/* Signal 0 sends nothing, and only checks that the process still has such a thread. */
	return syscall(SYS_tgkill, thread->pid, thread->tid, 0) == 0 || errno == EPERM;
}

void process_truncate_epolls(struct process *process, size_t count)
{
	while (process->epoll_count > count)
		close_fd(&process->epolls[--process->epoll_count].fdinfo);
}

static void close_fdinfo(struct cached_fdinfo *slot)
{
	if (slot->tid)
		close(slot->fd);
	slot->tid = 0;
}

static void close_handles(struct threads *threads, struct thread *thread)
{
	struct process *process = take_pointer(thread->process);

	if (!process)
		return;
	close_fd(&thread->pidfd);
	close_fd(&thread->netns_link);
	for (size_t i = 0; i < ARRAY_SIZE(threads->fdinfos); i++)
		if (threads->fdinfos[i].tid == thread->tid)
			close_fdinfo(&threads->fdinfos[i]);
	if (--process->references == 0) {
		process_truncate_epolls(process, 0);
		free(process->epolls);
		close_fd(&process->pidfd);
		close_fd(&process->memory);
		free(process);
	}
}

static void drop(struct threads *threads, struct thread **link)
{
	struct thread *thread = *link;

	*link = thread->next;
	threads->count--;
	close_handles(threads, thread);
	free(thread);
}

/*
 * Whether we have used half of RLIMIT_NOFILE. The kernel gives out the lowest free number, so the
 * numbers from half the limit on are in use only if all below them were. Short-lived descriptors
 * leave holes, but fewer than the 16 that one poll tests here: POLLNVAL means a free number.
 */
static bool descriptors_run_short(void)
{
	struct pollfd numbers[16];
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		numbers[i] = (struct pollfd){ .fd = (int)(limit.rlim_cur / 2 + i) };
	poll(numbers, ARRAY_SIZE(numbers), 0);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i].revents != POLLNVAL)
			return true;
	return false;
}

static void close_handles_if_short(struct threads *threads, const struct thread *keep)
{
	threads->calls = 0;
	if (!descriptors_run_short())
		return;
	for (size_t i = 0; i < ARRAY_SIZE(threads->fdinfos); i++)
		close_fdinfo(&threads->fdinfos[i]);
	for (size_t i = 0; i < ARRAY_SIZE(threads->buckets); i++)
		for (struct thread *thread = threads->buckets[i]; thread; thread = thread->next)
			if (thread != keep)
				close_handles(threads, thread);
}

void threads_make_room(struct threads *threads, const struct thread *keep)
{
	if (++threads->calls >= CALLS_BETWEEN_CHECKS)
		close_handles_if_short(threads, keep);
}

void threads_clear(struct threads *threads)
{
	for (size_t i = 0; i < ARRAY_SIZE(threads->buckets); i++)
		while (threads->buckets[i])
			drop(threads, &threads->buckets[i]);
}

void threads_sweep(struct threads *threads)
{
	bool full = threads->count >= THREADS_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(threads->buckets); i++) {
		for (struct thread **link = &threads->buckets[i]; *link;) {
			bool idle = threads->clock - (*link)->last_used > RECENT_USES;

			if (!is_alive(*link) || (full && idle))
				drop(threads, link);
			else
				link = &(*link)->next;
		}
	}
	threads->sweep_at = MIN(threads->count * 2, THREADS_MAX);
}

/* Returns the pid of a thread's process, from its open status file. */
static pid_t read_tgid(int status)
{
	char text[512];
	int r = proc_read(status, text, sizeof(text));
	if (r < 0)
		return r;

	uint64_t tgid;
	if (!proc_number(text, "\nTgid:", 10, &tgid))
		return -ESRCH;
	return (pid_t)tgid;
}

/* The entry of a live process that another cached thread belongs to, or NULL. */
static struct process *find_process(const struct threads *threads, pid_t pid)
{
	for (size_t i = 0; i < ARRAY_SIZE(threads->buckets); i++)
		for (const struct thread *other = threads->buckets[i]; other; other = other->next)
			if (other->process && other->pid == pid &&
			    !has_exited(other->process->pidfd))
				return other->process;
	return NULL;
}

static int get_process(const struct threads *threads, pid_t tid, struct process **process)
{
	cleanup_close int status = proc_open(tid, O_RDONLY, "status");
	if (status < 0)
		return status == -ENOENT ? -ESRCH : status;

	pid_t pid = read_tgid(status);
	if (pid < 0)
		return pid;

	*process = find_process(threads, pid);
	if (*process)
		return 0;

	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
	if (pidfd < 0)
		return pidfd;
	*process = malloc(sizeof(**process));
	if (!*process)
		return -ENOMEM;
	**process = (struct process){ .pid = pid, .pidfd = take_fd(&pidfd), .memory = -1 };
	return 0;
}

/* The link that points at the thread's entry, or at the NULL that ends its chain. */
static struct thread **link_to(struct threads *threads, pid_t tid)
{
	struct thread **link = &threads->buckets[(size_t)tid % ARRAY_SIZE(threads->buckets)];

	while (*link && (*link)->tid != tid)
		link = &(*link)->next;
	return link;
}

static int open_handles(struct threads *threads, struct thread *thread)
{
	/* EINVAL: the kernel lacks PIDFD_THREAD, and the pidfd of the process has to do. */
	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, thread->tid, PIDFD_THREAD));
	if (pidfd < 0 && pidfd != -EINVAL)
		return pidfd;

	struct process *process = NULL;
	int r = get_process(threads, thread->tid, &process);
	if (r < 0)
		return r;
	process->references++;
	thread->process = process;
	thread->pid = process->pid;
	thread->pidfd = take_fd(&pidfd);
	close_handles_if_short(threads, thread);
	return 0;
}

static int add(struct threads *threads, pid_t tid, struct thread **added)
{
	if (threads->count >= FIRST_SWEEP && threads->count >= threads->sweep_at)
		threads_sweep(threads);

	cleanup_free struct thread *thread = malloc(sizeof(*thread));
	if (!thread)
		return -ENOMEM;
	*thread = (struct thread){ .tid = tid, .pidfd = -1, .netns_link = -1 };

	int r = open_handles(threads, thread);
	if (r < 0)
		return r;
	*added = take_pointer(thread);
	*link_to(threads, tid) = *added;
	threads->count++;
	return 0;
}

struct thread *threads_peek(struct threads *threads, pid_t tid)
{
	struct thread *thread = *link_to(threads, tid);

	if (thread)
		thread->last_used = ++threads->clock;
	return thread;
}

int threads_get(struct threads *threads, pid_t tid, struct thread **thread)
{
	struct thread **link = link_to(threads, tid);
	int r = 0;

	*thread = *link;
	if (*thread && !is_alive(*thread)) {
		drop(threads, link);
		*thread = NULL;
	}

	if (!*thread)
		r = add(threads, tid, thread);
	else if (!(*thread)->process)
		r = open_handles(threads, *thread);
	if (r < 0)
		return r;
	(*thread)->last_used = ++threads->clock;
	return 0;
}

/* The fdinfo of a closed descriptor fails with ENOENT, which to our callers means another thing. */
static int enoent_to_ebadf(int r)
{
	return r == -ENOENT ? -EBADF : r;
}

static int check_file_by_inode(const struct thread *thread, int number, int fd)
{
	struct fdinfo ours, theirs;
	int r = fdinfo_of_own(fd, &ours);

	if (r < 0)
		return r;

	cleanup_close int file = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", number);
	if (file < 0)
		return enoent_to_ebadf(file);
	r = fdinfo_read(file, &theirs);
	if (r < 0)
		return enoent_to_ebadf(r);
	return fdinfo_same_file(&ours, &theirs) ? 0 : -EBADF;
}

int thread_check_file(const struct thread *thread, int number, int fd)
{
	int order = or_errno(syscall(SYS_kcmp, gettid(), thread->tid, KCMP_FILE, fd, number));

	/* A kernel can be built without kcmp, and a sandbox around us can forbid it. */
	if (order < 0 && order != -EBADF)
		return check_file_by_inode(thread, number, fd);
	return order == 0 ? 0 : -EBADF;
}

int thread_find_registration(const struct thread *thread, int set, uint32_t number)
{
	const struct kcmp_epoll_slot slot = { .efd = set, .tfd = number };

	return or_errno(syscall(SYS_kcmp, thread->tid, thread->tid, KCMP_EPOLL_TFD, set, &slot));
}

pid_t thread_table(const struct thread *thread)
{
	if (thread->tid == thread->pid)
		return thread->pid;

	/* If kcmp fails, assume that the table is shared. */
	bool differs = syscall(SYS_kcmp, thread->pid, thread->tid, KCMP_FILES, 0, 0) > 0;
	return differs ? thread->tid : thread->pid;
}

/* Reading a link that is kept open takes a quarter of the time of a stat of its path. */
bool thread_is_in_netns(struct thread *thread, ino_t netns)
{
	char target[32] = "";

	if (thread->netns_link < 0)
		thread->netns_link = proc_open(thread->tid, O_PATH | O_NOFOLLOW, "ns/net");
	return readlinkat(thread->netns_link, "", target, sizeof(target) - 1) > 0 &&
	       strtoull(target + strlen("net:["), NULL, 10) == netns;
}

int thread_take(const struct thread *thread, int number)
{
	if (thread->pidfd >= 0)
		return or_errno(syscall(SYS_pidfd_getfd, thread->pidfd, number, 0));

	cleanup_close int fd =
		or_errno(syscall(SYS_pidfd_getfd, thread->process->pidfd, number, 0));
	if (fd < 0)
		return fd;

	/* That came from the leader's table, and unshare(CLONE_FILES) gives a thread another. */
	if (thread->tid != thread->pid) {
		int r = thread_check_file(thread, number, fd);

		if (r < 0)
			return r;
	}
	return take_fd(&fd);
}

int thread_fdinfo(struct threads *threads, const struct thread *thread, int number,
		  struct fdinfo *info)
{
	size_t hash = (size_t)thread->tid * 37 + (size_t)number;
	struct cached_fdinfo *slot = &threads->fdinfos[hash % ARRAY_SIZE(threads->fdinfos)];

	if (slot->tid == thread->tid && slot->number == number && fdinfo_read(slot->fd, info) == 0)
		return 0;
	close_fdinfo(slot);

	int fd = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", number);
	if (fd < 0)
		return enoent_to_ebadf(fd);
	*slot = (struct cached_fdinfo){ .tid = thread->tid, .number = number, .fd = fd };
	return enoent_to_ebadf(fdinfo_read(fd, info));
}

int thread_table_size(const struct thread *thread, struct table_size *size)
{
	struct stat directory;

	if (stat(proc_path(thread->tid, "fd").text, &directory) < 0)
		return -errno;
	size->open = directory.st_size;
	return proc_status_number(thread->tid, "\nFDSize:", 10, &size->room);
}

struct scan {
	const struct thread *thread;
	descriptor_filter *skip;
	descriptor_visitor *visit;
	void *data;
};

static int visit_number(const struct scan *scan, int number)
{
	if (scan->skip && scan->skip(scan->data, number))
		return 0;

	cleanup_close int file = proc_open(scan->thread->tid, O_RDONLY, "fdinfo/%d", number);
	struct fdinfo info;
	int r = file < 0 ? file : fdinfo_read(file, &info);

	if (r == -ENOENT)
		return 0; /* the number is free */
	if (r < 0)
		return r;
	return scan->visit(scan->data, number, &info);
}

static int visit_entries(const struct scan *scan, DIR *directory)
{
	for (;;) {
		errno = 0;

		const struct dirent *entry = readdir(directory);
		if (!entry)
			return -errno;
		if (entry->d_name[0] == '.')
			continue;

		int r = visit_number(scan, (int)strtol(entry->d_name, NULL, 10));
		if (r != 0)
			return r;
	}
}

/* This lists fdinfo/, which needs only ptrace access. fd/ is unreadable to us for another uid. */
static int scan_directory(const struct scan *scan)
{
	cleanup_close int fd = proc_open(scan->thread->tid, O_RDONLY | O_DIRECTORY, "fdinfo");
	if (fd < 0)
		return fd;

	DIR *directory = fdopendir(fd);
	if (!directory)
		return -errno;
	take_fd(&fd); /* closedir closes it */

	int r = visit_entries(scan, directory);
	closedir(directory);
	return r;
}

int thread_scan(const struct thread *thread, descriptor_filter *skip, descriptor_visitor *visit,
		void *data)
{
	const struct scan scan = { .thread = thread, .skip = skip, .visit = visit, .data = data };
	struct table_size size = { 0 };

	/* Asking skip about a number is several times cheaper than listing an entry. */
	if (!skip || thread_table_size(thread, &size) < 0 || size.open < size.room / 4)
		return scan_directory(&scan);

	for (int number = 0; number < (int)size.room; number++) {
		int r = visit_number(&scan, number);

		if (r != 0)
			return r;
	}
	return 0;
}
