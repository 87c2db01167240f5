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
#include <stdio.h>
#include <sys/uio.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "switch.h"

enum direction {
	FROM_CALLER,
	TO_CALLER,
};

static pid_t spawn_memopen(const struct b4ns_switch *sw, pid_t tid, int output)
{
	char tid_text[16];
	const char *path = sw->memopen ? sw->memopen : B4NS_HELPER_DIR "/b4ns-memopen";
	const char *const argv[] = { path, tid_text, NULL };
	/* The container decides how often it runs, so it must not be able to fill our log. */
	const struct child_stdio stdio = {
		.input = CHILD_INHERIT,
		.output = output,
		.error = CHILD_DEV_NULL,
	};

	snprintf(tid_text, sizeof(tid_text), "%d", tid);
	return child_spawn(argv, stdio, CHILD_NO_ENVIRONMENT);
}

/* Returns /proc/TID/mem, which b4ns-memopen sends on its standard output. */
static int ask_memopen(const struct b4ns_switch *sw, pid_t tid)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int sock = pair[0];
	pid_t child = spawn_memopen(sw, tid, pair[1]);
	close(pair[1]);
	if (child < 0)
		return error_is_shortage(child) ? child : -EPERM;

	char byte;
	int memory = -1;
	size_t count = 1;
	int r = fdpass_receive(sock, &byte, sizeof(byte), &memory, &count, 0);
	child_wait(child);
	if (memory < 0)
		return error_is_shortage(r) ? r : -EPERM;
	return memory;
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
