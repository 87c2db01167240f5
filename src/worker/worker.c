/* SPDX-License-Identifier: MIT */
/* A worker's start, its reloads and its event loop. */
#include "worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/events.h"
#include "base/procfs.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/settings.h"
#include "decisions.h"
#include "events/recording.h"
#include "heap.h"

#define RESERVE_TIMEOUT_MS 250
#define RESERVE_RETRY_MS 5

extern const struct sock_fprog worker_allowlist; /* from worker.syscalls */

int worker_reserve_ports(struct b4ns_policy *policy, struct b4ns_error *error)
{
	int64_t deadline = now_ms() + RESERVE_TIMEOUT_MS;
	int r;

	while ((r = b4ns_policy_reserve(policy, error)) == -EADDRINUSE && now_ms() < deadline)
		poll(NULL, 0, RESERVE_RETRY_MS);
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
 * SIGHUP may be sent to every process of this name. It is ignored, which helpers inherit, and also
 * blocked, so that it still reaches the worker's signalfd.
 */
static void reset_signals(void)
{
	const sigset_t blocked = hangup_set();

	for (int number = 1; number < NSIG; number++) {
		bool ignored = number == SIGPIPE || number == SIGXFSZ || number == SIGHUP;

		signal(number, ignored ? SIG_IGN : SIG_DFL);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

int worker_detach(struct b4ns_error *error)
{
	if (setsid() < 0 || chdir("/") < 0)
		return error_set(error, -errno, "cannot detach the worker: %m");
	reset_signals();
	descriptors_silence(STDIN_FILENO);
	descriptors_silence(STDOUT_FILENO);
	descriptors_raise_limit();
	status_raise_limit();
	log_limit_rate();

	int r = privileges_drop();

	if (r == 0)
		r = allowlist_enter(&worker_allowlist);
	if (r < 0)
		return error_set(error, r, "cannot drop the worker's privileges: %m");
	return 0;
}

static int find_memopen(struct b4ns_context *context)
{
	cleanup_free char *path = helper_find("b4ns-memopen");

	/* If it is not found, the library tries the path that it was configured with. */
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
	int r = names_check(&worker->names, fresh, error);

	if (r < 0)
		return r;
	r = b4ns_context_set_rules(worker->context, fresh, error);
	if (r < 0)
		return r;
	r = worker->adopt ? worker->adopt(worker->data, fresh, error) : 0;
	if (r < 0) {
		/*
		 * The caller frees the refused rules, so the context must drop them. If it cannot,
		 * die: the next worker starts with the old ones.
		 */
		if (b4ns_context_set_rules(worker->context, worker_rules(worker), NULL) < 0)
			kill(getpid(), SIGKILL);
		return r;
	}
	names_serve(&worker->names, worker->context, fresh);
	if (worker->relay)
		relay_reload(worker->relay, fresh);
	decisions_serve(worker->context, fresh, worker->names.table, worker->keeper.channel.pid);
	b4ns_policy_free(worker->rules);
	worker->rules = fresh;
	return 0;
}

static void reload(struct worker *worker)
{
	/* Wherever we die in here, one of the two flags makes the next worker reload. */
	worker->keeper.shared->reloading = true;
	worker->keeper.shared->reload_due = false;
	settings_reload(worker->policy, adopt_rules, worker);
	worker->keeper.shared->reloading = false;
}

static int attach_all(struct worker *worker)
{
	struct keeper *keeper = &worker->keeper;

	while (keeper->count > KEEPER_NOTIFY) {
		int r = b4ns_context_attach(worker->context, keeper->fds[--keeper->count].fd);

		if (r < 0)
			return r;
	}
	return 0;
}

/* In each new worker. The journal has whatever an earlier one left. */
static int create_context(struct worker *worker, unsigned traps, struct b4ns_error *error)
{
	int r = b4ns_context_resume(&worker->context, worker->policy, worker->journal,
				    traps | B4NS_SINGLE_THREADED | B4NS_RELAYED | B4NS_SEES_LOOKUPS,
				    error);

	if (r == 0)
		r = settings_restore(adopt_rules, worker, error);
	log_renew_rate();
	if (r < 0)
		return r;
	b4ns_context_set_log(worker->context, log_from_library, NULL, log_max_priority());
	names_serve(&worker->names, worker->context, worker_rules(worker));
	r = find_memopen(worker->context);
	if (r == 0)
		r = attach_all(worker);
	if (r < 0)
		return error_set(error, r, "cannot serve the seccomp descriptor: %m");
	status_serve(worker->context);
	decisions_serve(worker->context, worker_rules(worker), worker->names.table,
			worker->keeper.channel.pid);
	return 0;
}

/* What the keeper holds for all its workers. Consumes notify_fd. */
static int create_shared_state(struct worker *worker, pid_t container, int notify_fd)
{
	int r = keeper_init(&worker->keeper, notify_fd);

	if (r < 0)
		return r;
	r = settings_share();
	if (r < 0)
		return r;
	return b4ns_journal_new(&worker->journal, container);
}

int worker_start(struct worker *worker, const struct status_subject *container, int notify_fd,
		 struct b4ns_error *error)
{
	struct channel *channel = &worker->keeper.channel;
	int r = create_shared_state(worker, container->pid, notify_fd);

	if (r < 0)
		return error_set(error, r, "cannot serve the container of process %d: %m",
				 container->pid);
	channel->pid = container->pid;
	channel->traps = container->traps;
	channel->netns = proc_inode(container->pid, "net/dev");
	worker->names.wanted = recording_takes_all();
	r = names_share(&worker->names, worker->policy, error);
	if (r < 0)
		return r;
	r = worker_reserve_ports(worker->policy, error);
	if (r < 0)
		return r;
	r = status_enter(worker->policy, container, error);
	if (r < 0)
		return r;
	worker->keeper.shared->reload_due = worker->reload;
	r = keeper_run(&worker->keeper);
	if (r > 0)
		return create_context(worker, container->traps, error);
	/* After too many crashes the entry stays, and shows a container without a worker. */
	worker->is_last_process = r != -ELOOP;
	if (r < 0 && r != -ELOOP)
		return error_set(error, r, "cannot start a worker: %m");
	worker_release(worker);
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static bool has_keeper(const struct worker *worker)
{
	struct pollfd hangup = { .fd = worker->keeper.fds[KEEPER_LINK].fd };

	return poll(&hangup, 1, 0) == 0;
}

static void fail_exec(const struct worker *worker, int error)
{
	log_failure(error, "cannot take an exec: %m");
	/*
	 * The keeper has a copy of the notify descriptor, so the exec's calls would wait for ever.
	 * Die, and the next worker inherits that copy.
	 */
	if (has_keeper(worker))
		kill(getpid(), SIGKILL);
}

static void take_exec(struct worker *worker, struct request *request)
{
	int r = b4ns_context_attach(worker->context, take_fd(&request->fds[REQUEST_FD_NOTIFY]));

	if (r < 0)
		fail_exec(worker, r);
	else
		answer_send(request->fds[REQUEST_FD_ANSWER], 0, NULL);
}

/* `received` is the result of receiving it. Returns false once the sender has closed the socket. */
static bool handle_request(struct worker *worker, struct request *request, int received)
{
	if (received == 0 || received == -EAGAIN)
		return received != 0;
	if (received < 0)
		fail_exec(worker, received);
	else if (request->message.kind == REQUEST_RELOAD)
		reload(worker);
	else if (request->message.kind == REQUEST_STOP)
		worker->keeper.stopping = true;
	else
		take_exec(worker, request);
	return true;
}

static bool on_link(void *data)
{
	struct worker *worker = data;
	cleanup_request struct request request;
	int r = request_receive(worker->keeper.fds[KEEPER_LINK].fd, &request);
	bool keeper_lives = handle_request(worker, &request, r);

	worker->is_last_process = !keeper_lives;
	return keeper_lives;
}

static bool on_channel(void *data)
{
	struct worker *worker = data;
	cleanup_request struct request request;
	int r = channel_receive(&worker->keeper.channel, &request);

	return handle_request(worker, &request, r);
}

static bool on_listener(void *channel)
{
	return channel_accept(channel);
}

/*
 * Whoever reads the command's standard error may wait for EOF before it reaps the command. Before
 * Linux 6.11, the worker waits for that reaping, so keeping the descriptor would be a deadlock.
 */
static bool on_command_exit(void *data)
{
	(void)data;
	descriptors_silence(STDERR_FILENO);
	return false;
}

static bool flush_recording(void *data)
{
	const struct worker *worker = data;

	if (recording_is_on()) {
		relay_flush(worker->relay);
		decisions_mark(EVENT_FLUSH);
	}
	return false;
}

static bool on_hangup(void *worker)
{
	const sigset_t hangup = hangup_set();

	if (sigtimedwait(&hangup, NULL, &(struct timespec){ 0 }) > 0)
		reload(worker);
	return true;
}

static int add_watches(int events, struct watch *watches, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int r = watches[i].fd < 0 || !watches[i].ready
				? 0
				: events_add(events, watches[i].fd, EPOLLIN, &watches[i]);

		if (r < 0)
			return r;
	}
	return 0;
}

static bool on_relay(void *data)
{
	struct worker *worker = data;

	dns_follow_host(worker->dns);
	relay_dispatch(worker->relay);
	return true;
}

int worker_get_relay(void *data, struct relay **relay)
{
	struct worker *worker = data;

	if (!worker->relay) {
		int r = relay_new(&worker->relay, worker->policy, worker_rules(worker),
				  worker->names.fd, worker->keeper.replaces);

		if (r < 0)
			return r;
		worker->relay_watch = (struct watch){ relay_fd(worker->relay), on_relay, worker };
		r = worker->events ? add_watches(*worker->events, &worker->relay_watch, 1) : 0;
		if (r < 0) {
			worker->relay_watch.ready = NULL;
			relay_free(take_pointer(worker->relay));
			return r;
		}
	}
	*relay = worker->relay;
	return 0;
}

static void announce_interface(const struct worker *worker)
{
	b4ns_context_set_interface(worker->context, interface_index(worker->interface));
	status_set_interface(interface_is_attached(worker->interface) ? STATUS_INTERFACE_OWN
								      : STATUS_INTERFACE_SHARED);
}

static bool on_interface(void *data)
{
	const struct worker *worker = data;

	interface_dispatch(worker->interface);
	announce_interface(worker);
	return true;
}

int worker_serve_interface(struct worker *worker, bool closed, struct b4ns_error *error)
{
	announce_interface(worker);

	int r = interface_serve(worker->interface, closed, worker_get_relay, worker, error);

	if (r < 0)
		return r;
	worker->interface_watch =
		(struct watch){ interface_fd(worker->interface), on_interface, worker };
	r = worker->events ? add_watches(*worker->events, &worker->interface_watch, 1) : 0;
	return r < 0 ? error_set(error, r, "cannot follow the host's addresses: %m") : 0;
}

static int run_loop(struct worker *worker, int events)
{
	struct channel *channel = &worker->keeper.channel;
	struct watch keepers_duties[] = {
		{ .fd = channel->sock, .ready = on_channel, .data = worker },
		{ .fd = channel->listener, .ready = on_listener, .data = channel },
	};

	while (!worker->keeper.stopping) {
		struct epoll_event event;
		int r = b4ns_context_run(worker->context, events);

		if (r <= 0)
			return r;
		if (!events_next(events, &event))
			continue;

		const struct watch *watch = event.data.ptr;

		if (watch->ready(watch->data))
			continue;
		events_remove(events, watch->fd);
		if (watch->ready != on_link)
			continue;
		/* The keeper has died. */
		r = add_watches(events, keepers_duties, ARRAY_SIZE(keepers_duties));
		if (r < 0)
			return r;
	}

	/* A runtime that kills the container and then stops us must find all cleaned up. */
	return b4ns_context_dispatch(worker->context) != 0;
}

static int serve(struct worker *worker, struct watch *extra, size_t count)
{
	const sigset_t hangup = hangup_set();
	cleanup_close int events = events_open();
	cleanup_close int hangups = -1;

	if (events < 0)
		return events;
	if (settings_have_file()) {
		hangups = signalfd(-1, &hangup, SFD_CLOEXEC);
		if (hangups < 0)
			return -errno;
	}

	__attribute__((cleanup(heap_trimmer_stop))) struct heap_trimmer trimmer;

	/* The container can be served without it. */
	if (heap_trimmer_start(&trimmer) < 0)
		heap_trimmer_stop(&trimmer);

	struct dns *dns = worker->dns;
	struct watch own[] = {
		{ .fd = worker->keeper.fds[KEEPER_LINK].fd, .ready = on_link, .data = worker },
		{ .fd = worker->keeper.command, .ready = on_command_exit },
		{ .fd = recording_summary(), .ready = flush_recording, .data = worker },
		{ .fd = hangups, .ready = on_hangup, .data = worker },
		{ .fd = dns ? dns_fd(dns) : -1, .ready = dns_dispatch, .data = dns },
		{ .fd = trimmer.samples, .ready = heap_trimmer_on_sample, .data = &trimmer },
		{ .fd = trimmer.timer, .ready = heap_trimmer_on_timer, .data = &trimmer },
	};

	int r = add_watches(events, own, ARRAY_SIZE(own));

	if (r == 0)
		r = add_watches(events, &worker->relay_watch, 1);
	if (r == 0)
		r = add_watches(events, &worker->interface_watch, 1);
	if (r == 0)
		r = add_watches(events, extra, count);
	if (r < 0)
		return r;
	worker->events = &events;
	r = run_loop(worker, events);
	worker->events = NULL;
	return r;
}

int worker_serve(struct worker *worker, struct watch *watches, size_t count)
{
	const struct keeper *keeper = &worker->keeper;

	if (keeper->shared->reload_due || keeper->shared->reloading)
		reload(worker);
	keeper->shared->serving = true;
	log_debug("worker %d serves, and its keeper is %d", getpid(), getppid());
	decisions_mark(EVENT_SERVING);
	answer_send(worker->answer, 0, NULL);
	close_fd(&worker->answer);

	int r = serve(worker, watches, count);

	/* An exec may have come just before the end. If there is a keeper, that sees to it. */
	while (r == 0 && worker->is_last_process && !keeper->stopping &&
	       channel_shut_down(&keeper->channel)) {
		on_channel(worker);
		r = serve(worker, watches, count);
	}
	if (r == 0)
		flush_recording(worker);
	return r < 0 ? log_failure(r, "the worker cannot go on: %m") : r;
}

void worker_report_failure(const struct worker *worker, int code, const struct b4ns_error *error)
{
	/* Someone still waits if the first worker died before it could answer. */
	if (answer_send(worker->answer, code, error))
		return;
	if (worker->keeper.replaces)
		log_error("cannot replace the worker: %s", error->message);
	else if (code == -ESRCH)
		log_debug("already gone");
	else
		log_error("refused: %s", error->message);
}

void worker_release(struct worker *worker)
{
	b4ns_context_free(worker->context);
	relay_free(worker->relay);
	dns_free(worker->dns);
	interface_free(worker->interface);
	names_release(&worker->names);
	b4ns_policy_free(worker->rules);
	b4ns_policy_free(worker->policy);
	b4ns_journal_free(worker->journal);
	keeper_release(&worker->keeper);
	if (worker->is_last_process)
		status_leave();
}
