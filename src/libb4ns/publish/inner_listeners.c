/* SPDX-License-Identifier: MIT */
/* Opening and closing inner listeners, and handing their connections to the runtime. */
#include "inner_listeners.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/events.h"
#include "base/sock.h"
#include "base/tcp.h"
#include "waiting.h"

struct inner_listener {
	struct inner_listener *next;
	int sock;
	struct address local;
	const struct publish *rule;
};

static void announce_open(const struct inner_listeners *listeners,
			  const struct inner_listener *listener)
{
	struct address published = listener->rule->host;

	if (listener->rule->both_families)
		published.ip = ip_any(ip_is_v4(&listener->local.ip));

	const struct b4ns_endpoint local = address_to_endpoint(&listener->local);
	const struct b4ns_endpoint host = address_to_endpoint(&published);

	if (listeners->announce)
		listeners->announce(listeners->runtime_data, &local, &host);
}

static void close_listener(struct inner_listeners *listeners, struct inner_listener **link)
{
	struct inner_listener *listener = *link;
	const struct b4ns_endpoint local = address_to_endpoint(&listener->local);

	*link = listener->next;
	if (listeners->announce)
		listeners->announce(listeners->runtime_data, &local, NULL);
	/* A child of this process may have a copy, which would keep the port. */
	shutdown(listener->sock, SHUT_RD);
	events_close_fd(listeners->events, &listener->sock);
	free(listener);
}

void inner_listeners_free(struct inner_listeners *listeners)
{
	while (listeners->first)
		close_listener(listeners, &listeners->first);
	close_fd(&listeners->events);
}

void inner_listeners_prune(struct inner_listeners *listeners, const struct bindings *bindings)
{
	struct inner_listener **link = &listeners->first;

	while (*link) {
		if (bindings_listen_for(bindings, &(*link)->local))
			link = &(*link)->next;
		else
			close_listener(listeners, link);
	}
}

bool inner_listeners_have_port(const struct inner_listeners *listeners, uint16_t port)
{
	for (const struct inner_listener *l = listeners->first; l; l = l->next)
		if (l->local.port == port)
			return true;
	return false;
}

bool inner_listeners_serve(const struct inner_listeners *listeners, const struct address *to)
{
	for (const struct inner_listener *l = listeners->first; l; l = l->next)
		if (l->local.port == to->port && ip_is_v4(&l->local.ip) == ip_is_v4(&to->ip))
			return true;
	return false;
}

/* The program was allowed to bind this address, so our own rights add nothing. */
static int listen_inside(const struct call *call, const struct address *local, int domain,
			 bool reuse_port)
{
	cleanup_close int sock = netns_new_socket(call, domain, SOCK_STREAM, 0);

	if (sock < 0)
		return sock;
	if (domain == AF_INET6)
		sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, !ip_is_v4(&local->ip));
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	/* Another socket on the port may come inside to connect. */
	if (reuse_port)
		sock_set(sock, SOL_SOCKET, SO_REUSEPORT, 1);

	int r = sock_bind(sock, local, domain);
	if (r < 0)
		return r;
	if (listen(sock, SOMAXCONN) < 0 || fcntl(sock, F_SETFL, O_NONBLOCK) < 0)
		return -errno;
	return take_fd(&sock);
}

static int open_listener(struct inner_listeners *listeners, const struct call *call,
			 const struct address *local, const struct binding *binding)
{
	for (const struct inner_listener *l = listeners->first; l; l = l->next)
		if (address_equal(&l->local, local))
			return 0;

	int r = events_open_nested(&listeners->events, call->container->events, listeners);
	if (r < 0)
		return r;

	cleanup_free struct inner_listener *listener = malloc(sizeof(*listener));
	if (!listener)
		return -ENOMEM;

	/* A connection that the program gets as it is must be of the program's domain. */
	int domain =
		container_traps_accept(call->container) ? binding->domain : ip_family(&local->ip);
	cleanup_close int sock = listen_inside(call, local, domain, binding->reuse_port);
	if (sock < 0)
		return sock;
	r = events_add(listeners->events, sock, EPOLLIN, listener);
	if (r < 0)
		return r;
	*listener = (struct inner_listener){ .next = listeners->first,
					     .sock = take_fd(&sock),
					     .local = *local,
					     .rule = binding->rule };
	listeners->first = take_pointer(listener);
	announce_open(listeners, listeners->first);
	return 0;
}

void inner_listeners_open(struct inner_listeners *listeners, const struct call *call,
			  const struct binding *binding)
{
	if (binding->rule->path)
		return;
	for (int v4 = 0; v4 <= 1; v4++) {
		struct address local = binding->local;

		if (ip_is_any(&local.ip))
			local.ip = ip_any(v4);
		if (ip_is_v4(&local.ip) != v4 || !binding_covers(binding, &local, false))
			continue;

		int r = open_listener(listeners, call, &local, binding);
		if (r < 0)
			container_log(
				call->container, LOG_WARNING,
				"%s is published, but closed inside the container's network: %s",
				address_format(&local).text, strerror(-r));
	}
}

/* Only a client that is on the container's loopback may seem to come from the host's. */
static int bind_source_for(struct inner_listeners *listeners, int sock,
			   const struct address *server, const struct address *client)
{
	if (!ip_is_loopback(&server->ip) || ip_is_loopback(&client->ip))
		return 0;

	const struct in6_addr *ip =
		host_addresses_get(&listeners->host_addresses, ip_is_v4(&server->ip));
	if (!ip)
		return -EADDRNOTAVAIL;
	return source_bind(sock, ip_family(ip), &(struct address){ .ip = *ip });
}

static int connect_to_server(struct inner_listeners *listeners, const struct address *server,
			     const struct address *client)
{
	int domain = ip_family(&server->ip);
	const struct raw_address to = address_to_raw(server, domain);
	cleanup_close int sock =
		or_errno(socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP));

	if (sock < 0)
		return sock;

	int r = bind_source_for(listeners, sock, server, client);
	if (r < 0)
		return r;
	if (connect(sock, &to.any, to.length) < 0 && errno != EINPROGRESS)
		return -errno;
	return take_fd(&sock);
}

static void accept_one(struct inner_listeners *listeners, struct container *container,
		       const struct inner_listener *listener)
{
	struct raw_address raw = { .length = sizeof(raw.storage) };
	cleanup_close int inside = tcp_accept(listener->sock, &raw.any, &raw.length);
	struct address client;

	if (inside < 0 || !address_from_raw(&client, &raw, raw.any.sa_family))
		return;

	const struct address server =
		policy_listener_address(listener->rule, ip_is_v4(&listener->local.ip));
	if (container_traps_accept(container)) {
		waiting_add(container, (struct connection){ take_fd(&inside), client }, &server);
		return;
	}

	int host = listeners->relay ? connect_to_server(listeners, &server, &client) : -EOPNOTSUPP;
	if (host >= 0) {
		listeners->relay(listeners->runtime_data, take_fd(&inside), host);
		return;
	}
	container_log(container, LOG_WARNING, "cannot relay %s to %s: %s",
		      address_format(&client).text, address_format(&server).text,
		      host == -EADDRNOTAVAIL ? "the host has no address but loopback to come from"
					     : strerror(-host));
	tcp_reset_on_close(inside);
}

void inner_listeners_accept(struct inner_listeners *listeners, struct container *container)
{
	struct epoll_event events[16];
	int count = epoll_wait(listeners->events, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < count; i++)
		accept_one(listeners, container, events[i].data.ptr);
}
