/* SPDX-License-Identifier: MIT */
/* Noting which addresses of a published port are bound, and warning once for each port. */
#include "loopback_warning.h"

#include <sys/timerfd.h>

#include "base/events.h"
#include "published.h"

enum {
	PORT_UNSEEN,
	PORT_ONLY_LOOPBACK,
	PORT_SETTLED
};

/* An engine's forwarder does not reach loopback either, so that needs no explanation. */
static bool would_be_published(const struct b4ns_policy *policy, const struct address *local,
			       bool udp, bool closed)
{
	const struct address any = { .ip = ip_any(ip_is_v4(&local->ip)), .port = local->port };
	const struct publish *rule = policy_bind(policy, &any, false, udp, closed).publish;

	return rule && !rule->forwards;
}

/* After a failure the warning comes when the container ends. */
static void start_timer(const struct container *container, struct loopback_warning *warning)
{
	if (warning->timer < 0) {
		cleanup_close int timer =
			timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

		if (timer < 0 || events_add(container->events, timer, EPOLLIN, warning) < 0)
			return;
		warning->timer = take_fd(&timer);
	}
	timerfd_settime(warning->timer, 0, &(struct itimerspec){ .it_value.tv_sec = 1 }, NULL);
}

void loopback_warning_note(struct container *container, const struct address *local, bool udp,
			   bool closed)
{
	const struct b4ns_policy *policy = container->published->policy;
	struct loopback_warning *warning = &container->published->loopback_warning;

	if (policy->settings.publish_loopback || !would_be_published(policy, local, udp, closed))
		return;
	if (!warning->ports)
		warning->ports = calloc(2, sizeof(*warning->ports));
	if (!warning->ports)
		return;

	uint8_t *state = &warning->ports[udp][local->port];

	if (!ip_is_scoped(&local->ip) || ip_is_any(&local->ip)) {
		*state = PORT_SETTLED;
	} else if (ip_is_loopback(&local->ip) && *state == PORT_UNSEEN) {
		*state = PORT_ONLY_LOOPBACK;
		start_timer(container, warning);
	}
}

static bool is_bound(const struct bindings *bindings, uint16_t port)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		if (!b->udp && b->local.port == port)
			return true;
	return false;
}

static void give_for_port(const struct container *container, uint8_t *state, uint16_t port,
			  bool udp)
{
	/* Programs bind a port and close it to see whether it is free. */
	if (!udp && !is_bound(&container->published->bindings, port)) {
		*state = PORT_UNSEEN;
		return;
	}
	*state = PORT_SETTLED;
	container_log(
		container, LOG_WARNING,
		"port %u%s is published, but its server has bound only loopback: have it bind "
		"0.0.0.0 or ::, or turn on the setting --publish-loopback",
		port, udp ? "/udp" : "");
}

void loopback_warning_give(struct container *container)
{
	struct loopback_warning *warning = &container->published->loopback_warning;

	events_close_fd(container->events, &warning->timer);
	for (int udp = 0; warning->ports && udp <= 1; udp++)
		for (unsigned port = 1; port <= UINT16_MAX; port++)
			if (warning->ports[udp][port] == PORT_ONLY_LOOPBACK)
				give_for_port(container, &warning->ports[udp][port], port, udp);
}

void loopback_warning_free(struct loopback_warning *warning)
{
	close_fd(&warning->timer);
	free(warning->ports);
}
