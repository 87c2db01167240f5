/* SPDX-License-Identifier: MIT */
#include "worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

#include "cleanup.h"
#include "clock.h"
#include "descriptors.h"
#include "helper.h"
#include "log.h"
#include "privileges.h"

#define RESERVE_PATIENCE_MS 250
#define RESERVE_PAUSE_MS 5

int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error)
{
	int64_t deadline = now_ms() + RESERVE_PATIENCE_MS;
	int r;

	while ((r = b4ns_policy_reserve(policy, error)) == -EADDRINUSE && now_ms() < deadline)
		poll(NULL, 0, RESERVE_PAUSE_MS);
	return r;
}

static void reset_signals(void)
{
	sigset_t none;

	/* SIGHUP is a request to reload, and may be sent to every process of this name. */
	for (int number = 1; number < NSIG; number++)
		signal(number, number == SIGPIPE || number == SIGHUP ? SIG_IGN : SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int worker_detach(struct b4ns_error *error)
{
	if (setsid() < 0 || chdir("/") < 0)
		return describe_failure(error, -errno, "cannot detach the worker: %m");
	reset_signals();
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);
	descriptors_raise_limit();
	log_limit_rate();

	int r = privileges_drop();

	return r < 0 ? describe_failure(error, r, "cannot drop the worker's privileges: %m") : 0;
}

static int find_memopen(struct b4ns_context *context)
{
	cleanup_free char *path = helper_find("b4ns-memopen");

	/* Without one, the library knows where it was meant to be installed. */
	return path ? b4ns_context_set_memopen(context, path) : 0;
}

static void log_from_library(void *data, int priority, const char *message)
{
	(void)data;
	log_at(priority, "%s", message);
}

int worker_context_new(struct b4ns_context **context, struct b4ns_policy *policy, pid_t pid,
		       unsigned traps, int notify_fd, struct b4ns_error *error)
{
	cleanup_close int notify = notify_fd;
	int r = b4ns_context_new(context, policy, pid, traps | B4NS_SINGLE_THREADED, error);

	if (r < 0)
		return r;
	b4ns_context_set_log(*context, log_from_library, NULL, log_max_priority());
	r = find_memopen(*context);
	if (r >= 0)
		r = b4ns_context_attach(*context, take_fd(&notify));
	if (r < 0) {
		b4ns_context_free(take_pointer(*context));
		return describe_failure(error, r, "cannot serve the seccomp descriptor: %m");
	}
	log_debug("worker %d serves process %d", getpid(), pid);
	return 0;
}

static int serve(struct b4ns_context *context, struct watch *watches, size_t count)
{
	cleanup_close int epoll = or_errno(epoll_create1(EPOLL_CLOEXEC));
	struct epoll_event event;
	int r;

	if (epoll < 0)
		return epoll;
	for (size_t i = 0; i < count; i++) {
		event = (struct epoll_event){ EPOLLIN, { .ptr = &watches[i] } };
		if (epoll_ctl(epoll, EPOLL_CTL_ADD, watches[i].fd, &event) < 0)
			return -errno;
	}
	while ((r = b4ns_context_run(context, count ? epoll : -1)) > 0) {
		if (epoll_wait(epoll, &event, 1, 0) < 1)
			continue;

		struct watch *watch = event.data.ptr;

		if (!watch->ready(watch->data)) {
			epoll_ctl(epoll, EPOLL_CTL_DEL, watch->fd, NULL);
			count--;
		}
	}
	return r;
}

int worker_serve(struct b4ns_context *context, struct watch *watches, size_t count)
{
	int r = serve(context, watches, count);

	return r < 0 ? log_failure(r, "the worker cannot go on, so network calls will fail: %m")
		     : 0;
}
