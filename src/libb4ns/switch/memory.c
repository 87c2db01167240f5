/* SPDX-License-Identifier: MIT */
/*
 * Reading and writing the caller's memory.
 *
 * process_vm_readv needs the same ptrace access as pidfd_getfd. The owner of a user namespace has
 * that over every process in it, of any uid, dumpable or not. But a kernel can be built without
 * the call, and a sandbox around us can forbid it. The fallback is /proc/TID/mem, whose file mode
 * counts too: for another uid or a non-dumpable process we get EACCES, and b4ns-memopen opens it
 * for us from inside the user namespace.
 */
#include <spawn.h>
#include <stdio.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "switch.h"

enum direction {
	FROM_CALLER,
	TO_CALLER,
};

static int spawn_memopen(const char *path, pid_t tid, int output, pid_t *child)
{
	char tid_text[16];
	char *const argv[] = { (char *)path, tid_text, NULL }, *const envp[] = { NULL };
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error)
		return -error;
	snprintf(tid_text, sizeof(tid_text), "%d", tid);
	error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	/* The container decides how often it runs, so it must not write to our host's log. */
	if (!error)
		error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null",
							 O_WRONLY, 0);
	if (!error)
		error = posix_spawn(child, path, &actions, NULL, argv, envp);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

static int ask_memopen(const struct b4ns_switch *sw, pid_t tid)
{
	int pair[2], memory = -1;
	char byte;
	size_t count = 1;
	pid_t child = -1;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	int r = spawn_memopen(sw->memopen ? sw->memopen : B4NS_HELPER_DIR "/b4ns-memopen", tid,
			      pair[1], &child);
	close(pair[1]);
	if (r == 0) {
		r = fdpass_receive(pair[0], &byte, 1, &memory, &count, 0);
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	}
	close(pair[0]);
	if (memory >= 0)
		return memory;
	return error_is_shortage(r) ? r : -EPERM;
}

/* Returns the process's /proc/TID/mem, which stays open in its cache entry. */
static int open_memory(const struct b4ns_switch *sw, struct process *process, pid_t tid)
{
	if (process->memory < 0)
		process->memory = proc_open(tid, O_RDWR, "mem");
	if (process->memory == -EACCES)
		process->memory = ask_memopen(sw, tid);
	return process->memory;
}

static int transfer_through_proc(struct b4ns_switch *sw, pid_t tid, uint64_t address,
				 const struct iovec *local, enum direction direction)
{
	struct thread *thread;
	int r = threads_get(&sw->threads, tid, &thread);

	if (r < 0)
		return r;

	for (int attempt = 0; attempt < 2; attempt++) {
		int memory = open_memory(sw, thread->process, tid);
		if (memory < 0)
			return memory;

		ssize_t n = direction == TO_CALLER ? pwritev(memory, local, 1, (off_t)address)
						   : preadv(memory, local, 1, (off_t)address);
		if (n < 0 && errno == ENOMEM)
			return -ENOMEM;
		if (n != 0)
			return n == (ssize_t)local->iov_len ? 0 : -EFAULT;
		/* End of file: an execve has replaced the address space that it was opened for. */
		close_fd(&thread->process->memory);
	}
	return -ESRCH;
}

static int transfer(struct b4ns_switch *sw, pid_t tid, uint64_t address, const struct iovec *local,
		    enum direction direction)
{
	if (local->iov_len == 0)
		return 0;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	void *pointer = (void *)(uintptr_t)address;
	const struct iovec remote = { .iov_base = pointer, .iov_len = local->iov_len };
	ssize_t n = direction == TO_CALLER ? process_vm_writev(tid, local, 1, &remote, 1, 0)
					   : process_vm_readv(tid, local, 1, &remote, 1, 0);
	if (n >= 0)
		return n == (ssize_t)local->iov_len ? 0 : -EFAULT;
	if (errno != ENOSYS && errno != EPERM)
		return -errno;
	return transfer_through_proc(sw, tid, address, local, direction);
}

int b4ns_switch_read(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		     void *buffer, size_t length)
{
	const struct iovec local = { .iov_base = buffer, .iov_len = length };

	return transfer(sw, (pid_t)request->pid, address, &local, FROM_CALLER);
}

int switch_write(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		 const void *buffer, size_t length)
{
	const struct iovec local = { .iov_base = (void *)buffer, .iov_len = length };

	return transfer(sw, (pid_t)request->pid, address, &local, TO_CALLER);
}
