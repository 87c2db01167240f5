/* SPDX-License-Identifier: MIT */
#include "worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "cleanup.h"
#include "clock.h"
#include "descriptors.h"
#include "helper.h"
#include "log.h"
#include "privileges.h"
#include "settings.h"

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

static sigset_t hangup_set(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	return set;
}

/*
 * SIGHUP may be sent to every process of this name. Helpers inherit that it is
 * ignored, while here, being blocked, it still reaches a signalfd.
 */
static void reset_signals(void)
{
	const sigset_t blocked = hangup_set();

	for (int number = 1; number < NSIG; number++)
		signal(number, number == SIGPIPE || number == SIGHUP ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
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

int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error)
{
	cleanup_close int notify = notify_fd;
	int r = worker_reserve_ports(worker->policy, error);

	if (r >= 0)
		r = b4ns_context_new(&worker->context, worker->policy, container->pid,
				     container->traps | B4NS_SINGLE_THREADED, error);
	if (r < 0)
		return r;
	b4ns_context_set_log(worker->context, log_from_library, NULL, log_max_priority());
	r = find_memopen(worker->context);
	if (r >= 0)
		r = b4ns_context_attach(worker->context, take_fd(&notify));
	if (r < 0)
		return describe_failure(error, r, "cannot serve the seccomp descriptor: %m");
	status_enter(worker->context, worker->policy, container);
	log_debug("worker %d serves process %d", getpid(), container->pid);
	return 0;
}

static int adopt_rules(void *data, struct b4ns_policy *fresh, struct b4ns_error *error)
{
	struct worker *worker = data;
	int r = b4ns_context_set_rules(worker->context, fresh, error);

	if (r < 0)
		return r;
	b4ns_policy_free(worker->rules);
	worker->rules = fresh;
	return 0;
}

void worker_reload(struct worker *worker)
{
	settings_reload(worker->policy, adopt_rules, worker);
}

static bool on_hangup(void *worker)
{
	const sigset_t hangup = hangup_set();

	if (sigtimedwait(&hangup, NULL, &(struct timespec){ 0 }) > 0)
		worker_reload(worker);
	return true;
}

static int add_watches(int epoll, struct watch *watches, size_t count)
{
	for (struct watch *watch = watches; count--; watch++)
		if (watch->fd >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, watch->fd,
						&(struct epoll_event){ EPOLLIN, { watch } }) < 0)
			return -errno;
	return 0;
}

static int serve(struct worker *worker, struct watch *watches, size_t count)
{
	const sigset_t hangup = hangup_set();
	cleanup_close int hangups = -1;
	cleanup_close int epoll = epoll_create1(EPOLL_CLOEXEC);

	if (epoll < 0)
		return -errno;
	if (settings_have_file() && (hangups = signalfd(-1, &hangup, SFD_CLOEXEC)) < 0)
		return -errno;

	struct watch own[] = {
		{ hangups, on_hangup, worker },
		{ worker->dns ? dns_fd(worker->dns) : -1, dns_attend, worker->dns },
	};
	int r = add_watches(epoll, own, ARRAY_SIZE(own)) ?: add_watches(epoll, watches, count);

	while (r >= 0 && (r = b4ns_context_run(worker->context, epoll)) > 0) {
		struct epoll_event event;

		if (epoll_wait(epoll, &event, 1, 0) < 1)
			continue;

		const struct watch *watch = event.data.ptr;

		if (!watch->ready(watch->data))
			epoll_ctl(epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	}
	return r;
}

int worker_serve(struct worker *worker, struct watch *watches, size_t count)
{
	int r = serve(worker, watches, count);

	return r < 0 ? log_failure(r, "the worker cannot go on, so network calls will fail: %m")
		     : 0;
}

void worker_release(struct worker *worker)
{
	b4ns_context_free(worker->context);
	b4ns_policy_free(worker->rules);
	b4ns_policy_free(worker->policy);
	dns_free(worker->dns);
	status_leave();
}
