/* SPDX-License-Identifier: MIT */
/*
 * The namespace helper's process. It is a fork of a program that may have other threads, so all of
 * this is async-signal-safe.
 */
#include "server.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/retry.h"

#define REQUEST_SIZE (sizeof(struct nshelper_request) + NSHELPER_DATA_MAX)

/* Where the helper keeps the two descriptors that it inherits. */
enum {
	SOCK_FD,
	USERNS_FD,
};

extern const struct sock_fprog nshelper_allowlist; /* from nshelper.syscalls */

bool userns_is_at(const char *path, int userns)
{
	struct stat named, given;

	return stat(path, &named) == 0 && fstat(userns, &given) == 0 &&
	       named.st_ino == given.st_ino;
}

/* Closes all that the fork has inherited but these two. */
static bool keep_only(int sock, int userns)
{
	return dup2(sock, SOCK_FD) >= 0 && dup2(userns, USERNS_FD) >= 0 &&
	       syscall(SYS_close_range, USERNS_FD + 1, ~0U, 0) >= 0;
}

static bool enter_userns(void)
{
	/* setns fails with EINVAL for the user namespace that we are in. */
	bool is_inside = userns_is_at("/proc/thread-self/ns/user", USERNS_FD);

	/* Not dumpable first, or the container's root could ptrace us as soon as we are inside. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || identity_raise() < 0)
		return false;
	if (!is_inside && setns(USERNS_FD, CLONE_NEWUSER) < 0)
		return false;
	/* A change of credentials can reset the flag to fs.suid_dumpable. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return false;
	close(USERNS_FD);
	return true;
}

/* Takes on the network namespace and the identity that the request asks for. */
static int prepare(struct nshelper_request *request, const int *fds, int own_status)
{
	/* The previous job may have left us with fewer effective capabilities. */
	int r = identity_raise();

	if (r < 0)
		return r;
	if (request->joins_netns && setns(fds[REQUEST_FD_NETNS], CLONE_NEWNET) < 0)
		return -errno;
	if (request->as_owner)
		return 0;
	/* The request has the sender's numbers for these descriptors. */
	memcpy(request->caller.fds, fds, sizeof(request->caller.fds));
	return identity_assume(&request->caller, own_status);
}

/* Consumes the descriptors. */
static struct nshelper_reply perform(struct nshelper_request *request, size_t data_length, int *fds,
				     size_t fd_count, int own_status)
{
	struct nshelper_reply reply = { .result = prepare(request, fds, own_status) };

	/* A task's path through /proc/self/fd must not find a directory of the host. */
	for (int i = 0; i < REQUEST_FD_TASK; i++)
		close_fd(&fds[i]);

	if (reply.result < 0)
		reply.needs_new_helper = reply.result == -EPERM;
	else
		reply.result = request->task(fds + REQUEST_FD_TASK, request->data, data_length);

	/* Before the reply, or the caller's next close would not be the socket's last. */
	while (fd_count > REQUEST_FD_TASK)
		close(fds[--fd_count]);
	return reply;
}

/* False if the helper should exit. */
static bool serve_request(struct nshelper_request *request, int own_status)
{
	int fds[FDPASS_MAX];
	size_t fd_count = ARRAY_SIZE(fds);
	int size = fdpass_receive(SOCK_FD, request, REQUEST_SIZE, fds, &fd_count, 0);

	if (size < (int)sizeof(*request) || fd_count < REQUEST_FD_TASK)
		return false;

	const struct nshelper_reply reply =
		perform(request, size - sizeof(*request), fds, fd_count, own_status);
	cleanup_close int made = request->returns_fd ? reply.result : -1;
	size_t made_count = made >= 0 ? 1 : 0;

	/* While we are in the caller's directory, unmounting it would fail with EBUSY. */
	bool left_cwd = chdir("/") == 0;
	int r = retry_on_enomem(fdpass_send(SOCK_FD, &reply, sizeof(reply), &made, made_count));
	if (r < 0 || !left_cwd)
		return false;
	if (made < 0)
		return true;

	const struct nshelper_reply closed = { 0 };
	close_fd(&made);
	return fdpass_send(SOCK_FD, &closed, sizeof(closed), NULL, 0) >= 0;
}

int nshelper_serve(int sock, int userns)
{
	/* Not malloc, whose lock another thread may have held at the fork. */
	struct nshelper_request *request = mmap(NULL, REQUEST_SIZE, PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (request == MAP_FAILED || !keep_only(sock, userns))
		return EXIT_FAILURE;

	/* It shows ids as the opener's user namespace maps them, so open it while still outside. */
	int own_status = open("/proc/self/status", O_RDONLY);
	if (own_status < 0 || !enter_userns())
		return EXIT_FAILURE;

	prctl(PR_SET_NAME, "b4ns-deputy", 0, 0, 0);
	if (allowlist_enter(&nshelper_allowlist) < 0)
		return EXIT_FAILURE;

	while (serve_request(request, own_status))
		continue;
	return EXIT_SUCCESS;
}
