/* SPDX-License-Identifier: MIT */
#include "engine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "admission.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"
#include "inspect.h"
#include "paths.h"

#define ANSWER_LIFETIME_MS 100
#define EVENTS_AT_ONCE 256
#define SURVEY_ATTEMPTS 3
#define SURVEY_PAUSE_MS 1000

#define HAS_NO_NETWORK "its engine gave it no network"
#define HAS_NET_ADMIN "it has CAP_NET_ADMIN"

struct engine {
	struct engine_container container;
	const struct b4ns_policy *rules;
	bool asked; /* admission_asks_to_switch, of those rules */
	int netns;  /* -1 until it has been found */
	int events;
	bool followed;	/* it is surveyed; a bare bundle without a network or rules is not */
	bool stale;	/* the survey must be taken again before the next answer */
	bool connected; /* it has a link that leads out of the container */
	bool has_table; /* a firewall may have been put up */
	bool refused;
	bool explained;	  /* the status entry is up to date */
	int64_t expires;  /* for the answers in the cache */
	int64_t retry_at; /* or 0: when to try again, after a survey has failed */
	struct sharers sharers;
	struct paths paths;
};

static int check_rules(const struct engine_container *container, const struct status_traits *traits,
		       bool has_network, bool running, struct b4ns_error *error)
{
	struct applicant applicant = { NULL, has_network, running, *traits };

	if (process_inode(container->pid, "net/dev") == process_inode(getpid(), "net/dev"))
		applicant.exemption = "it has no network namespace of its own";
	/* Until its first connect, nothing would keep the container waiting for its firewall. */
	if (traits->restricted && (has_network || container->under_engine) &&
	    (container->traps & B4NS_TRAP_CORE) && !(container->traps & B4NS_TRAP_SOCKET))
		return describe_failure(
			error, -EINVAL,
			"--allow and --deny would not hold for UDP, as its seccomp "
			"profile does not trap socket: print the profile again with "
			"--print-profile, and restart the container");
	sharers_find(&applicant.sharers, traits, container->pid, 0);
	return admission_check(&applicant, error);
}

int engine_admit(const struct engine_container *container, const struct b4ns_policy *rules,
		 struct b4ns_error *error)
{
	struct status_traits traits = container->traits;

	admission_describe_rules(&traits, rules);
	return check_rules(container, &traits, process_has_network(container->pid), false, error);
}

static void forget_answers(struct engine *engine)
{
	engine->expires = 0;
	engine->explained = false;
}

static void adopt_rules(struct engine *engine, const struct b4ns_policy *rules)
{
	engine->rules = rules;
	engine->asked = admission_asks_to_switch(rules);
	forget_answers(engine);
	admission_describe_rules(&engine->container.traits, rules);
	status_set_traits(&engine->container.traits);
}

int engine_new(struct engine **result, const struct engine_container *container,
	       const struct b4ns_policy *rules)
{
	struct engine *engine = *result = calloc(1, sizeof(*engine));

	if (!engine)
		return -ENOMEM;
	engine->container = *container;
	engine->netns = -1;
	engine->paths.dns = container->dns;
	for (size_t i = 0; i < SURVEY_FDS; i++)
		engine->paths.fds[i] = -1;
	adopt_rules(engine, rules);
	/* The other reasons are not known until it makes a call. */
	if (!engine->asked && container->no_network)
		status_set_left_alone(HAS_NO_NETWORK);
	else if (!engine->asked && container->traits.net_admin)
		status_set_left_alone(HAS_NET_ADMIN);
	engine->events = epoll_create1(EPOLL_CLOEXEC);
	if (engine->events < 0)
		return -errno;
	return or_errno(getrandom(&engine->paths.probe_serial, sizeof(uint32_t), 0));
}

static void close_survey(struct engine *engine)
{
	for (size_t i = 0; i < SURVEY_FDS; i++) {
		/* A helper of the library's may have inherited a copy. */
		if (engine->paths.fds[i] >= 0)
			epoll_ctl(engine->events, EPOLL_CTL_DEL, engine->paths.fds[i], NULL);
		close_fd(&engine->paths.fds[i]);
	}
}

/* Takes the survey again, and with it puts up the firewall for these rules. */
static int survey_again(struct engine *engine, const struct b4ns_policy *rules,
			struct b4ns_error *error)
{
	const struct engine_container *container = &engine->container;
	struct survey *survey = &engine->paths.survey;
	bool first = !engine->followed;

	close_survey(engine);
	engine->followed = engine->stale = true;
	engine->has_table |= b4ns_policy_restricts(rules);

	const struct survey_request request = { container->pid, container->keeper, container->dns,
						engine->has_table };
	int r = survey_take(survey, engine->paths.fds, engine->netns, &request, rules, error);

	if (r < 0)
		return r;
	for (int i = SURVEY_ROUTE_EVENTS; i <= SURVEY_ENGINE_NFTABLES_EVENTS; i++) {
		struct epoll_event event = { EPOLLIN, { .u32 = i } };
		int fd = engine->paths.fds[i];

		if (fd >= 0 && epoll_ctl(engine->events, EPOLL_CTL_ADD, fd, &event) < 0)
			return describe_failure(error, -errno, "cannot follow its network: %m");
	}
	/* Links that a container has made for itself, in a namespace without any, lead nowhere. */
	if (survey->kind != NETWORK_UNKNOWN)
		engine->connected = survey->kind != NETWORK_NONE;
	else if (first || !container->traits.net_admin)
		engine->connected = true;
	engine->stale = false;
	forget_answers(engine);
	if (engine->connected && survey->firewall_error.message[0]) {
		*error = survey->firewall_error;
		return -EIO;
	}
	return 0;
}

static void refuse(struct engine *engine, const struct b4ns_error *error)
{
	engine->refused = true;
	close_survey(engine);
	engine->container.refuse(engine->container.data, error);
}

/* Without rules a failure costs only speed. With them the container must not go on. */
static void update(struct engine *engine)
{
	const struct engine_container *container = &engine->container;
	bool was_connected = engine->connected;
	struct b4ns_error error;
	int r = -EAGAIN;

	for (int i = 0; i < SURVEY_ATTEMPTS && r < 0 && r != -ETIMEDOUT; i++)
		r = survey_again(engine, engine->rules, &error);
	engine->retry_at = r < 0 ? now_ms() + SURVEY_PAUSE_MS : 0;
	if (r < 0) {
		engine->connected |= engine->stale && process_has_network(container->pid);
		if (container->traits.restricted && engine->connected) {
			refuse(engine, &error);
			return;
		}
		if (engine->connected)
			log_warning("its connections are not switched: %s", error.message);
		engine->paths.survey = (struct survey){ NETWORK_NONE };
		engine->stale = false;
		forget_answers(engine);
	}
	if (engine->connected && !was_connected &&
	    check_rules(container, &container->traits, true, true, &error) < 0)
		refuse(engine, &error);
}

void engine_enter(struct engine *engine, int netns, pid_t caller)
{
	struct engine_container *container = &engine->container;

	/*
	 * By now the runtime has dropped what it needed itself. A user namespace of the process's
	 * own making shows every capability, and hides what its other processes have.
	 */
	if (!container->booked) {
		int net_admin = process_can_have(container->pid, CAP_NET_ADMIN);

		if (net_admin < 0)
			net_admin = process_can_have(caller, CAP_NET_ADMIN);
		container->traits.net_admin = net_admin != 0;
		status_set_traits(&container->traits);
	}
	engine->netns = fcntl(netns, F_DUPFD_CLOEXEC, 0);
	if (container->under_engine || container->traits.restricted || process_has_network(caller))
		update(engine);
}

int engine_set_rules(struct engine *engine, const struct b4ns_policy *rules,
		     struct b4ns_error *error)
{
	const struct engine_container *container = &engine->container;
	struct status_traits traits = container->traits;
	bool has_network =
		engine->followed ? engine->connected : process_has_network(container->pid);

	admission_describe_rules(&traits, rules);

	int r = check_rules(container, &traits, has_network, true, error);

	if (r < 0)
		return r;
	if (engine->netns >= 0 && (traits.restricted || engine->has_table)) {
		r = survey_again(engine, rules, error);
		if (r < 0 && has_network) {
			update(engine);
			return r;
		}
	}
	adopt_rules(engine, rules);
	return 0;
}

/* Empties the socket. Of the host's routes, only those to its own addresses matter. */
static bool has_news(int sock, bool of_host)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
	} message;
	bool news = false;

	for (int i = 0; i < EVENTS_AT_ONCE; i++) {
		if (recv(sock, &message, sizeof(message), 0) < 0)
			return news || errno != EAGAIN;
		news |= !of_host || message.route.rtm_type == RTN_LOCAL;
	}
	return true;
}

bool engine_attend(void *data)
{
	struct engine *engine = data;
	struct epoll_event events[SURVEY_FDS];
	bool affects_firewall = false;

	for (int i = epoll_wait(engine->events, events, ARRAY_SIZE(events), 0); i-- > 0;) {
		uint32_t source = events[i].data.u32;

		if (!has_news(engine->paths.fds[source], source == SURVEY_HOST_EVENTS))
			continue;
		forget_answers(engine);
		/* Of changes among the engine's tables, ours for probes may be one. */
		engine->stale |= source != SURVEY_ENGINE_ROUTE_EVENTS;
		affects_firewall |= source <= SURVEY_HOST_EVENTS;
	}
	/* That cannot wait for the next question. */
	if (affects_firewall && engine->container.traits.restricted && !engine->refused)
		update(engine);
	return true;
}

/* Docker translates the address of its name server in there, and a probe sees past that. */
static bool has_legacy_firewall(const struct paths *paths)
{
	for (int i = SURVEY_IPTABLES; i <= SURVEY_IP6TABLES; i++) {
		char names[64] = "";

		if (paths->fds[i] >= 0 && pread(paths->fds[i], names, sizeof(names) - 1, 0) != 0 &&
		    (paths->survey.kind != NETWORK_BRIDGED || strcmp(names, "nat\n") != 0))
			return true;
	}
	return false;
}

static const char *reason_to_leave_alone(struct engine *engine)
{
	const struct engine_container *container = &engine->container;
	const struct survey *survey = &engine->paths.survey;

	if (survey->kind == NETWORK_NONE)
		return "its network could not be examined";
	if (survey->kind == NETWORK_UNKNOWN && container->under_engine)
		return "neither pasta nor slirp4netns serves its network";
	if (survey->forwarder.unknown[0])
		return survey->forwarder.unknown;
	if (survey->has_firewall || has_legacy_firewall(&engine->paths))
		return "its network has a firewall of its own";
	if (survey->cannot_probe)
		return "its engine's firewall cannot be probed without nf_tables";
	if (survey->has_selectors)
		return "its network routes by source, user or mark";
	if (engine->asked)
		return NULL;
	if (container->traits.net_admin)
		return HAS_NET_ADMIN;
	sharers_follow(&engine->sharers, &container->traits, container->pid);
	return engine->sharers.net_admin ? "a container that shares its network has CAP_NET_ADMIN"
					 : NULL;
}

static void renew_answers(struct engine *engine)
{
	int64_t now = now_ms();

	if (now < engine->expires)
		return;
	engine->expires = now + ANSWER_LIFETIME_MS;

	const char *reason = reason_to_leave_alone(engine);

	engine->explained &= reason == engine->paths.left_alone;
	engine->paths.left_alone = reason;
	paths_forget(&engine->paths);
}

static int find_path(struct engine *engine, const struct b4ns_endpoint *to, int type,
		     struct b4ns_path *path)
{
	if (!engine->connected) {
		if (engine->container.under_engine)
			*path = (struct b4ns_path){ B4NS_PATH_CLOSED, .why = HAS_NO_NETWORK };
		return 0;
	}
	if (type == SOCK_RAW) {
		path->kind = B4NS_PATH_INSIDE;
		return 0;
	}
	renew_answers(engine);
	if (!to)
		return paths_find_outside(&engine->paths, type, path);

	const struct address address = address_from_endpoint(to);

	return paths_find(&engine->paths, &address, type, path);
}

/* b4nsctl status says why a container is left alone, if the outside as a whole is not switched. */
static void explain(struct engine *engine)
{
	struct b4ns_path outside = { 0 };

	if (engine->explained || find_path(engine, NULL, SOCK_STREAM, &outside) < 0)
		return;
	engine->explained = true;
	status_set_left_alone(outside.kind == B4NS_PATH_CLOSED && engine->asked ? NULL
										: outside.why);
}

int engine_find_path(void *data, const struct b4ns_endpoint *to, int type, struct b4ns_path *path)
{
	struct engine *engine = data;

	if (engine->followed)
		engine_attend(engine);
	engine->stale |= engine->retry_at && now_ms() >= engine->retry_at;
	if (engine->stale && !engine->refused)
		update(engine);
	if (engine->refused || engine->netns < 0)
		return -EACCES;

	int r = find_path(engine, to, type, path);

	explain(engine);
	return r;
}

bool engine_may_open(const struct engine *engine)
{
	return !engine->refused && (engine->asked || !engine->container.under_engine);
}

int engine_fd(const struct engine *engine)
{
	return engine->events;
}

void engine_free(struct engine *engine, bool ended)
{
	if (!engine)
		return;
	close_survey(engine);
	/* The namespace may live on, in a pod or for a restart. */
	if (ended && engine->has_table) {
		const struct survey_request request = { .keeper = engine->container.keeper,
							.leaving = true };
		struct b4ns_error error;

		if (survey_take(&engine->paths.survey, engine->paths.fds, engine->netns, &request,
				NULL, &error) < 0)
			log_warning("its firewall stays: %s", error.message);
	}
	close_fd(&engine->netns);
	close_fd(&engine->events);
	free(engine);
}
