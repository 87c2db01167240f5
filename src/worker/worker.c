/* SPDX-License-Identifier: MIT */
#include "worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/settings.h"

#define RESERVE_PATIENCE_MS 250
#define RESERVE_PAUSE_MS 5

extern const struct sock_fprog worker_allowlist; /* from worker.syscalls */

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
		signal(number, number == SIGPIPE || number == SIGXFSZ || number == SIGHUP
				       ? SIG_IGN
				       : SIG_DFL);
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
	status_raise_limit();
	log_limit_rate();

	int r = privileges_drop() ?: allowlist_enter(&worker_allowlist);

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

const struct b4ns_policy *worker_rules(const struct worker *worker)
{
	return worker->rules ?: worker->policy;
}

static int adopt_rules(void *data, struct b4ns_policy *fresh, struct b4ns_error *error)
{
	struct worker *worker = data;
	int r = b4ns_context_set_rules(worker->context, fresh, error);

	if (r < 0)
		return r;
	r = worker->adopt ? worker->adopt(worker->data, fresh, error) : 0;
	if (r < 0) {
		/* The context cannot keep rules that are to be freed. A successor has the old ones.
		 */
		if (b4ns_context_set_rules(worker->context, worker_rules(worker), NULL) < 0)
			kill(getpid(), SIGKILL);
		return r;
	}
	b4ns_policy_free(worker->rules);
	worker->rules = fresh;
	return 0;
}

static void reload(struct worker *worker)
{
	/* Whenever the worker dies, one of the two tells its successor. */
	worker->keeper.shared->reloading = true;
	worker->keeper.shared->reload_due = false;
	settings_reload(worker->policy, adopt_rules, worker);
	worker->keeper.shared->reloading = false;
}

static int take_over(struct worker *worker, unsigned traps, struct b4ns_error *error)
{
	struct keeper *keeper = &worker->keeper;
	int r = b4ns_context_resume(&worker->context, worker->policy, worker->journal,
				    traps | B4NS_SINGLE_THREADED, error)
			?: settings_restore(adopt_rules, worker, error);

	log_renew_rate();
	if (r < 0)
		return r;
	b4ns_context_set_log(worker->context, log_from_library, NULL, log_max_priority());
	r = find_memopen(worker->context);
	while (r >= 0 && keeper->count > KEEPER_NOTIFY)
		r = b4ns_context_attach(worker->context, keeper->fds[--keeper->count].fd);
	if (r < 0)
		return describe_failure(error, r, "cannot serve the seccomp descriptor: %m");
	status_serve(worker->context);
	return 0;
}

int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error)
{
	int r = keeper_init(&worker->keeper, notify_fd)
			?: settings_share() ?: b4ns_journal_new(&worker->journal, container->pid);

	if (r < 0)
		return describe_failure(error, r, "cannot serve the container of process %d: %m",
					container->pid);
	r = worker_reserve_ports(worker->policy, error);
	if (r < 0)
		return r;
	r = status_enter(worker->policy, container, error);
	if (r < 0)
		return r;
	worker->keeper.shared->reload_due = worker->reload;
	r = keeper_run(&worker->keeper);
	if (r > 0)
		return take_over(worker, container->traps, error);
	/* After giving up, the entry stays, and shows a container without a worker. */
	worker->ends_entry = r != -ELOOP;
	if (r < 0 && r != -ELOOP)
		return describe_failure(error, r, "cannot start a worker: %m");
	worker_release(worker);
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static bool has_keeper(const struct worker *worker)
{
	return poll(&(struct pollfd){ worker->keeper.fds[KEEPER_LINK].fd }, 1, 0) == 0;
}

/* Returns whether more may come. The channel ends when the supervisor does. */
static bool obey(struct worker *worker, int from)
{
	int notify, r = order_receive(from, &notify);
	int failure = notify < 0 ? r : b4ns_context_attach(worker->context, notify);

	if (r > 0 && notify < 0)
		reload(worker);
	if (failure < 0 && failure != -EAGAIN) {
		log_failure(failure, "cannot take an exec: %m");
		/*
		 * The keeper's copy would leave its calls waiting, and a successor inherits that.
		 */
		if (has_keeper(worker))
			kill(getpid(), SIGKILL);
	}
	return r != 0;
}

static bool on_link(void *data)
{
	struct worker *worker = data;

	worker->ends_entry = !obey(worker, worker->keeper.fds[KEEPER_LINK].fd);
	return !worker->ends_entry;
}

static bool on_channel(void *data)
{
	struct worker *worker = data;

	return obey(worker, worker->keeper.channel);
}

/*
 * Whoever reads the command's standard error waits for its end, and may reap
 * the command only then. Before Linux 6.11, the worker waits for that reaping.
 */
static bool on_command_exit(void *data)
{
	(void)data;
	descriptors_silence(STDERR_FILENO);
	return false;
}

static bool on_hangup(void *worker)
{
	const sigset_t hangup = hangup_set();

	if (sigtimedwait(&hangup, NULL, &(struct timespec){ 0 }) > 0)
		reload(worker);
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

static int serve(struct worker *worker, struct watch *extra, size_t count)
{
	const sigset_t hangup = hangup_set();
	cleanup_close int hangups = -1;
	cleanup_close int epoll = epoll_create1(EPOLL_CLOEXEC);

	if (epoll < 0)
		return -errno;
	if (settings_have_file() && (hangups = signalfd(-1, &hangup, SFD_CLOEXEC)) < 0)
		return -errno;

	const struct keeper *keeper = &worker->keeper;
	struct watch channel = { keeper->channel, on_channel, worker };
	struct watch own[] = {
		{ keeper->fds[KEEPER_LINK].fd, on_link, worker },
		{ keeper->command, on_command_exit },
		{ hangups, on_hangup, worker },
		{ worker->dns ? dns_fd(worker->dns) : -1, dns_attend, worker->dns },
	};
	int r = add_watches(epoll, own, ARRAY_SIZE(own)) ?: add_watches(epoll, extra, count);

	while (r >= 0 && (r = b4ns_context_run(worker->context, epoll)) > 0) {
		struct epoll_event event;

		if (epoll_wait(epoll, &event, 1, 0) < 1)
			continue;

		const struct watch *watch = event.data.ptr;

		if (watch->ready(watch->data))
			continue;
		epoll_ctl(epoll, EPOLL_CTL_DEL, watch->fd, NULL);
		if (watch->ready == on_link)
			r = add_watches(epoll, &channel, 1);
	}
	return r;
}

int worker_serve(struct worker *worker, struct watch *watches, size_t count)
{
	const struct keeper *keeper = &worker->keeper;

	if (keeper->shared->reload_due || keeper->shared->reloading)
		reload(worker);
	keeper->shared->serving = true;
	log_debug("worker %d serves, and its keeper is %d", getpid(), getppid());

	int r = serve(worker, watches, count);

	/* An exec that came just before the end is served: by a successor, if there is a keeper. */
	while (r >= 0 && worker->ends_entry && orders_close(keeper->channel)) {
		on_channel(worker);
		r = serve(worker, watches, count);
	}
	return r < 0 ? log_failure(r, "the worker cannot go on: %m") : 0;
}

void worker_release(struct worker *worker)
{
	b4ns_context_free(worker->context);
	b4ns_policy_free(worker->rules);
	b4ns_policy_free(worker->policy);
	dns_free(worker->dns);
	b4ns_journal_free(worker->journal);
	keeper_release(&worker->keeper);
	if (worker->ends_entry)
		status_leave();
}
