/* SPDX-License-Identifier: MIT */
/*
 * Serving one container: the keeper's checks, and then in each worker the wiring between the
 * library, the engine's network, the DNS relay and the peers.
 */
#include "serve.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "engine/admission.h"
#include "engine/engine.h"
#include "kill.h"
#include "reservation.h"
#include "worker/worker.h"

struct service {
	/* Set up by the keeper, and inherited by each worker. */
	struct keeper_args *args;
	const struct shortcut_scope *scope;
	struct worker worker;
	struct engine_container container;
	struct peering peering;
	int pidfd;	    /* of the container's first process */
	int foreign_notify; /* a copy for kill_first_caller, until the worker serves; or -1 */

	/* Each worker's own. */
	struct engine *engine;
	int netns;    /* from when the library finds it until the DNS relay takes it, or -1 */
	pid_t caller; /* a process in that namespace */
};

/* ---- In the keeper ---- */

static unsigned needed_traps(const struct service *service)
{
	return b4ns_policy_traps(service->worker.policy) | shortcut_scope_traps(service->scope);
}

static int check_traps(unsigned needed, unsigned traps, struct b4ns_error *error)
{
	static const struct {
		unsigned trap;
		const char *feature;
	} uses[] = {
		{ .trap = B4NS_TRAP_UDP, .feature = "--udp" },
		{ .trap = B4NS_TRAP_UNIX, .feature = "a unix: path" },
		{ .trap = B4NS_TRAP_NAMES, .feature = "a published port, a route or a shortcut" },
	};
	unsigned missing = needed & ~traps;

	/* Under a foreign profile getsockname shows the host's address, but sockets still work. */
	if (!(traps & B4NS_TRAP_CORE))
		missing &= ~B4NS_TRAP_NAMES;
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (missing & uses[i].trap)
			return error_set(
				error, -EINVAL,
				"its seccomp profile lacks a trap that %s needs: print it again "
				"with the supervisor's flags and --print-profile=BASE, with the "
				"container's own flags in BASE's listenerMetadata",
				uses[i].feature);
	return 0;
}

/* The container's flags may come from its image, so they are parsed only after worker_detach. */
static int detach_and_parse_flags(struct service *service, struct b4ns_error *error)
{
	const struct keeper_args *args = service->args;
	const char *source = args->reservation ? RESERVATION_SYSCTL : SOURCE_METADATA;
	int r = worker_detach(error);

	if (r < 0)
		return r;
	return flags_parse_metadata(args->flags, source, service->worker.policy, error);
}

/* On success, service->args has the container's first hand-over. */
static int await_container(struct service *service, struct b4ns_error *error)
{
	struct keeper_args *args = service->args;
	int r = detach_and_parse_flags(service, error);

	if (!args->reservation)
		return r;
	if (r < 0) {
		reservation_refuse(args->fd, error);
		return r;
	}
	r = reservation_grant(args, service->worker.policy, needed_traps(service), error);
	if (r < 0)
		return r;
	return reservation_await_handover(args, service->worker.keeper.channel,
					  &service->worker.reload);
}

/* The engine has found that the egress rules cannot be enforced after all. */
static void on_refusal(void *data, const struct b4ns_error *error)
{
	const struct service *service = data;

	log_renew_rate();
	if (kill_would_hit_served_container(service->container.pid)) {
		log_error("refused an exec: %s", error->message);
		return;
	}
	log_error("killed the container: %s", error->message);
	kill_by_pidfd(service->pidfd);
}

static void describe_container(struct service *service)
{
	const struct keeper_args *args = service->args;
	struct engine_container *container = &service->container;

	*container = (struct engine_container){
		.pid = args->handover.pid,
		.keeper = getpid(),
		.traps = args->handover.traps,
		.under_engine = args->under_engine,
		.dns = flag_dns,
		.refuse = on_refusal,
		.data = service,
	};
	if (args->reservation) {
		container->config_known = true;
		container->no_network = args->reservation->no_network;
		container->traits.net_admin = args->reservation->net_admin;
		container->traits.pod_infra = args->reservation->pod_infra;
	}
	admission_describe_rules(&container->traits, service->worker.policy);
}

/* Opens what a refusal needs in order to stop the container. */
static void prepare_to_kill(struct service *service)
{
	const struct engine_container *container = &service->container;

	if (!container->pid)
		return;
	service->pidfd = (int)syscall(SYS_pidfd_open, container->pid, 0);
	if (!container->traps)
		service->foreign_notify = fcntl(service->args->fd, F_DUPFD_CLOEXEC, 0);
}

/* Success is returned in each worker. The keeper stays in worker_start. */
static int run_keeper(struct service *service, struct b4ns_error *error)
{
	const struct engine_container *container = &service->container;
	int r = await_container(service, error);

	describe_container(service);
	prepare_to_kill(service);
	if (r < 0)
		return r;
	r = check_traps(needed_traps(service), container->traps, error);
	if (r < 0)
		return r;
	r = engine_admit(container, service->worker.policy, error);
	if (r < 0)
		return r;
	r = peering_prepare(&service->peering, container->pid, error);
	if (r < 0)
		return r;

	const struct status_subject subject = {
		.pid = container->pid,
		.traps = container->traps,
		.id = service->args->id,
		.traits = container->traits,
	};

	return worker_start(&service->worker, &subject, take_fd(&service->args->fd), error);
}

/* ---- In each worker ---- */

/* DNS queries leave the network, so one that the engine has closed needs an --allow for them. */
static void start_dns_if_allowed(struct service *service)
{
	if (service->worker.dns && service->netns >= 0 && engine_may_open(service->engine))
		dns_enter(service->worker.dns, take_fd(&service->netns), service->caller);
}

static void on_network_found(void *data, int netns, pid_t caller)
{
	struct service *service = data;

	engine_enter(service->engine, netns, caller);
	service->netns = netns;
	service->caller = caller;
	start_dns_if_allowed(service);
	/* If a reload starts the relay later, this caller may have exited by then. */
	service->caller = service->container.pid;
}

static int on_bind_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	const struct service *service = data;

	return service->worker.dns ? dns_clash(service->worker.dns, local, type, release) : 0;
}

static int on_reload(void *data, const struct b4ns_policy *rules, struct b4ns_error *error)
{
	struct service *service = data;
	int r = engine_set_rules(service->engine, rules, error);

	if (r < 0)
		return r;
	start_dns_if_allowed(service);
	return 0;
}

static int set_up_worker(struct service *service, struct b4ns_error *error)
{
	struct worker *worker = &service->worker;
	int r = engine_new(&service->engine, &service->container, worker_rules(worker));

	if (r < 0)
		return error_set(error, r, "cannot follow its network: %m");
	if (flag_dns) {
		r = dns_new(&worker->dns, worker->context);
		if (r < 0)
			return error_set(error, r, "cannot start the DNS relay: %m");
	}
	b4ns_context_set_network(worker->context, on_network_found, on_bind_clash, service);
	b4ns_context_set_paths(worker->context, engine_find_path, service->engine);
	worker->adopt = on_reload;
	worker->data = service;
	return peering_join(&service->peering, worker->context, service->scope, error);
}

/* Returns 0 once the container has ended. */
static int run_worker(struct service *service)
{
	struct watch watches[] = {
		{
			.fd = service->peering.events,
			.ready = peering_dispatch,
			.data = &service->peering,
		},
		{
			.fd = engine_fd(service->engine),
			.ready = engine_dispatch,
			.data = service->engine,
		},
	};

	close_fd(&service->foreign_notify);
	if (!(service->container.traps & B4NS_TRAP_CORE) && !service->worker.keeper.replaces)
		log_warning("its seccomp profile is not b4ns's, so the container can bypass b4ns "
			    "on a host socket: use one from --print-profile");
	return worker_serve(&service->worker, watches, ARRAY_SIZE(watches));
}

/* ---- In either ---- */

/* Frees the container's host ports and notify descriptors, among the rest. */
static void release(struct service *service)
{
	peering_leave(&service->peering);
	close_fd(&service->args->fd);
	close_fd(&service->pidfd);
	worker_release(&service->worker);
}

static int fail_to_start(struct service *service, int code, const struct b4ns_error *error)
{
	const struct engine_container *container = &service->container;
	bool is_replacement = service->worker.keeper.replaces;
	int channel = service->worker.keeper.channel;

	if (!is_replacement && code != -ESRCH &&
	    kill_is_needed(container->pid, container->under_engine))
		kill_by_pidfd(service->pidfd);
	release(service);
	engine_free(service->engine);

	/* The keeper will try another worker. */
	if (is_replacement)
		return log_failure(code, "cannot replace the worker: %s", error->message);
	if (code == -ESRCH) {
		log_debug("already gone");
		return 0;
	}
	log_error("refused: %s", error->message);
	/* kill_first_caller may wait for long, and the supervisor must not send us more. */
	shutdown(channel, SHUT_RDWR);
	if (service->foreign_notify >= 0)
		kill_first_caller(service->foreign_notify);
	return code;
}

int serve_container(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		    struct keeper_args *args, int channel)
{
	struct service service = {
		.args = args,
		.scope = scope,
		.worker = { .policy = policy, .keeper = { .channel = channel, .command = -1 } },
		.pidfd = -1,
		.foreign_notify = -1,
		.netns = -1,
	};
	struct b4ns_error error = { .message = "" };
	int r = run_keeper(&service, &error);

	if (r < 0)
		return fail_to_start(&service, r, &error);
	r = set_up_worker(&service, &error);
	if (r < 0)
		return fail_to_start(&service, r, &error);

	r = run_worker(&service);
	release(&service);
	/* After a failure the container is still running, and still needs its firewall. */
	if (r >= 0)
		engine_remove_firewall(service.engine);
	engine_free(service.engine);
	return r;
}
