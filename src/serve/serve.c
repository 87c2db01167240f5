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
#include "base/procfs.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "engine/admission.h"
#include "engine/inspect.h"
#include "kill.h"
#include "worker/resolver_daemons.h"

struct service {
	/* Set up by the keeper, and inherited by each worker. */
	struct serve_args args;
	struct worker *worker; /* these two point into args */
	struct engine_container *container;
	struct peering peering;
	int pidfd;	    /* of the container's first process */
	int foreign_notify; /* a copy for kill_first_caller, until the worker serves; or -1 */

	/* Each worker's own. */
	struct engine *engine;
	int netns;    /* from when the library finds it until the DNS relay takes it, or -1 */
	pid_t caller; /* a process in that namespace */
	bool has_entered;
	unsigned interface; /* the index of b4ns's link in that namespace, whoever made it; or 0 */
	struct b4ns_error *refusal; /* while the first process waits for our answer, or NULL */
};

/* ---- In the keeper ---- */

static unsigned needed_traps(const struct service *service)
{
	return b4ns_policy_traps(service->worker->policy) |
	       shortcut_scope_traps(service->args.scope);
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

/* The engine has found that the egress rules cannot be enforced after all. */
static void on_refusal(void *data, const struct b4ns_error *error)
{
	const struct service *service = data;

	if (service->refusal) {
		*service->refusal = *error;
		return;
	}
	log_renew_rate();
	if (kill_would_hit_served_container(service->container->pid)) {
		log_error("refused an exec: %s", error->message);
		return;
	}
	log_error("killed the container: %s", error->message);
	kill_by_pidfd(service->pidfd);
}

static void on_interface_found(void *data, unsigned index)
{
	struct service *service = data;

	service->interface = index;
	if (service->worker->interface)
		return;
	b4ns_context_set_interface(service->worker->context, index);
	status_set_interface(index ? STATUS_INTERFACE_SHARED
				   : service->container->traits.interface);
}

static bool has_interface(void *data)
{
	const struct service *service = data;

	return interface_is_attached(service->worker->interface);
}

/* Settings for all containers never open a network that an engine has closed. */
static bool asks_for_interface(const struct service *service)
{
	int setting = b4ns_policy_interface(service->worker->policy);

	return setting == B4NS_INTERFACE_ON ||
	       (setting == B4NS_INTERFACE_ON_BY_DEFAULTS && !service->container->under_engine);
}

/* Until we have looked at its namespace. */
static enum status_interface expected_interface(const struct service *service)
{
	if (b4ns_policy_interface(service->worker->policy) == B4NS_INTERFACE_OFF)
		return STATUS_INTERFACE_OFF;
	if (service->container->has_link)
		return STATUS_INTERFACE_HAS_NETWORK;
	return asks_for_interface(service) ? STATUS_INTERFACE_UNKNOWN : STATUS_INTERFACE_UNASKED;
}

/* Opens what a refusal needs in order to stop the container. */
static void prepare_to_kill(struct service *service)
{
	const struct engine_container *container = service->container;

	if (!container->pid || service->args.notify < 0)
		return;
	service->pidfd = (int)syscall(SYS_pidfd_open, container->pid, 0);
	if (!container->traps)
		service->foreign_notify = fcntl(service->args.notify, F_DUPFD_CLOEXEC, 0);
}

static void service_init(struct service *service, const struct serve_args *args)
{
	*service = (struct service){
		.args = *args,
		.worker = &service->args.worker,
		.container = &service->args.container,
		.pidfd = -1,
		.foreign_notify = -1,
		.netns = -1,
	};
	service->container->keeper = getpid();
	service->container->dns = flag_dns;
	service->container->refuse = on_refusal;
	service->container->asks_for_interface = asks_for_interface(service);
	service->container->traits.interface = expected_interface(service);
	service->container->found_interface = on_interface_found;
	service->container->has_interface = has_interface;
	service->container->data = service;
	admission_describe_rules(&service->container->traits, service->worker->policy);
	prepare_to_kill(service);
}

/* Success is returned in each worker. The keeper stays in worker_start. */
static int run_keeper(struct service *service, struct b4ns_error *error)
{
	const struct engine_container *container = service->container;
	int r = check_traps(needed_traps(service), container->traps, error);

	if (r < 0)
		return r;
	r = engine_admit(container, service->worker->policy, error);
	if (r < 0)
		return r;
	r = admission_check_ports(service->worker->policy,
				  container->asks_for_interface || container->has_link, error);
	if (r < 0)
		return r;
	r = peering_prepare(&service->peering, container->pid, error);
	if (r < 0)
		return r;

	const struct status_subject subject = {
		.pid = container->pid,
		.traps = container->traps,
		.id = service->args.id,
		.command = service->args.command,
		.bundle = service->args.bundle,
		.forwarder_note = service->args.forwarder_note,
		.traits = container->traits,
	};

	return worker_start(service->worker, &subject, take_fd(&service->args.notify), error);
}

/* ---- In each worker ---- */

/* DNS queries leave the network, so one that the engine has closed needs an --allow for them. */
static void start_dns_if_allowed(struct service *service)
{
	if (service->worker->dns && service->netns >= 0 && engine_may_open(service->engine))
		dns_enter(service->worker->dns, take_fd(&service->netns), service->caller,
			  service->interface || service->worker->interface);
}

enum status_interface serve_report_no_interface(const struct b4ns_policy *policy, int code,
						const struct b4ns_error *cause)
{
	bool is_expected = code == -EISCONN || (code == -ENODEV && b4ns_policy_interface(policy) ==
									   B4NS_INTERFACE_UNSET);

	log_at(is_expected ? LOG_DEBUG : LOG_WARNING, "no interface: %s", cause->message);
	if (code == -EISCONN)
		return STATUS_INTERFACE_HAS_NETWORK;
	return code == -ENODEV ? STATUS_INTERFACE_NO_TUN : STATUS_INTERFACE_FAILED;
}

static void open_interface(struct service *service, int netns, struct b4ns_error *cause)
{
	struct worker *worker = service->worker;
	int r = interface_open(&worker->interface, netns, worker->policy, cause);

	if (r == -EBUSY)
		error_copy(cause, r, "another container of its network has the interface");
	if (worker->interface)
		r = worker_serve_interface(worker, service->container->under_engine, cause);
	if (r == 0)
		return;
	service->container->traits.interface = serve_report_no_interface(worker->policy, r, cause);
	status_set_interface(service->container->traits.interface);
	interface_remove(worker->interface);
	interface_free(take_pointer(worker->interface));
}

/* Only the first call counts. May refuse the container. */
static void enter(struct service *service, int netns, pid_t caller)
{
	const struct engine_container *container = service->container;
	const struct worker *worker = service->worker;
	struct b4ns_error cause = { .message = "it has a network" }, error;

	if (service->has_entered)
		return;
	service->has_entered = true;
	if (container->asks_for_interface && !container->has_link)
		open_interface(service, netns, &cause);
	engine_enter(service->engine, netns, caller);
	/* A runtime's container may have come with a link that is ours, and so with no network. */
	if (container->has_link && service->interface && !container->under_engine && !flag_dns)
		resolver_daemons_deny(worker->context);
	/* Whoever made it may end first. */
	if (container->has_link && service->interface &&
	    b4ns_policy_interface(worker->policy) != B4NS_INTERFACE_OFF &&
	    (container->asks_for_interface || !container->under_engine))
		open_interface(service, netns, &cause);
	/* A replacement may have to wait until its predecessor's relay has ended. */
	if (!interface_is_attached(worker->interface) && !worker->keeper.replaces &&
	    interface_check_unneeded(worker->policy, cause.message, &error) < 0)
		engine_refuse(service->engine, &error);
}

static void on_network_found(void *data, int netns, pid_t caller)
{
	struct service *service = data;

	enter(service, netns, caller);
	service->netns = netns;
	service->caller = caller;
	start_dns_if_allowed(service);
	/* If a reload starts the relay later, this caller may have exited by then. */
	service->caller = service->container->pid;
}

static int on_bind_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	const struct service *service = data;

	return service->worker->dns ? dns_clash(service->worker->dns, local, type, release) : 0;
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

/*
 * An interface cannot wait for a trapped call, since a program may list its addresses first, or
 * only send. But an engine may add a network until the container starts.
 */
static bool can_open_interface_early(const struct service *service)
{
	const struct engine_container *container = service->container;

	if (service->worker->keeper.replaces)
		return container->asks_for_interface || container->has_link;
	if (container->has_link) {
		struct netns_members others;

		netns_members_of_process(&others, &container->traits, container->pid);
		return others.has_interface;
	}
	/* Otherwise, what capabilities it has does not show yet. */
	return container->asks_for_interface && container->config_known &&
	       (container->no_network || process_has_network(container->pid));
}

/*
 * Installs the firewall now, so that a container whose rules cannot be enforced never starts. A
 * pod's infra container makes no call that would bring it, and its rules must also hold for a
 * member that runs without b4ns.
 */
static int enter_early(struct service *service, struct b4ns_error *error)
{
	const struct engine_container *container = service->container;
	const bool waits = service->args.netns >= 0;
	const bool must = container->traits.restricted && (waits || container->traits.pod_infra);
	cleanup_close int opened = -1;

	if (!must && !can_open_interface_early(service) &&
	    !((waits || container->has_link) && interface_needed_for(service->worker->policy)))
		return 0;
	if (!waits)
		opened = proc_open(container->pid, O_RDONLY, "ns/net");
	if (!waits && opened < 0)
		return must ? error_set(error, opened,
					"cannot open the pod's network namespace: %m")
			    : 0;
	*error->message = '\0';
	service->refusal = service->worker->keeper.replaces ? NULL : error;
	enter(service, waits ? service->args.netns : opened, container->pid);
	service->refusal = NULL;
	return *error->message ? -EPERM : 0;
}

static int set_up_worker(struct service *service, struct b4ns_error *error)
{
	struct worker *worker = service->worker;
	int r = engine_new(&service->engine, service->container, worker_rules(worker));

	if (r < 0)
		return error_set(error, r, "cannot follow its network: %m");
	if (flag_dns) {
		r = dns_new(&worker->dns, worker->context, worker_get_relay, worker);
		if (r < 0)
			return error_set(error, r, "cannot start the DNS relay: %m");
	}
	b4ns_context_set_network(worker->context, on_network_found, on_bind_clash, service);
	b4ns_context_set_paths(worker->context, engine_find_path, service->engine);
	worker->adopt = on_reload;
	worker->data = service;
	r = peering_join(&service->peering, worker->context, service->args.scope, error);
	if (r < 0)
		return r;
	return enter_early(service, error);
}

/* Returns as worker_serve does. */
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
	if (!(service->container->traps & B4NS_TRAP_CORE) && !service->worker->keeper.replaces)
		log_warning("its seccomp profile is not b4ns's, so the container can bypass b4ns "
			    "on a host socket: use one from --print-profile");
	return worker_serve(service->worker, watches, ARRAY_SIZE(watches));
}

/* ---- In either ---- */

/* Frees the container's host ports and notify descriptors, among the rest. */
static void release(struct service *service)
{
	peering_leave(&service->peering);
	close_fd(&service->args.notify);
	close_fd(&service->pidfd);
	worker_release(service->worker);
}

static int fail_to_start(struct service *service, int code, const struct b4ns_error *error)
{
	const struct engine_container *container = service->container;
	bool is_replacement = service->worker->keeper.replaces;
	bool may_be_running = !is_replacement && code != -ESRCH && service->args.netns < 0;

	if (may_be_running && kill_is_needed(container->pid, container->under_engine))
		kill_by_pidfd(service->pidfd);
	if (!is_replacement)
		interface_remove(service->worker->interface);
	release(service);
	if (service->engine && !is_replacement)
		engine_remove_firewall(service->engine);
	engine_free(service->engine);
	worker_report_failure(service->worker, code, error);

	/* The keeper will try another worker. */
	if (is_replacement)
		return code;
	if (code == -ESRCH)
		return 0;
	/* kill_first_caller may wait for long, and the supervisor must not send us more. */
	channel_shut_down(&service->worker->keeper.channel);
	if (service->foreign_notify >= 0)
		kill_first_caller(service->foreign_notify);
	return code;
}

int serve_refuse(const struct serve_args *args, int code, const struct b4ns_error *error)
{
	struct service service;

	service_init(&service, args);
	return fail_to_start(&service, code, error);
}

int serve_container(const struct serve_args *args)
{
	struct b4ns_error error = { .message = "" };
	struct service service;

	service_init(&service, args);

	int r = run_keeper(&service, &error);

	if (r < 0)
		return fail_to_start(&service, r, &error);
	r = set_up_worker(&service, &error);
	if (r < 0)
		return fail_to_start(&service, r, &error);

	r = run_worker(&service);
	if (r == 0)
		interface_remove(service.worker->interface);
	release(&service);
	/*
	 * After a failure or a stop the container is still running, and still needs its firewall.
	 */
	if (r == 0)
		engine_remove_firewall(service.engine);
	engine_free(service.engine);
	return r;
}
