/* SPDX-License-Identifier: MIT */
/* A keeper of the supervisor from the fork on, and then each of its workers. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "engine/admission.h"
#include "engine/engine.h"
#include "kill.h"
#include "supervisor.h"
#include "worker/worker.h"

static int check_traps(unsigned needed, unsigned traps, struct b4ns_error *error)
{
	static const struct {
		unsigned trap;
		const char *user;
	} uses[] = {
		{ B4NS_TRAP_UDP, "--udp" },
		{ B4NS_TRAP_UNIX, "a unix: path" },
		{ B4NS_TRAP_NAMES, "a published port, a route or a shortcut" },
	};

	/* Under a foreign profile, sockets show the host's names, and work. */
	if (!(traps & B4NS_TRAP_CORE))
		needed &= ~B4NS_TRAP_NAMES;
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (uses[i].trap & needed & ~traps)
			return describe_failure(
				error, -EINVAL,
				"its seccomp profile lacks a trap that %s needs: print it again "
				"with the supervisor's flags and --print-profile=BASE, with the "
				"container's own flags in BASE's listenerMetadata",
				uses[i].user);
	return 0;
}

/* What a keeper, and then each of its workers, has beside the worker's own. */
struct service {
	struct worker worker;
	struct neighbourhood hood;
	struct engine_container container;
	struct engine *engine;
	int process; /* a pidfd of the container's first process */
	int netns;   /* the library's, once it has been found, until the DNS relay has entered */
	pid_t caller;
};

static void kill_container(void *data, const struct b4ns_error *error)
{
	const struct service *service = data;

	log_renew_rate();
	if (refusal_is_of_exec(service->container.pid)) {
		log_error("refused an exec: %s", error->message);
		return;
	}
	log_error("killed the container: %s", error->message);
	refusal_kill_process(service->process);
}

/* Lookups lead outside, so a network that its engine has closed gets them with an --allow. */
static void start_dns(struct service *service)
{
	if (service->worker.dns && service->netns >= 0 && engine_may_open(service->engine))
		dns_enter(service->worker.dns, take_fd(&service->netns), service->caller);
}

static void on_found(void *data, int netns_fd, pid_t caller)
{
	struct service *service = data;

	engine_enter(service->engine, netns_fd, caller);
	service->netns = netns_fd;
	service->caller = caller;
	start_dns(service);
	service->caller = service->container.pid; /* the other may have gone by a reload */
}

static int on_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	const struct service *service = data;

	return service->worker.dns ? dns_clash(service->worker.dns, local, type, release) : 0;
}

static int on_reload(void *data, const struct b4ns_policy *rules, struct b4ns_error *error)
{
	struct service *service = data;
	int r = engine_set_rules(service->engine, rules, error);

	if (r >= 0)
		start_dns(service);
	return r;
}

/* In each worker. */
static int join_network(struct service *service, struct b4ns_error *error)
{
	struct worker *worker = &service->worker;
	int r = engine_new(&service->engine, &service->container, worker_rules(worker));

	if (r < 0)
		return describe_failure(error, r, "cannot follow its network: %m");
	if (flag_dns && (r = dns_new(&worker->dns, worker->context)) < 0)
		return describe_failure(error, r, "cannot start the DNS relay: %m");
	b4ns_context_set_network(worker->context, on_found, on_clash, service);
	b4ns_context_set_paths(worker->context, engine_find_path, service->engine);
	worker->adopt = on_reload;
	worker->data = service;
	return 0;
}

static int serve(struct service *service)
{
	struct watch watches[] = {
		{ service->hood.events, neighbourhood_attend, &service->hood },
		{ engine_fd(service->engine), engine_attend, service->engine },
	};

	if (!(service->container.traps & B4NS_TRAP_CORE) && !service->worker.keeper.replaces)
		log_warning(
			"its seccomp profile is not b4ns's, so side doors to the host's network "
			"are open: use one from --print-profile");
	return worker_serve(&service->worker, watches, ARRAY_SIZE(watches));
}

/* In the keeper, once the container exists. */
static void describe_container(struct service *service, const struct assignment *assignment)
{
	const struct reservation *booking = assignment->booking;

	service->container = (struct engine_container){
		.pid = assignment->first.pid,
		.keeper = getpid(),
		.traps = assignment->first.traps,
		.under_engine = assignment->under_engine,
		.booked = booking != NULL,
		.no_network = booking && booking->no_network,
		.dns = flag_dns,
		.traits = { .net_admin = booking && booking->net_admin,
			    .pod_infra = booking && booking->pod_infra },
		.refuse = kill_container,
		.data = service,
	};
	admission_describe_rules(&service->container.traits, service->worker.policy);
	service->process = (int)syscall(SYS_pidfd_open, service->container.pid, 0);
}

int serve_container(struct b4ns_policy *policy, const struct reach *reach,
		    struct assignment *assignment, int channel)
{
	struct service service = { { policy, { channel, -1 } }, .netns = -1 };
	struct worker *worker = &service.worker;
	const struct engine_container *container = &service.container;
	struct b4ns_error error = { "" };
	int served = -ECANCELED, r = worker_detach(&error);

	if (r >= 0)
		r = flags_parse_metadata(assignment->flags,
					 assignment->booking ? RESERVATION_SYSCTL : SOURCE_METADATA,
					 policy, &error);

	unsigned needed = b4ns_policy_traps(policy) | reach_traps(reach);

	if (assignment->booking)
		r = booking_serve(assignment, channel, r, policy, needed, &worker->reload, &error);
	describe_container(&service, assignment);

	const struct status_subject subject = { container->pid, container->traps, assignment->id,
						.traits = container->traits };
	cleanup_close int foreign = container->traps || !container->pid
					    ? -1
					    : fcntl(assignment->fd, F_DUPFD_CLOEXEC, 0);

	if (r >= 0)
		r = check_traps(needed, container->traps, &error);
	if (r >= 0)
		r = engine_admit(container, policy, &error);
	if (r >= 0)
		r = neighbourhood_open(&service.hood, container->pid, &error);
	if (r >= 0)
		r = worker_start(worker, &subject, take_fd(&assignment->fd), &error);
	if (r >= 0)
		r = join_network(&service, &error);
	if (r >= 0) {
		r = neighbourhood_join(&service.hood, worker->context, reach, &error);
		if (r >= 0) {
			close_fd(&foreign);
			served = serve(&service);
		}
		neighbourhood_leave(&service.hood);
	}
	if (r < 0 && r != -ESRCH && !worker->keeper.replaces &&
	    refusal_needs_kill(container->pid, container->under_engine))
		refusal_kill_process(service.process);
	close_fd(&assignment->fd);
	close_fd(&service.process);
	worker_release(worker);
	engine_free(service.engine, served >= 0);
	if (r < 0 && worker->keeper.replaces)
		return log_failure(r, "cannot replace the worker: %s", error.message);
	if (r == -ESRCH) {
		log_debug("already gone");
		return 0;
	}
	if (r >= 0)
		return served;
	log_error("refused: %s", error.message);
	shutdown(channel, SHUT_RDWR);
	if (foreign >= 0)
		refusal_kill(foreign);
	return r;
}
