/* SPDX-License-Identifier: MIT */
/*
 * The caller's memory.
 *
 * process_vm_readv asks for the same ptrace access as pidfd_getfd, which the
 * owner of a user namespace has over every uid in it, dumpable or not. But a
 * kernel can be built without the call, and a sandbox around us can forbid it.
 * Then there is /proc/TID/mem, whose mode also counts: for another uid or a
 * non-dumpable process, only b4ns-memopen, from inside the namespace, can open it.
 */
#include <spawn.h>
#include <stdio.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "switch.h"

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

static int through_file(struct b4ns_switch *sw, pid_t tid, uint64_t address,
			const struct iovec *here, bool write)
{
	struct thread *thread;
	int r = threads_get(&sw->threads, tid, &thread);

	if (r < 0)
		return r;

	int *memory = &thread->process->memory;
	for (int attempt = 0; attempt < 2; attempt++) {
		if (*memory < 0)
			*memory = proc_open(tid, O_RDWR, "mem");
		if (*memory == -EACCES)
			*memory = ask_memopen(sw, tid);
		if (*memory < 0)
			return *memory;

		ssize_t n = (write ? pwritev : preadv)(*memory, here, 1, (off_t)address);
		if (n < 0 && errno == ENOMEM)
			return -ENOMEM;
		if (n != 0)
			return n == (ssize_t)here->iov_len ? 0 : -EFAULT;
		/* The file belongs to an address space that an exec has ended. */
		close_fd(memory);
	}
	return -ESRCH;
}

static int transfer(struct b4ns_switch *sw, pid_t tid, uint64_t address, struct iovec here,
		    bool write)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	const struct iovec there = { (void *)(uintptr_t)address, here.iov_len };

	if (here.iov_len == 0)
		return 0;

	ssize_t n = (write ? process_vm_writev : process_vm_readv)(tid, &here, 1, &there, 1, 0);
	if (n >= 0)
		return n == (ssize_t)here.iov_len ? 0 : -EFAULT;
	if (errno != ENOSYS && errno != EPERM)
		return -errno;
	return through_file(sw, tid, address, &here, write);
}

int b4ns_switch_read(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		     void *buffer, size_t length)
{
	return transfer(sw, (pid_t)request->pid, address, (struct iovec){ buffer, length }, false);
}

int switch_write(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		 const void *buffer, size_t length)
{
	return transfer(sw, (pid_t)request->pid, address, (struct iovec){ (void *)buffer, length },
			true);
}
