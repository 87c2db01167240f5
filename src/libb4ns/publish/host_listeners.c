/* SPDX-License-Identifier: MIT */
/* Which host listeners are needed, and where their connections go. */
#include "host_listeners.h"

#include <string.h>

#include "base/events.h"
#include "base/tcp.h"
#include "forwarding.h"
#include "ports.h"
#include "published.h"

struct host_listener {
	const struct publish *rule;
	bool v4;
	int sock; /* or -1 */
	int domain;
};

static bool is_default(const struct published *published, const struct publish *rule)
{
	return (size_t)(rule - published->policy->publishes) <
	       published->policy->defaults.publishes;
}

static bool leads_to(const struct published *published, const struct publish *rule,
		     const struct binding *binding)
{
	if (!binding->rule || binding->rule->path || !binding->listening || binding->udp ||
	    binding->local.port != rule->port)
		return false;
	if (binding->network_is_closed && is_default(published, rule))
		return false;
	return !rule->forwards || binding->is_forwarded;
}

/* The program's socket that the listener's connections are for, or NULL. */
static const struct binding *find_server(const struct published *published,
					 const struct host_listener *listener)
{
	const struct binding *of_other_family = NULL;

	for (const struct binding *b = NULL;
	     (b = b4ns_fdtable_next(published->bindings.table, b));) {
		if (!leads_to(published, listener->rule, b))
			continue;
		if (binding_has_family(b, listener->v4))
			return b;
		of_other_family = b;
	}
	/* A server on "localhost" often has only ::1, and its IPv4 clients can show as mapped. */
	if (of_other_family && listener->v4 && ip_is_loopback(&of_other_family->local.ip))
		return of_other_family;
	return listener->rule->any_family ? of_other_family : NULL;
}

static bool is_in_way_of(const struct host_listener *listener, const struct binding *binding)
{
	return binding->rule == listener->rule && binding_has_family(binding, listener->v4);
}

static bool program_has_port(const struct published *published,
			     const struct host_listener *listener)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(published->bindings.table, b));)
		if (is_in_way_of(listener, b) && !b->has_connected)
			return true;
	return false;
}

/* A default is for many containers, and for the first of them that binds the port. */
static bool may_relay(const struct published *published, const struct publish *rule)
{
	return rule->forwards && published->inner_listeners.relay && !is_default(published, rule);
}

static void close_listener(const struct host_listeners *listeners, struct host_listener *listener)
{
	/* A child of this process may have a copy, which would keep the port. */
	if (listener->sock >= 0)
		shutdown(listener->sock, SHUT_RD);
	events_close_fd(listeners->events, &listener->sock);
}

static int open_listener(const struct container *container, struct host_listener *listener)
{
	struct host_listeners *listeners = &container->published->host_listeners;
	int r = events_open_nested(&listeners->events, container->events, listeners);

	if (r < 0)
		return r;
	r = bindings_claim(&container->published->bindings, listener->rule);
	if (r < 0)
		return r;

	cleanup_close int sock = port_listen(listener->rule, listener->v4, listener->domain);
	if (sock < 0)
		return sock;
	r = events_add(listeners->events, sock, EPOLLIN, listener);
	if (r == 0)
		listener->sock = take_fd(&sock);
	return r;
}

static void update(const struct container *container, struct host_listener *listener)
{
	struct published *published = container->published;
	const struct publish *rule = listener->rule;

	if (rule->udp || rule->path || !publish_has_family(rule, listener->v4))
		return;

	const struct binding *server = find_server(published, listener);
	bool is_needed =
		(server || may_relay(published, rule)) && !program_has_port(published, listener);
	/* An IPv6 socket's IPv4 connections are IPv6 sockets too. */
	int domain = listener->v4 && !(server && server->domain == AF_INET6) ? AF_INET : AF_INET6;

	if (!is_needed || domain != listener->domain)
		close_listener(&published->host_listeners, listener);
	if (!is_needed)
		return;
	if (server) {
		const struct in6_addr *ip = &server->local.ip;
		const struct in6_addr loopback = ip_loopback(listener->v4);

		bindings_note_local(&published->bindings, rule,
				    IN6_IS_ADDR_LOOPBACK(ip) ? &loopback : ip);
	}
	listener->domain = domain;

	int r = listener->sock < 0 ? open_listener(container, listener) : 0;

	/* EAFNOSUPPORT: the host has no IPv6. */
	if (r < 0 && r != -EAFNOSUPPORT)
		container_log(container, LOG_WARNING, "cannot listen on the host's port %u: %s",
			      rule->host.port, strerror(-r));
}

void host_listeners_update(struct container *container, uint16_t port)
{
	struct host_listeners *listeners = &container->published->host_listeners;

	for (size_t i = 0; i < listeners->count; i++)
		if (!port || listeners->all[i].rule->port == port)
			update(container, &listeners->all[i]);
}

void host_listeners_make_way(struct host_listeners *listeners, const struct binding *binding)
{
	for (size_t i = 0; i < listeners->count; i++)
		if (is_in_way_of(&listeners->all[i], binding))
			close_listener(listeners, &listeners->all[i]);
}

void host_listeners_start(struct container *container)
{
	const struct b4ns_policy *policy = container->published->policy;
	struct host_listeners *listeners = &container->published->host_listeners;
	size_t count = 2 * policy_publish_count(policy);

	if (listeners->all || !count || !container_traps_accept(container))
		return;
	listeners->all = calloc(count, sizeof(*listeners->all));
	if (!listeners->all) {
		container_log(container, LOG_WARNING, "cannot listen on the host: out of memory");
		return;
	}
	listeners->count = count;
	for (size_t i = 0; i < count; i++)
		listeners->all[i] = (struct host_listener){ .rule = &policy->publishes[i / 2],
							    .v4 = i % 2,
							    .sock = -1 };
	host_listeners_update(container, 0);
}

void host_listeners_free(struct host_listeners *listeners)
{
	for (size_t i = 0; i < listeners->count; i++)
		close_listener(listeners, &listeners->all[i]);
	free(listeners->all);
	close_fd(&listeners->events);
}

static void relay_inside(struct container *container, const struct host_listener *listener,
			 int client)
{
	const struct inner_listeners *runtime = &container->published->inner_listeners;
	int inside = may_relay(container->published, listener->rule)
			     ? forwarding_connect(container, listener->rule, listener->v4)
			     : -ECONNREFUSED;

	if (inside < 0)
		tcp_reset(client);
	else
		runtime->relay(runtime->runtime_data, client, inside);
}

void host_listeners_accept(struct container *container)
{
	struct published *published = container->published;
	struct connection connection;
	struct epoll_event event;

	if (!events_next(published->host_listeners.events, &event))
		return;

	struct host_listener *listener = event.data.ptr;
	int r = connection_accept(listener->sock, SOCK_NONBLOCK, &connection);

	/* It would stay readable for ever. A new one starts with an empty queue. */
	if (r == -EMFILE || r == -ENFILE) {
		close_listener(&published->host_listeners, listener);
		update(container, listener);
	}
	if (r < 0)
		return;

	const struct binding *server = find_server(published, listener);

	if (server) {
		const struct address address = binding_host_address(server);

		waiting_add(container, connection, &address);
	} else {
		relay_inside(container, listener, connection.sock);
	}
}
