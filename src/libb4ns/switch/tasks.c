/* SPDX-License-Identifier: MIT */
#include "tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define CALLS_BETWEEN_LOOKS 16
#define FIRST_SWEEP 16
#define THREADS_MAX 1024

static bool has_exited(int pidfd)
{
	return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, 0) > 0;
}

static bool is_alive(const struct thread *thread)
{
	if (thread->pidfd >= 0)
		return !has_exited(thread->pidfd);
	if (thread->process && has_exited(thread->process->pidfd))
		return false;
	/* The null signal only asks whether the id is still a member of that process. */
	return syscall(SYS_tgkill, thread->pid, thread->tid, 0) == 0 || errno == EPERM;
}

void process_keep_epolls(struct process *process, size_t count)
{
	while (process->epoll_count > count)
		close_fd(&process->epolls[--process->epoll_count].fdinfo);
}

static void close_fdinfo(struct open_fdinfo *slot)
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
	for (size_t i = 0; i < ARRAY_SIZE(threads->fdinfos); i++)
		if (threads->fdinfos[i].tid == thread->tid)
			close_fdinfo(&threads->fdinfos[i]);
	if (--process->references == 0) {
		process_keep_epolls(process, 0);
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
 * The kernel gives out the lowest free number, so those from half the limit on are in use only
 * once all before them were. Our short-lived descriptors leave holes, but fewer than we look at.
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
	if (++threads->calls >= CALLS_BETWEEN_LOOKS)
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
			if (!is_alive(*link) ||
			    (full && threads->clock - (*link)->used > THREADS_MAX * 3 / 4))
				drop(threads, link);
			else
				link = &(*link)->next;
		}
	}
	threads->sweep_at = threads->count * 2 < THREADS_MAX ? threads->count * 2 : THREADS_MAX;
}

static int get_process(struct threads *threads, pid_t tid, struct process **process)
{
	cleanup_close int status = proc_open(tid, O_RDONLY, "status");
	char text[512];
	uint64_t pid;

	if (status < 0)
		return status == -ENOENT ? -ESRCH : status;

	int r = proc_read(status, text, sizeof(text));
	if (r < 0 || !proc_number(text, "\nTgid:", 10, &pid))
		return r < 0 ? r : -ESRCH;
	for (size_t i = 0; i < ARRAY_SIZE(threads->buckets); i++) {
		for (const struct thread *other = threads->buckets[i]; other; other = other->next) {
			*process = other->process;
			if (*process && other->pid == (pid_t)pid && !has_exited((*process)->pidfd))
				return 0;
		}
	}

	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, (pid_t)pid, 0));
	if (pidfd < 0)
		return pidfd;
	*process = malloc(sizeof(**process));
	if (!*process)
		return -ENOMEM;
	**process = (struct process){ .pid = (pid_t)pid, .pidfd = take_fd(&pidfd), .memory = -1 };
	return 0;
}

static struct thread **link_to(struct threads *threads, pid_t tid)
{
	struct thread **link = &threads->buckets[(size_t)tid % ARRAY_SIZE(threads->buckets)];

	while (*link && (*link)->tid != tid)
		link = &(*link)->next;
	return link;
}

static int open_handles(struct threads *threads, struct thread *thread)
{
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
	*thread = (struct thread){ .tid = tid, .pidfd = -1 };

	int r = open_handles(threads, thread);
	if (r < 0)
		return r;
	*added = *link_to(threads, tid) = take_pointer(thread);
	threads->count++;
	return 0;
}

struct thread *threads_peek(struct threads *threads, pid_t tid)
{
	struct thread *thread = *link_to(threads, tid);

	if (thread)
		thread->used = ++threads->clock;
	return thread;
}

int threads_get(struct threads *threads, pid_t tid, struct thread **thread)
{
	struct thread **link = link_to(threads, tid);
	int r = 0;

	if (*link && !is_alive(*link)) {
		drop(threads, link);
		link = link_to(threads, tid);
	}
	*thread = *link;
	if (!*thread)
		r = add(threads, tid, thread);
	else if (!(*thread)->process)
		r = open_handles(threads, *thread);
	if (r == 0)
		(*thread)->used = ++threads->clock;
	return r;
}

static int check_inode(const struct thread *thread, int number, int fd)
{
	struct fdinfo ours, theirs;
	int r = fdinfo_of_own(fd, &ours);

	if (r < 0)
		return r;

	cleanup_close int file = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", number);
	r = file < 0 ? file : fdinfo_read(file, &theirs);
	if (r < 0)
		return r == -ENOENT ? -EBADF : r;
	return ours.mount == theirs.mount && ours.inode == theirs.inode ? 0 : -EBADF;
}

int thread_check_file(const struct thread *thread, int number, int fd)
{
	int order = or_errno(syscall(SYS_kcmp, gettid(), thread->tid, KCMP_FILE, fd, number));

	/* A kernel can be built without kcmp, and a sandbox around us can forbid it. */
	if (order < 0 && order != -EBADF)
		return check_inode(thread, number, fd);
	return order == 0 ? 0 : -EBADF;
}

pid_t thread_table(const struct thread *thread)
{
	if (thread->tid == thread->pid)
		return thread->pid;
	return syscall(SYS_kcmp, thread->pid, thread->tid, KCMP_FILES, 0, 0) > 0 ? thread->tid
										 : thread->pid;
}

int thread_take(const struct thread *thread, int number)
{
	int pidfd = thread->pidfd >= 0 ? thread->pidfd : thread->process->pidfd;
	cleanup_close int fd = or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0));

	/* A process's pidfd leads to the table of its first thread, which others may have left. */
	if (fd >= 0 && thread->pidfd < 0 && thread->tid != thread->pid) {
		int r = thread_check_file(thread, number, fd);

		if (r < 0)
			return r;
	}
	return take_fd(&fd);
}

int thread_fdinfo(struct threads *threads, const struct thread *thread, int number,
		  struct fdinfo *info)
{
	struct open_fdinfo *slot = &threads->fdinfos[((size_t)thread->tid * 37 + (size_t)number) %
						     ARRAY_SIZE(threads->fdinfos)];

	if (slot->tid == thread->tid && slot->number == number && fdinfo_read(slot->fd, info) == 0)
		return 0;
	close_fdinfo(slot);

	int r = proc_open(thread->tid, O_RDONLY, "fdinfo/%d", number);
	if (r >= 0) {
		*slot = (struct open_fdinfo){ thread->tid, number, r };
		r = fdinfo_read(slot->fd, info);
	}
	return r == -ENOENT ? -EBADF : r;
}

/* Through fdinfo, which needs only ptrace access; fd/ is closed to us for another uid. */
int thread_scan(const struct thread *thread, descriptor_filter *skip, descriptor_visitor *visit,
		void *data)
{
	cleanup_close int fd = proc_open(thread->tid, O_RDONLY | O_DIRECTORY, "fdinfo");
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	int r = 0;

	if (!directory)
		return fd < 0 ? fd : -errno;
	take_fd(&fd);
	while (r == 0) {
		errno = 0;

		const struct dirent *entry = readdir(directory);
		if (!entry) {
			r = -errno;
			break;
		}
		int number = (int)strtol(entry->d_name, NULL, 10);
		if (entry->d_name[0] == '.' || (skip && skip(data, number)))
			continue;

		cleanup_close int file =
			or_errno(openat(dirfd(directory), entry->d_name, O_RDONLY | O_CLOEXEC));
		struct fdinfo info;
		r = file < 0 ? file : fdinfo_read(file, &info);
		if (r == 0)
			r = visit(data, number, &info);
		else if (r == -ENOENT)
			r = 0; /* closed meanwhile */
	}
	closedir(directory);
	return r;
}
