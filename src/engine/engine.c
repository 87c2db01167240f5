/* SPDX-License-Identifier: MIT */
/* When to inspect the container's network again, and what follows if that fails. */
#include "engine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/random.h>

#include "admission.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/events.h"
#include "base/procfs.h"
#include "cli/log.h"
#include "inspect.h"
#include "paths.h"

#define CACHE_LIFETIME_MS 100
#define EVENTS_AT_ONCE 256
#define INSPECT_ATTEMPTS 3
#define INSPECT_PAUSE_MS 1000

#define HAS_NO_NETWORK "its engine gave it no network"
#define HAS_NET_ADMIN "it has CAP_NET_ADMIN"

struct engine {
	struct engine_container container;
	const struct b4ns_policy *rules;
	bool has_own_allow; /* admission_has_own_allow, of those rules */
	int netns;	    /* -1 until engine_enter */
	int events;	    /* an epoll set of the subscriptions in paths.fds */

	bool inspected; /* b4ns-network has run; never for a bare bundle without network or rules */
	bool stale;	/* it must run again before the next answer */
	int64_t retry_at;   /* when to run it again after a failure, or 0 */
	bool connected;	    /* a link leads out of the container */
	unsigned interface; /* the index of b4ns's own link, which does not count as that; or 0 */
	bool has_table;	    /* our firewall may have been installed */
	bool refused;
	/* The most that the rules in force are known to hold under. */
	enum exposure {
		EXPOSED_TO_NOTHING,
		EXPOSED_TO_INTERFACE, /* another container's */
		EXPOSED_TO_NETWORK,
	} admitted;

	int64_t cache_expires;
	bool status_current; /* the status entry has the current reason for not switching */
	struct netns_members others;
	struct paths paths;
};

/* ---- Admission ---- */

/* The caller sets the request's traits, has_network and running. */
static int check_rules(const struct engine_container *container, struct admission_request *request,
		       bool has_interface, struct b4ns_error *error)
{
	request->has_network |= container->has_link;

	bool needs_firewall =
		request->traits.restricted && (request->has_network || container->under_engine);
	bool is_own_profile = container->traps & B4NS_TRAP_CORE;

	/* Nothing would hold a datagram back until the firewall is there. */
	if (needs_firewall && is_own_profile && !(container->traps & B4NS_TRAP_SOCKET))
		return error_set(error, -EINVAL,
				 "the egress rules would not hold for UDP, as its seccomp "
				 "profile does not trap socket: make the profile again, "
				 "and restart the container");
	if (proc_inode(container->pid, "net/dev") == proc_inode(getpid(), "net/dev"))
		request->exemption = "it has no network namespace of its own";
	netns_members_of_process(&request->others, &request->traits, container->pid);
	if (request->others.any_pid && (has_interface || container->asks_for_interface))
		request->has_network = true;
	return admission_check(request, error);
}

int engine_admit(const struct engine_container *container, const struct b4ns_policy *rules,
		 struct b4ns_error *error)
{
	struct admission_request request = {
		.traits = container->traits,
		.has_network = process_has_network(container->pid),
	};

	admission_describe_rules(&request.traits, rules);
	return check_rules(container, &request, false, error);
}

/* ---- Inspecting the network ---- */

static void expire_cache(struct engine *engine)
{
	engine->cache_expires = 0;
	engine->status_current = false;
}

static bool is_subscription(enum network_fd index)
{
	return index >= NETWORK_FD_ROUTE_EVENTS && index <= NETWORK_FD_ENGINE_NFTABLES_EVENTS;
}

static int watch_network_fds(struct engine *engine)
{
	for (int i = 0; i < NETWORK_FDS; i++) {
		int *fd = &engine->paths.fds[i];

		if (!is_subscription(i) || *fd < 0)
			continue;

		int r = events_add(engine->events, *fd, EPOLLIN, fd);

		if (r < 0)
			return r;
	}
	return 0;
}

static void close_network_fds(struct engine *engine)
{
	for (int i = 0; i < NETWORK_FDS; i++)
		events_close_fd(engine->events, &engine->paths.fds[i]);
}

static bool has_own_interface(const struct engine *engine)
{
	return engine->container.has_interface(engine->container.data);
}

/* Where packets can leave while nothing but our firewall applies this container's rules. */
static enum exposure exposure_of(const struct engine *engine)
{
	if (engine->connected)
		return EXPOSED_TO_NETWORK;
	return engine->interface && !has_own_interface(engine) ? EXPOSED_TO_INTERFACE
							       : EXPOSED_TO_NOTHING;
}

static bool depends_on_firewall(const struct engine *engine)
{
	return exposure_of(engine) != EXPOSED_TO_NOTHING;
}

/* After each inspection. The rules may have been admitted only because there was no network. */
static int check_exposure(struct engine *engine, const struct status_traits *traits,
			  struct b4ns_error *error)
{
	const enum exposure exposure = exposure_of(engine);
	struct admission_request request = {
		.traits = *traits,
		.has_network = engine->connected,
		.running = true,
	};
	int r = exposure > engine->admitted
			? check_rules(&engine->container, &request, engine->interface, error)
			: 0;

	if (r == 0)
		engine->admitted = exposure;
	return r;
}

/* Runs b4ns-network once, which also makes the firewall match these rules. */
static int inspect_network(struct engine *engine, const struct b4ns_policy *rules,
			   struct b4ns_error *error)
{
	const struct engine_container *container = &engine->container;
	struct network_info *network = &engine->paths.network;
	bool first_time = !engine->inspected;

	close_network_fds(engine);
	engine->inspected = true;
	engine->stale = true;
	if (b4ns_policy_restricts(rules))
		engine->has_table = true;

	const struct network_request request = {
		.container = container->pid,
		.keeper = container->keeper,
		.dns = container->dns,
		.has_table = engine->has_table,
		.has_interface = has_own_interface(engine),
	};
	int r = network_helper_run(&request, engine->netns, rules, network, engine->paths.fds,
				   error);

	if (r < 0)
		return r;
	r = watch_network_fds(engine);
	if (r < 0)
		return error_set(error, r, "cannot follow its network: %m");

	/*
	 * Unknown links that appear later, in a container with CAP_NET_ADMIN, are taken to be of
	 * its own making. They do not connect a namespace that had no network.
	 */
	if (network->kind != NETWORK_UNKNOWN)
		engine->connected = network->kind != NETWORK_NONE;
	else if (first_time || !container->traits.net_admin || container->has_link)
		engine->connected = true;
	engine->stale = false;
	expire_cache(engine);
	if (engine->interface != network->interface)
		container->found_interface(container->data, network->interface);
	engine->interface = network->interface;
	if (depends_on_firewall(engine) && network->firewall_error.message[0]) {
		*error = network->firewall_error;
		return -EIO;
	}
	return 0;
}

static int inspect_with_retries(struct engine *engine, struct b4ns_error *error)
{
	for (int attempt = 1;; attempt++) {
		int r = inspect_network(engine, engine->rules, error);

		if (r == 0 || r == -ETIMEDOUT || attempt == INSPECT_ATTEMPTS)
			return r;
	}
}

void engine_refuse(struct engine *engine, const struct b4ns_error *error)
{
	if (engine->refused)
		return;
	engine->refused = true;
	close_network_fds(engine);
	engine->container.refuse(engine->container.data, error);
}

/* Without egress rules, a failure costs only speed. With them, the container must not go on. */
static void handle_failed_inspection(struct engine *engine, const struct b4ns_error *error)
{
	engine->retry_at = now_ms() + INSPECT_PAUSE_MS;
	/* If it is still stale, the helper has told us nothing, so /proc must. */
	if (engine->stale && process_has_network(engine->container.pid))
		engine->connected = true;
	if (depends_on_firewall(engine) && engine->container.traits.restricted) {
		engine_refuse(engine, error);
		return;
	}
	if (engine->connected)
		log_warning("its connections are not switched: %s", error->message);
	engine->paths.network = (struct network_info){ .kind = NETWORK_NONE };
	engine->stale = false;
	expire_cache(engine);
}

/* Inspects the network under the current rules. May refuse the container. */
static void update(struct engine *engine)
{
	struct b4ns_error error;

	engine->retry_at = 0;
	if (inspect_with_retries(engine, &error) < 0)
		handle_failed_inspection(engine, &error);
	if (!engine->refused && check_exposure(engine, &engine->container.traits, &error) < 0)
		engine_refuse(engine, &error);
}

/*
 * By the container's first call, the runtime has dropped the capabilities that it needed itself.
 * The first process is asked before the caller, which may be in a user namespace of its own making,
 * where it shows every capability. If neither can be read, the answer is yes.
 */
static bool may_have_net_admin(pid_t first_process, pid_t caller)
{
	int r = process_can_have(first_process, CAP_NET_ADMIN);

	if (r < 0)
		r = process_can_have(caller, CAP_NET_ADMIN);
	return r != 0;
}

void engine_enter(struct engine *engine, int netns, pid_t caller)
{
	struct engine_container *container = &engine->container;

	if (engine->netns >= 0)
		return;
	if (!container->config_known) {
		container->traits.net_admin = may_have_net_admin(container->pid, caller);
		status_set_traits(&container->traits);
	}
	engine->netns = fcntl(netns, F_DUPFD_CLOEXEC, 0);
	if (container->under_engine || container->traits.restricted || process_has_network(caller))
		update(engine);
}

/* ---- Rules ---- */

static void adopt_rules(struct engine *engine, const struct b4ns_policy *rules)
{
	engine->rules = rules;
	engine->has_own_allow = admission_has_own_allow(rules);
	expire_cache(engine);
	admission_describe_rules(&engine->container.traits, rules);
	status_set_traits(&engine->container.traits);
}

int engine_set_rules(struct engine *engine, const struct b4ns_policy *rules,
		     struct b4ns_error *error)
{
	const struct engine_container *container = &engine->container;
	struct admission_request request = {
		.traits = container->traits,
		.has_network =
			engine->inspected ? engine->connected : process_has_network(container->pid),
		.running = true,
	};

	admission_describe_rules(&request.traits, rules);

	int r = check_rules(container, &request, engine->interface, error);

	if (r < 0)
		return r;
	if (engine->netns >= 0 && (request.traits.restricted || engine->has_table)) {
		r = inspect_network(engine, rules, error);
		if (r == 0)
			r = check_exposure(engine, &request.traits, error);
		if (r < 0 && (request.has_network || depends_on_firewall(engine))) {
			update(engine); /* puts the firewall back to the old rules */
			return r;
		}
	}
	adopt_rules(engine, rules);
	return 0;
}

bool engine_may_open(const struct engine *engine)
{
	return !engine->refused && (engine->has_own_allow || !engine->container.under_engine);
}

/* ---- Netlink events ---- */

/* Empties a subscription. An overrun, or more events than are read, counts as a change. */
static bool read_changes(int sock, enum network_fd source)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
	} message;
	bool changed = false;

	for (int i = 0; i < EVENTS_AT_ONCE; i++) {
		if (recv(sock, &message, sizeof(message), 0) < 0)
			return changed || errno != EAGAIN;
		/* Of the host's routes, only those to its own addresses matter. */
		if (source != NETWORK_FD_HOST_EVENTS || message.route.rtm_type == RTN_LOCAL)
			changed = true;
	}
	return true;
}

static bool affects_our_firewall(enum network_fd source)
{
	return source == NETWORK_FD_ROUTE_EVENTS || source == NETWORK_FD_NFTABLES_EVENTS ||
	       source == NETWORK_FD_HOST_EVENTS;
}

bool engine_dispatch(void *data)
{
	struct engine *engine = data;
	struct epoll_event events[NETWORK_FDS];
	int count = epoll_wait(engine->events, events, ARRAY_SIZE(events), 0);
	bool firewall_outdated = false;

	for (int i = 0; i < count; i++) {
		const int *fd = events[i].data.ptr;
		enum network_fd source = (enum network_fd)(fd - engine->paths.fds);

		if (!read_changes(*fd, source))
			continue;
		expire_cache(engine);
		/*
		 * The engine's routes are looked up for each answer. Its nftables are not, and
		 * a change there may have removed our rule for probes.
		 */
		if (source != NETWORK_FD_ENGINE_ROUTE_EVENTS)
			engine->stale = true;
		if (affects_our_firewall(source))
			firewall_outdated = true;
	}
	/* The firewall cannot wait for the next trapped call: datagrams make none. */
	if (firewall_outdated && engine->container.traits.restricted && !engine->refused)
		update(engine);
	return true;
}

int engine_fd(const struct engine *engine)
{
	return engine->events;
}

/* ---- Answering the library ---- */

/* names_fd is the container's ip_tables_names or ip6_tables_names, or -1. */
static bool has_legacy_firewall(const struct network_info *network, int names_fd)
{
	char names[64];

	if (names_fd < 0 || proc_read(names_fd, names, sizeof(names)) == 0)
		return false;
	/* Docker redirects its name server's address in "nat", and a probe shows what NAT does. */
	return network->kind != NETWORK_BRIDGED || strcmp(names, "nat\n") != 0;
}

/* Why no connection of the container is switched, or NULL. */
static const char *reason_to_leave_alone(struct engine *engine)
{
	const struct engine_container *container = &engine->container;
	const struct network_info *network = &engine->paths.network;
	const int *fds = engine->paths.fds;

	if (network->kind == NETWORK_NONE)
		return "its network could not be examined";
	if (network->kind == NETWORK_UNKNOWN && container->under_engine)
		return "neither pasta nor slirp4netns serves its network";
	if (network->forwarder.unknown[0])
		return network->forwarder.unknown;
	if (network->has_firewall || has_legacy_firewall(network, fds[NETWORK_FD_IPTABLES]) ||
	    has_legacy_firewall(network, fds[NETWORK_FD_IP6TABLES]))
		return "its network has a firewall of its own";
	if (network->cannot_probe)
		return "its engine's firewall cannot be probed without nf_tables";
	if (network->has_selectors)
		return "its network routes by source, user or mark";

	/* CAP_NET_ADMIN can set up a proxy that no lookup shows. The user's --allow overrides. */
	if (engine->has_own_allow)
		return NULL;
	if (container->traits.net_admin)
		return HAS_NET_ADMIN;
	netns_members_refresh(&engine->others, &container->traits, container->pid);
	if (engine->others.net_admin)
		return "a container that shares its network has CAP_NET_ADMIN";
	return NULL;
}

static void renew_cache_if_expired(struct engine *engine)
{
	int64_t now = now_ms();

	if (now < engine->cache_expires)
		return;
	engine->cache_expires = now + CACHE_LIFETIME_MS;

	const char *reason = reason_to_leave_alone(engine);

	if (reason != engine->paths.left_alone)
		engine->status_current = false;
	engine->paths.left_alone = reason;
	paths_flush_cache(&engine->paths);
}

/* A NULL `to` stands for the outside as a whole. *path starts as B4NS_PATH_NONE. */
static int find_path(struct engine *engine, const struct b4ns_endpoint *to, int type,
		     struct b4ns_path *path)
{
	if (type == SOCK_RAW && depends_on_firewall(engine)) {
		path->kind = B4NS_PATH_INSIDE;
		return 0;
	}
	if (!engine->connected) {
		if (engine->container.under_engine)
			*path = (struct b4ns_path){ .kind = B4NS_PATH_CLOSED,
						    .why = HAS_NO_NETWORK };
		return 0;
	}
	renew_cache_if_expired(engine);
	if (!to)
		return paths_find_outside(&engine->paths, type, path);

	const struct address address = address_from_endpoint(to);

	return paths_find(&engine->paths, &address, type, path);
}

/* Records for b4nsctl status why connections to the outside are not switched, if they are not. */
static void update_status(struct engine *engine)
{
	struct b4ns_path outside = { .kind = B4NS_PATH_NONE };

	if (engine->status_current || find_path(engine, NULL, SOCK_STREAM, &outside) < 0)
		return;
	engine->status_current = true;

	/* An --allow opens a closed network for what it names. */
	bool opened = outside.kind == B4NS_PATH_CLOSED && engine->has_own_allow;

	status_set_left_alone(opened ? NULL : outside.why);
}

int engine_find_path(void *data, const struct b4ns_endpoint *to, int type, struct b4ns_path *path)
{
	struct engine *engine = data;

	/* The event loop may not yet have seen a change that came just before this call. */
	if (engine->inspected)
		engine_dispatch(engine);
	if (engine->retry_at && now_ms() >= engine->retry_at)
		engine->stale = true;
	if (engine->stale && !engine->refused)
		update(engine);
	if (engine->refused || engine->netns < 0)
		return -EACCES;

	int r = find_path(engine, to, type, path);

	update_status(engine);
	return r;
}

/* ---- Beginning and end ---- */

int engine_new(struct engine **result, const struct engine_container *container,
	       const struct b4ns_policy *rules)
{
	struct engine *engine = calloc(1, sizeof(*engine));

	*result = engine;
	if (!engine)
		return -ENOMEM;
	engine->container = *container;
	engine->netns = -1;
	engine->paths.dns = container->dns;
	for (int i = 0; i < NETWORK_FDS; i++)
		engine->paths.fds[i] = -1;
	adopt_rules(engine, rules);

	/* The other reasons are not known until the container makes a call. */
	if (!engine->has_own_allow && container->no_network)
		status_set_left_alone(HAS_NO_NETWORK);
	else if (!engine->has_own_allow && container->traits.net_admin)
		status_set_left_alone(HAS_NET_ADMIN);

	engine->events = events_open();
	if (engine->events < 0)
		return engine->events;
	return or_errno(
		getrandom(&engine->paths.probe_serial, sizeof(engine->paths.probe_serial), 0));
}

void engine_remove_firewall(struct engine *engine)
{
	const struct network_request request = {
		.keeper = engine->container.keeper,
		.remove_only = true,
	};
	struct b4ns_error error;

	if (!engine->has_table)
		return;
	close_network_fds(engine);
	if (network_helper_run(&request, engine->netns, NULL, &engine->paths.network,
			       engine->paths.fds, &error) < 0)
		log_warning("its firewall stays: %s", error.message);
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	close_network_fds(engine);
	close_fd(&engine->netns);
	close_fd(&engine->events);
	free(engine);
}
