/* SPDX-License-Identifier: MIT */
#include "tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "cleanup.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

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
	/* The null signal only asks whether the id is still a member of that process. */
	return !has_exited(thread->process->pidfd) &&
	       (syscall(SYS_tgkill, thread->process->pid, thread->tid, 0) == 0 || errno == EPERM);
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

static void drop(struct threads *threads, struct thread **link)
{
	struct thread *thread = *link;
	struct process *process = thread->process;

	*link = thread->next;
	threads->count--;
	close_fd(&thread->pidfd);
	for (size_t i = 0; i < ARRAY_SIZE(threads->fdinfos); i++)
		if (threads->fdinfos[i].tid == thread->tid)
			close_fdinfo(&threads->fdinfos[i]);
	free(thread);
	if (--process->references == 0) {
		process_keep_epolls(process, 0);
		free(process->epolls);
		close_fd(&process->pidfd);
		close_fd(&process->memory);
		free(process);
	}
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
			if ((*process)->pid == (pid_t)pid && !has_exited((*process)->pidfd))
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

static int add(struct threads *threads, pid_t tid, struct thread **added)
{
	if (threads->count >= FIRST_SWEEP && threads->count >= threads->sweep_at)
		threads_sweep(threads);

	cleanup_close int pidfd = or_errno(syscall(SYS_pidfd_open, tid, PIDFD_THREAD));
	if (pidfd < 0 && pidfd != -EINVAL)
		return pidfd;

	cleanup_free struct thread *thread = malloc(sizeof(*thread));
	struct process *process = NULL;
	int r = thread ? get_process(threads, tid, &process) : -ENOMEM;
	if (r < 0)
		return r;
	process->references++;
	*thread = (struct thread){ .process = process, .tid = tid, .pidfd = take_fd(&pidfd) };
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
	if (r == 0)
		(*thread)->used = ++threads->clock;
	return r;
}

int thread_take(const struct thread *thread, int number)
{
	int pidfd = thread->pidfd >= 0 ? thread->pidfd : thread->process->pidfd;

	return or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0));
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
