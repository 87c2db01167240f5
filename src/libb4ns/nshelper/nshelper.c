/* SPDX-License-Identifier: MIT */
#include "nshelper.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/digest.h"
#include "base/procfs.h"
#include "base/retry.h"
#include "base/sock.h"
#include "switch/notify.h"

#define PATIENCE_MS 100
#define PATIENCE_BESIDE_STALLED_MS 10

/* The namespace helper is a fork that never execs, so a function's address means the same to it. */
struct request {
	nshelper_task *task;
	bool returns_fd, joins_netns, as_owner;
	struct identity caller;
	max_align_t data[];
};

/* A request's descriptors: the identity's, the network namespace, and the task's. */
enum {
	FD_NETNS = IDENTITY_FDS,
	FD_TASK
};

struct reply {
	int result;
	bool unfit; /* it could not become the caller, and a new nshelper might */
};

extern const struct sock_fprog nshelper_allowlist; /* from nshelper.syscalls */

static bool is_userns_at(const char *path, int userns)
{
	struct stat named, given;

	return stat(path, &named) == 0 && fstat(userns, &given) == 0 &&
	       named.st_ino == given.st_ino;
}

static bool is_userns_of(pid_t tid, int userns)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/user", tid);
	return is_userns_at(path, userns);
}

static struct reply perform(struct request *request, size_t length, int *fds, int own_status)
{
	int r = identity_raise();

	memcpy(request->caller.fds, fds, sizeof(request->caller.fds));
	if (r == 0 && request->joins_netns)
		r = or_errno(setns(fds[FD_NETNS], CLONE_NEWNET));
	if (r == 0 && !request->as_owner)
		r = identity_assume(&request->caller, own_status);
	/* A path through /proc/self/fd must find no directory of the host's. */
	for (int i = 0; i < FD_TASK; i++)
		close_fd(&fds[i]);
	if (r < 0)
		return (struct reply){ r, r == -EPERM };
	return (struct reply){ request->task(fds + FD_TASK, request->data, length) };
}

static int serve(int sock, int userns)
{
	const size_t size = sizeof(struct request) + NSHELPER_DATA_MAX;
	struct request *request =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (request == MAP_FAILED || dup2(sock, 0) < 0 || dup2(userns, 1) < 0 ||
	    syscall(SYS_close_range, 2, ~0U, 0) < 0)
		return 1;
	sock = 0;
	userns = 1;

	int own_status = open("/proc/self/status", O_RDONLY);
	bool joins = !is_userns_at("/proc/thread-self/ns/user", userns);
	/* Not dumpable first, or the container's root could trace us once we are in. */
	if (own_status < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || identity_raise() < 0 ||
	    (joins && setns(userns, CLONE_NEWUSER) < 0) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return 1;
	close(userns);
	prctl(PR_SET_NAME, "b4ns-deputy", 0, 0, 0);
	if (allowlist_enter(&nshelper_allowlist) < 0)
		return 1;

	for (;;) {
		int fds[FDPASS_MAX];
		size_t count = ARRAY_SIZE(fds);
		int n = fdpass_receive(sock, request, size, fds, &count, 0);

		if (n < (int)sizeof(*request) || count < FD_TASK)
			return 0;

		struct reply reply = perform(request, n - sizeof(*request), fds, own_status);
		cleanup_close int made = request->returns_fd ? reply.result : -1;

		/*
		 * Let go of the caller's sockets, and of a directory that it may want to unmount.
		 */
		while (count > FD_TASK)
			close(fds[--count]);
		bool left = chdir("/") == 0;
		if (retry_on_enomem(fdpass_send(sock, &reply, sizeof(reply), &made, made >= 0)) <
			    0 ||
		    !left)
			return 0;
		if (made >= 0) {
			close_fd(&made);
			if (fdpass_send(sock, &(struct reply){ 0 }, sizeof(reply), NULL, 0) < 0)
				return 0;
		}
	}
}

static void stop(struct nshelper *nshelper)
{
	if (!nshelper->pid)
		return;
	close(nshelper->sock);
	kill(nshelper->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(nshelper->pid, NULL, __WALL));
	nshelper->pid = 0;
}

void nshelpers_stop(struct nshelpers *nshelpers)
{
	for (size_t i = 0; i < ARRAY_SIZE(nshelpers->slots); i++)
		stop(&nshelpers->slots[i]);
}

/* It copies only if it must: our table, which the namespace helper inherits, may be full. */
static int above_standard(int fd)
{
	return fd > STDERR_FILENO ? fd : fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
}

static int start(struct nshelper *nshelper, int userns)
{
	sigset_t all, before;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	/* A fork with no exit signal and no atfork handlers: our host need never know of it. */
	int pid = or_errno(syscall(SYS_clone, 0, 0, 0, 0, 0));
	if (pid == 0)
		_exit(serve(above_standard(pair[1]), above_standard(userns)));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(pair[1]);
	if (pid < 0) {
		close(pair[0]);
		return pid;
	}
	nshelper->pid = pid;
	nshelper->sock = pair[0];
	return 0;
}

static int find(struct nshelpers *nshelpers, int userns, struct nshelper **found)
{
	struct stat st;

	if (fstat(userns, &st) < 0)
		return -errno;
	/* A namespace helper keeps its namespace alive, so the inode number cannot have been
	 * reused. */
	for (size_t i = 0; i < ARRAY_SIZE(nshelpers->slots); i++) {
		*found = &nshelpers->slots[i];
		if ((*found)->pid && (*found)->userns == st.st_ino)
			return 0;
	}
	*found = &nshelpers->slots[nshelpers->next++ % ARRAY_SIZE(nshelpers->slots)];
	stop(*found);
	(*found)->userns = st.st_ino;
	return start(*found, userns);
}

static bool has_answered(int sock, int timeout)
{
	return retry_on_enomem(poll(&(struct pollfd){ sock, POLLIN, 0 }, 1, timeout)) > 0;
}

/*
 * A namespace helper can be held up, by a stop signal or a slow file system. We wait while
 * the caller does.
 */
static struct reply await(struct nshelper *nshelper, int notify, __u64 id, bool returns_fd)
{
	struct reply reply;
	unsigned attempts = 0;
	int made = -1, n;

	while (!has_answered(nshelper->sock, PATIENCE_MS)) {
		if (notify >= 0 && !notify_is_valid(notify, id)) {
			stop(nshelper);
			return (struct reply){ -ENOENT };
		}
	}

	/* Without its answer, another namespace helper would do the job a second time. */
	do
		n = fdpass_receive(nshelper->sock, &reply, sizeof(reply), &made, &(size_t){ 1 }, 0);
	while (n < 0 && should_retry(-n, &attempts));
	if (n != sizeof(reply))
		return (struct reply){ n == -EMFILE ? n : -EPERM, true };
	if (returns_fd && reply.result >= 0)
		reply.result = made;
	return reply;
}

static uint64_t digest_of(pid_t tid, const struct nshelper_job *job)
{
	const uint64_t cookie = sock_cookie(job->fds[0]);
	uint64_t digest = digest_add(0, &tid, sizeof(tid));

	digest = digest_add(digest, &cookie, sizeof(cookie));
	digest = digest_add(digest, &job->task, sizeof(job->task));
	return digest_add(digest, job->data, job->length);
}

/* Takes the namespace helper out of its slot, and leaves it to its job. */
static int leave_stalled(struct nshelpers *nshelpers, struct nshelper *nshelper, int notify,
			 __u64 id, uint64_t digest)
{
	const struct blocked_job job = { digest, notify, id, nshelper->pid, nshelper->sock };
	int r = blocked_jobs_add(&nshelpers->blocked, job);

	if (r == 0)
		nshelper->pid = 0;
	return r;
}

static struct reply collect(struct blocked_jobs *stalled, struct blocked_job *job, bool returns_fd)
{
	if (!has_answered(job->sock, 0))
		return (struct reply){ NSHELPER_BLOCKED };

	struct nshelper nshelper = { job->pid, job->sock };
	struct reply reply = await(&nshelper, -1, 0, returns_fd);

	blocked_jobs_remove(stalled, job);
	stop(&nshelper);
	return reply;
}

static int run_anew(struct nshelpers *nshelpers, int notify, __u64 id, pid_t tid,
		    const struct nshelper_job *job)
{
	if (job->length > NSHELPER_DATA_MAX || job->fd_count > NSHELPER_FDS_MAX)
		return -EMSGSIZE;

	__attribute__((cleanup(identity_release))) struct identity caller = { 0 };
	int captured =
		identity_capture(&caller, proc_open(tid, O_PATH | O_DIRECTORY, "."), job->uses_cwd);
	if (captured < 0)
		return captured;

	cleanup_close int userns = or_errno(job->netns ? ioctl(*job->netns, NS_GET_USERNS)
						       : openat(caller.fds[IDENTITY_PROC_DIR],
								"ns/user", O_RDONLY | O_CLOEXEC));
	if (userns < 0)
		return userns;
	caller.foreign = job->netns && !is_userns_of(tid, userns);
	/* Only now: this proves that all of the above is the caller's, as it made the call. */
	if (notify >= 0 && !notify_is_valid(notify, id))
		return -ENOENT;

	const size_t size = sizeof(struct request) + job->length;
	cleanup_free struct request *request = malloc(size);
	if (!request)
		return -ENOMEM;
	*request =
		(struct request){ job->task, job->returns_fd, job->netns, job->as_owner, caller };
	if (job->length)
		memcpy(request->data, job->data, job->length);

	int fds[FDPASS_MAX] = { [FD_NETNS] = job->netns ? *job->netns : userns };
	memcpy(fds, caller.fds, sizeof(caller.fds));
	for (size_t i = 0; i < job->fd_count; i++)
		fds[FD_TASK + i] = job->fds[i];

	int patience = nshelpers->blocked.count ? PATIENCE_BESIDE_STALLED_MS : PATIENCE_MS;
	struct reply reply = { .unfit = true };
	for (int attempt = 0; attempt < 2 && reply.unfit; attempt++) {
		struct nshelper *nshelper = nshelpers->slots;
		int r = find(nshelpers, userns, &nshelper);

		/* From a Unix connect, EAGAIN would mean a full backlog, and be waited out. */
		if (r < 0)
			return r == -EAGAIN && job->may_block ? -ENOMEM : r;
		if (fdpass_send(nshelper->sock, request, size, fds, FD_TASK + job->fd_count) < 0)
			reply = (struct reply){ -EPERM, true };
		else if (job->may_block && !has_answered(nshelper->sock, patience) &&
			 leave_stalled(nshelpers, nshelper, notify, id, digest_of(tid, job)) == 0)
			return NSHELPER_BLOCKED;
		else
			reply = await(nshelper, notify, id, job->returns_fd);
		/*
		 * Until a second reply, its copy of what it made would keep that open after a
		 * close.
		 */
		if (reply.unfit || (job->returns_fd && reply.result >= 0 &&
				    await(nshelper, notify, id, false).unfit))
			stop(nshelper);
	}
	return reply.result;
}

int nshelpers_run(struct nshelpers *nshelpers, int notify, __u64 id, pid_t tid,
		  const struct nshelper_job *job)
{
	struct blocked_jobs *stalled = &nshelpers->blocked;

	if (!job->may_block || !stalled->count)
		return run_anew(nshelpers, notify, id, tid, job);

	struct blocked_job *earlier = blocked_jobs_find(stalled, digest_of(tid, job), notify, id);
	if (earlier) {
		struct reply reply = collect(stalled, earlier, job->returns_fd);

		if (!reply.unfit)
			return reply.result;
	}
	if (stalled->count == BLOCKED_JOBS_MAX)
		return NSHELPER_TOO_MANY_BLOCKED;
	return run_anew(nshelpers, notify, id, tid, job);
}
