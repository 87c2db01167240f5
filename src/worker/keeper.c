/* SPDX-License-Identifier: MIT */
/* The keeper's loop: it forks a worker, forwards requests to it, and replaces it when it dies. */
#include "keeper.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/events.h"
#include "cli/log.h"

#define START_INTERVAL_MS 10	/* between the starts of two workers, at least */
#define BACKOFF_PER_CRASH_MS 50 /* added to that */
#define EXIT_TIMEOUT_MS 2000	/* for a worker whose container has ended */
#define CRASHES_MAX 10
#define STABLE_AFTER_MS 60000 /* a worker that lives this long resets the crash count */

/* Consumes notify. It is polled for no event, so POLLHUP wakes us and a trapped call does not. */
static int add_notify(struct keeper *keeper, int notify)
{
	struct pollfd *grown = reallocarray(keeper->fds, keeper->count + 1, sizeof(*grown));

	if (!grown) {
		close(notify);
		return -ENOMEM;
	}
	keeper->fds = grown;
	grown[keeper->count++] = (struct pollfd){ .fd = notify };
	return 0;
}

static void remove_notify(struct keeper *keeper, size_t index)
{
	close(keeper->fds[index].fd);
	keeper->fds[index] = keeper->fds[--keeper->count];
}

static bool has_notify(const struct keeper *keeper)
{
	return keeper->count > KEEPER_NOTIFY;
}

int keeper_init(struct keeper *keeper, int notify)
{
	keeper->count = KEEPER_NOTIFY;
	if (add_notify(keeper, notify) < 0)
		return -ENOMEM;
	keeper->fds[KEEPER_LINK] = (struct pollfd){ .fd = -1 };
	keeper->fds[KEEPER_CHANNEL] = for_reading(keeper->channel.sock);
	keeper->fds[KEEPER_LISTENER] = for_reading(keeper->channel.listener);
	keeper->fds[KEEPER_COMMAND] = for_reading(keeper->command);
	keeper->shared = mmap(NULL, sizeof(*keeper->shared), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return keeper->shared == MAP_FAILED ? -errno : 0;
}

/* Fails only if a worker is alive and has not got the request. */
static int send_to_worker(const struct keeper *keeper, enum request_kind kind, int notify)
{
	int r = request_send(keeper->fds[KEEPER_LINK].fd, (struct server_request){ .kind = kind },
			     notify);

	/* Any other error means that the worker is dead. The next one inherits what we recorded. */
	return r == -EAGAIN || r == -ENOMEM || r == -ETOOMANYREFS ? r : 0;
}

static void forward_reload(struct keeper *keeper)
{
	keeper->shared->reload_due = true;

	int r = send_to_worker(keeper, REQUEST_RELOAD, -1);

	if (r < 0)
		log_failure(r, "put off a reload: the worker does not take it: %m");
}

/* Consumes notify. */
static int share_with_worker(struct keeper *keeper, int notify)
{
	int r = add_notify(keeper, notify);

	if (r < 0)
		return r;
	r = send_to_worker(keeper, REQUEST_ATTACH, notify);
	if (r < 0)
		remove_notify(keeper, keeper->count - 1);
	return r;
}

static void forward_exec(struct keeper *keeper, struct request *request)
{
	struct b4ns_error error;
	int r = share_with_worker(keeper, take_fd(&request->fds[REQUEST_FD_NOTIFY]));

	if (r < 0)
		error_set(&error, r, "the worker does not take it: %m");
	if (!answer_send(request->fds[REQUEST_FD_ANSWER], r, &error) && r < 0)
		log_error("refused an exec: %s", error.message);
}

/* A worker that does not get this, or does not heed it, is killed after a while. */
static void forward_stop(struct keeper *keeper)
{
	keeper->stopping = true;
	channel_shut_down(&keeper->channel);
	send_to_worker(keeper, REQUEST_STOP, -1);
}

static void forward_request(struct keeper *keeper)
{
	cleanup_request struct request request;
	int r = channel_receive(&keeper->channel, &request);

	if (r == -EAGAIN)
		return;
	if (r < 0)
		log_failure(r, "refused an exec: %m");
	else if (r == 0)
		keeper->fds[KEEPER_CHANNEL].fd = -1;
	else if (request.message.kind == REQUEST_RELOAD)
		forward_reload(keeper);
	else if (request.message.kind == REQUEST_STOP)
		forward_stop(keeper);
	else if (request.fds[REQUEST_FD_NOTIFY] >= 0 && !keeper->stopping)
		forward_exec(keeper, &request);
}

/* Returns false on a timeout. */
static bool poll_once(struct keeper *keeper, int timeout_ms)
{
	struct pollfd *fds = keeper->fds;
	int ready = poll(fds, keeper->count, timeout_ms);

	if (ready <= 0)
		return ready != 0;
	/* POLLHUP: no process uses that filter any more. */
	for (size_t i = keeper->count; i-- > KEEPER_NOTIFY;)
		if (fds[i].revents & POLLHUP)
			remove_notify(keeper, i);
	if (fds[KEEPER_COMMAND].revents) {
		descriptors_silence(STDERR_FILENO);
		fds[KEEPER_COMMAND].fd = -1;
	}
	if (fds[KEEPER_LISTENER].revents && !channel_accept(&keeper->channel))
		fds[KEEPER_LISTENER].fd = -1;
	/* Last, as it may reallocate fds. */
	if (fds[KEEPER_CHANNEL].revents)
		forward_request(keeper);
	return true;
}

/* If not, the channel is shut down, and no exec is left in it. */
static bool container_has_processes(struct keeper *keeper)
{
	poll_once(keeper, 0);
	while (!has_notify(keeper) && channel_shut_down(&keeper->channel))
		forward_request(keeper);
	return has_notify(keeper);
}

/* Like fork. Each side has its end of a new link in fds[KEEPER_LINK]. */
static pid_t fork_worker(struct keeper *keeper)
{
	int pair[2];

	keeper->shared->serving = false;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int keepers_end = pair[0];
	cleanup_close int workers_end = pair[1];
	pid_t pid = or_errno(fork());

	keeper->fds[KEEPER_LINK].fd = take_fd(pid == 0 ? &workers_end : &keepers_end);
	return pid;
}

/*
 * Returns the wait status. By then the worker's sockets and locks are free. A worker that outlasts
 * its container is killed: it is stuck in a lingering close, or in reading memory that is slow.
 */
static int wait_for_worker(struct keeper *keeper, pid_t worker)
{
	do {
		bool is_needed = has_notify(keeper) && !keeper->stopping;

		if (!poll_once(keeper, is_needed ? -1 : EXIT_TIMEOUT_MS))
			kill(worker, SIGKILL);
	} while (!keeper->fds[KEEPER_LINK].revents);

	int status = child_wait(worker);

	return MAX(status, 0);
}

/* A container cannot cause a SIGKILL, so that is no crash, unless the worker never got to serve. */
static bool counts_as_crash(const struct keeper *keeper, int status)
{
	bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;

	return !keeper->shared->serving || (status != 0 && !killed);
}

static void sleep_until(int64_t deadline_ms)
{
	int64_t left = deadline_ms - now_ms();

	if (left > 0)
		poll(NULL, 0, (int)left);
}

/* All workers have the same memory layout, so a container that can crash them gets few tries. */
int keeper_run(struct keeper *keeper)
{
	int crashes = 0;

	for (;;) {
		int64_t started = now_ms();
		pid_t worker = fork_worker(keeper);

		if (worker == 0)
			return 1;
		if (worker < 0 && !keeper->replaces)
			return worker;

		int status = worker < 0 ? 0 : wait_for_worker(keeper, worker);
		bool refused =
			!keeper->replaces && !keeper->shared->serving && !WIFSIGNALED(status);

		close_fd(&keeper->fds[KEEPER_LINK].fd);
		if (refused || !container_has_processes(keeper) || keeper->stopping)
			return 0;
		if (now_ms() - started > STABLE_AFTER_MS)
			crashes = 0;
		if (counts_as_crash(keeper, status) && ++crashes == CRASHES_MAX)
			break;
		if (WIFSIGNALED(status))
			log_warning("worker %d died (%s): starting another", worker,
				    strsignal(WTERMSIG(status)));
		sleep_until(started + START_INTERVAL_MS + (int64_t)crashes * BACKOFF_PER_CRASH_MS);
		keeper->replaces = true;
	}
	log_renew_rate();
	return log_failure(-ELOOP,
			   "%d workers in a row have failed, so network calls will fail: restart "
			   "the container",
			   CRASHES_MAX);
}

void keeper_release(struct keeper *keeper)
{
	while (has_notify(keeper))
		remove_notify(keeper, keeper->count - 1);
	free(keeper->fds);
	channel_release(&keeper->channel);
}
