/* SPDX-License-Identifier: MIT */
/* The pool of namespace helpers, and giving one a job. server.c is the other end. */
#include "nshelper.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/digest.h"
#include "base/procfs.h"
#include "base/retry.h"
#include "base/sock.h"
#include "server.h"
#include "switch/notify.h"

/* While we wait for a helper, how often we check that the trapped call is still waiting too. */
#define RECHECK_INTERVAL_MS 100
/* When a job with `may_block` counts as blocked: sooner if another job is blocked already. */
#define FIRST_BLOCKED_AFTER_MS 100
#define NEXT_BLOCKED_AFTER_MS 10

/* The trapped call that a job is for. */
struct caller {
	int notify; /* or -1 if there is no notification to check */
	__u64 id;
	pid_t tid;
};

/* A request, ready to be sent. */
struct message {
	const struct nshelper_request *request;
	size_t size;
	int fds[FDPASS_MAX];
	size_t fd_count;
};

/* ---- The pool ---- */

static void stop(struct nshelper *nshelper)
{
	if (!nshelper->pid)
		return;
	close(nshelper->sock);
	kill(nshelper->pid, SIGKILL);
	child_wait(nshelper->pid);
	nshelper->pid = 0;
}

void nshelpers_stop(struct nshelpers *nshelpers)
{
	for (size_t i = 0; i < ARRAY_SIZE(nshelpers->slots); i++)
		stop(&nshelpers->slots[i]);
}

/* Duplicates only if it must, since the table that the helper has inherited may be full. */
static int above_stderr(int fd)
{
	return fd > STDERR_FILENO ? fd : fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
}

static int start(struct nshelper *nshelper, int userns)
{
	sigset_t all, before;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	/*
	 * The embedding program must not notice the helper. A raw clone runs no atfork handlers and
	 * sends no SIGCHLD, and with all signals blocked the helper runs no signal handler.
	 */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int pid = or_errno(syscall(SYS_clone, 0, 0, 0, 0, 0));
	if (pid == 0)
		_exit(nshelper_serve(above_stderr(pair[1]), above_stderr(userns)));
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

static int find_or_start(struct nshelpers *nshelpers, int userns, struct nshelper **found)
{
	struct stat st;

	if (fstat(userns, &st) < 0)
		return -errno;

	/* A helper keeps its namespace alive, so the inode number cannot have been reused. */
	for (size_t i = 0; i < ARRAY_SIZE(nshelpers->slots); i++) {
		*found = &nshelpers->slots[i];
		if ((*found)->pid && (*found)->userns == st.st_ino)
			return 0;
	}

	*found = &nshelpers->slots[nshelpers->next_victim++ % ARRAY_SIZE(nshelpers->slots)];
	stop(*found);
	(*found)->userns = st.st_ino;
	return start(*found, userns);
}

/* ---- Replies ---- */

static struct nshelper_reply helper_failed(int code)
{
	return (struct nshelper_reply){ .result = code, .needs_new_helper = true };
}

static bool caller_is_waiting(const struct caller *caller)
{
	return caller->notify < 0 || notify_is_valid(caller->notify, caller->id);
}

static bool has_replied(int sock, int timeout_ms)
{
	struct pollfd event = { .fd = sock, .events = POLLIN };

	return retry_on_enomem(poll(&event, 1, timeout_ms)) > 0;
}

/*
 * A stop signal or a slow file system can hold a helper up, so we wait only as long as the caller
 * does. With returns_fd, a successful result is our copy of the descriptor.
 */
static struct nshelper_reply await_reply(struct nshelper *nshelper, const struct caller *caller,
					 bool returns_fd)
{
	struct nshelper_reply reply;
	unsigned attempts = 0;
	int made = -1, size;

	while (!has_replied(nshelper->sock, RECHECK_INTERVAL_MS)) {
		if (!caller_is_waiting(caller)) {
			stop(nshelper);
			return (struct nshelper_reply){ .result = -ENOENT };
		}
	}

	/* If we lost this reply to ENOMEM, a new helper would do the job a second time. */
	do {
		size_t fd_count = 1;

		size = fdpass_receive(nshelper->sock, &reply, sizeof(reply), &made, &fd_count, 0);
	} while (size < 0 && should_retry(-size, &attempts));

	if (size != sizeof(reply))
		return helper_failed(size == -EMFILE ? -EMFILE : -EPERM);
	if (returns_fd && reply.result >= 0)
		reply.result = made;
	return reply;
}

/* ---- Blocked jobs ---- */

static uint64_t job_digest(pid_t tid, const struct nshelper_job *job)
{
	const uint64_t cookie = sock_cookie(job->fds[0]);
	uint64_t digest = digest_add(0, &tid, sizeof(tid));

	digest = digest_add(digest, &cookie, sizeof(cookie));
	digest = digest_add(digest, &job->task, sizeof(job->task));
	return digest_add(digest, job->data, job->length);
}

/* If the helper does not reply soon, moves it from the pool to the blocked jobs. */
static bool set_aside_if_blocked(struct nshelpers *nshelpers, struct nshelper *nshelper,
				 const struct caller *caller, const struct nshelper_job *job)
{
	int timeout_ms = nshelpers->blocked.count ? NEXT_BLOCKED_AFTER_MS : FIRST_BLOCKED_AFTER_MS;

	if (has_replied(nshelper->sock, timeout_ms))
		return false;

	const struct blocked_job blocked = {
		.digest = job_digest(caller->tid, job),
		.notify = caller->notify,
		.id = caller->id,
		.pid = nshelper->pid,
		.sock = nshelper->sock,
	};
	if (blocked_jobs_add(&nshelpers->blocked, blocked) < 0)
		return false;
	nshelper->pid = 0;
	return true;
}

/* The reply of a job that was blocked, after which its helper is stopped; or NSHELPER_BLOCKED. */
static struct nshelper_reply poll_blocked(struct blocked_jobs *jobs, struct blocked_job *job,
					  bool returns_fd)
{
	if (!has_replied(job->sock, 0))
		return (struct nshelper_reply){ .result = NSHELPER_BLOCKED };

	const struct caller unchecked = { .notify = -1 };
	struct nshelper nshelper = { .pid = job->pid, .sock = job->sock };
	struct nshelper_reply reply = await_reply(&nshelper, &unchecked, returns_fd);

	blocked_jobs_remove(jobs, job);
	stop(&nshelper);
	return reply;
}

/* ---- Running a job ---- */

/* Sends the job to one helper, and stops that helper if it turns out to be unusable. */
static struct nshelper_reply submit(struct nshelpers *nshelpers, struct nshelper *nshelper,
				    const struct caller *caller, const struct nshelper_job *job,
				    const struct message *message)
{
	if (fdpass_send(nshelper->sock, message->request, message->size, message->fds,
			message->fd_count) < 0) {
		stop(nshelper);
		return helper_failed(-EPERM);
	}
	if (job->may_block && set_aside_if_blocked(nshelpers, nshelper, caller, job))
		return (struct nshelper_reply){ .result = NSHELPER_BLOCKED };

	struct nshelper_reply reply = await_reply(nshelper, caller, job->returns_fd);
	bool unusable = reply.needs_new_helper;

	/* Until its second reply, the helper's copy would keep the file open past our close. */
	if (!unusable && job->returns_fd && reply.result >= 0)
		unusable = await_reply(nshelper, caller, false).needs_new_helper;
	if (unusable)
		stop(nshelper);
	return reply;
}

/* A helper may have been killed, or be stuck with an earlier caller's ids. Then try a new one. */
static int submit_with_retry(struct nshelpers *nshelpers, int userns, const struct caller *caller,
			     const struct nshelper_job *job, const struct message *message)
{
	for (int attempt = 1;; attempt++) {
		struct nshelper *nshelper = nshelpers->slots;
		int r = find_or_start(nshelpers, userns, &nshelper);

		/* From a Unix connect, EAGAIN would mean a full backlog, not a failed clone. */
		if (r == -EAGAIN && job->may_block)
			return -ENOMEM;
		if (r < 0)
			return r;

		struct nshelper_reply reply = submit(nshelpers, nshelper, caller, job, message);
		if (!reply.needs_new_helper || attempt == 2)
			return reply.result;
	}
}

static int send_request(struct nshelpers *nshelpers, int userns, const struct caller *caller,
			const struct identity *identity, const struct nshelper_job *job)
{
	const size_t size = sizeof(struct nshelper_request) + job->length;
	cleanup_free struct nshelper_request *request = malloc(size);

	if (!request)
		return -ENOMEM;
	*request = (struct nshelper_request){
		.task = job->task,
		.returns_fd = job->returns_fd,
		.joins_netns = job->netns != NULL,
		.as_owner = job->as_owner,
		.caller = *identity,
	};
	if (job->length)
		memcpy(request->data, job->data, job->length);

	struct message message = {
		.request = request,
		.size = size,
		.fd_count = REQUEST_FD_TASK + job->fd_count,
	};
	memcpy(message.fds, identity->fds, sizeof(identity->fds));
	/* Without a network namespace, any descriptor will do to fill its place. */
	message.fds[REQUEST_FD_NETNS] = job->netns ? *job->netns : userns;
	for (size_t i = 0; i < job->fd_count; i++)
		message.fds[REQUEST_FD_TASK + i] = job->fds[i];

	return submit_with_retry(nshelpers, userns, caller, job, &message);
}

/* The user namespace in which the job must run. */
static int open_userns(const struct nshelper_job *job, const struct identity *identity)
{
	if (job->netns)
		return or_errno(ioctl(*job->netns, NS_GET_USERNS));
	return or_errno(openat(identity->fds[IDENTITY_PROC_DIR], "ns/user", O_RDONLY | O_CLOEXEC));
}

static int run_new_job(struct nshelpers *nshelpers, const struct caller *caller,
		       const struct nshelper_job *job)
{
	if (job->length > NSHELPER_DATA_MAX || job->fd_count > NSHELPER_FDS_MAX)
		return -EMSGSIZE;

	__attribute__((cleanup(identity_release))) struct identity identity = { 0 };
	int r = identity_capture(&identity, caller->tid, job->uses_cwd);
	if (r < 0)
		return r;

	cleanup_close int userns = open_userns(job, &identity);
	if (userns < 0)
		return userns;
	identity.any_groups = job->any_groups;
	if (job->netns)
		identity.foreign = !userns_is_at(proc_path(caller->tid, "ns/user").text, userns);

	/* This must come last: it proves that all of the above was read from the calling thread. */
	if (!caller_is_waiting(caller))
		return -ENOENT;
	return send_request(nshelpers, userns, caller, &identity, job);
}

int nshelpers_run(struct nshelpers *nshelpers, int notify, __u64 id, pid_t tid,
		  const struct nshelper_job *job)
{
	const struct caller caller = { .notify = notify, .id = id, .tid = tid };
	struct blocked_jobs *blocked = &nshelpers->blocked;

	if (!job->may_block || blocked->count == 0)
		return run_new_job(nshelpers, &caller, job);

	struct blocked_job *earlier = blocked_jobs_find(blocked, job_digest(tid, job), notify, id);
	if (earlier) {
		struct nshelper_reply reply = poll_blocked(blocked, earlier, job->returns_fd);

		if (!reply.needs_new_helper)
			return reply.result;
	}
	if (blocked->count == BLOCKED_JOBS_MAX)
		return NSHELPER_TOO_MANY_BLOCKED;
	return run_new_job(nshelpers, &caller, job);
}
