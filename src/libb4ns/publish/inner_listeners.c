/* SPDX-License-Identifier: MIT */
#include "inner_listeners.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "base/tcp.h"

struct door {
	struct door *next;
	int sock;
	struct address local;
	const struct publish *rule;
};

void b4ns_context_set_relay(struct b4ns_context *context, b4ns_listener_fn *announce,
			    b4ns_relay_fn *relay, void *data)
{
	context->doors.announce = announce;
	context->doors.relay = relay;
	context->doors.data = data;
	if (!relay)
		doors_free(&context->doors);
}

static int domain_of(const struct address *address)
{
	return ip_is_v4(&address->ip) ? AF_INET : AF_INET6;
}

static void announce(const struct doors *doors, const struct door *door, bool open)
{
	struct address published = door->rule->host;

	if (door->rule->both_families)
		published.ip = ip_any(ip_is_v4(&door->local.ip));

	const struct b4ns_endpoint local = address_to_endpoint(&door->local);
	const struct b4ns_endpoint host = address_to_endpoint(&published);

	if (doors->announce)
		doors->announce(doors->data, &local, open ? &host : NULL);
}

static void close_door(struct doors *doors, struct door **link)
{
	struct door *door = *link;

	*link = door->next;
	announce(doors, door, false);
	/* A child of our host may have a copy, which would keep the port and the registration. */
	shutdown(door->sock, SHUT_RD);
	epoll_ctl(doors->events, EPOLL_CTL_DEL, door->sock, NULL);
	close(door->sock);
	free(door);
}

void doors_free(struct doors *doors)
{
	while (doors->first)
		close_door(doors, &doors->first);
	close_fd(&doors->events);
}

static int start_events(struct b4ns_context *context)
{
	struct epoll_event event = { EPOLLIN, { .ptr = &context->doors } };
	cleanup_close int events = epoll_create1(EPOLL_CLOEXEC);

	if (events < 0 || epoll_ctl(context->events, EPOLL_CTL_ADD, events, &event) < 0)
		return -errno;
	context->doors.events = take_fd(&events);
	return 0;
}

static int open_door(const struct call *call, const struct address *local,
		     const struct publish *rule)
{
	struct doors *doors = &call->context->doors;
	int domain = domain_of(local);

	for (const struct door *door = doors->first; door; door = door->next)
		if (address_equal(&door->local, local))
			return 0;

	int r = doors->events < 0 ? start_events(call->context) : 0;
	cleanup_close int sock = r < 0 ? r : netns_new_socket(call, domain, SOCK_STREAM, 0);
	cleanup_free struct door *door = malloc(sizeof(*door));
	if (sock < 0 || !door)
		return sock < 0 ? sock : -ENOMEM;

	/* The program was allowed this address, so our own rights add nothing. */
	if (domain == AF_INET6)
		sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, 1);
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	if (sock_bind(sock, local, domain) < 0 || listen(sock, SOMAXCONN) < 0 ||
	    fcntl(sock, F_SETFL, O_NONBLOCK) < 0 ||
	    epoll_ctl(doors->events, EPOLL_CTL_ADD, sock,
		      &(struct epoll_event){ EPOLLIN, { .ptr = door } }) < 0)
		return -errno;
	*door = (struct door){ doors->first, take_fd(&sock), *local, rule };
	doors->first = take_pointer(door);
	announce(doors, doors->first, true);
	return 0;
}

void doors_open(const struct call *call, const struct binding *binding)
{
	for (int v4 = 0; call->context->doors.relay && !binding->rule->path && v4 <= 1; v4++) {
		struct address local = binding->local;

		if (ip_is_any(&local.ip))
			local.ip = ip_any(v4);
		if (ip_is_v4(&local.ip) != v4 || !binding_covers(binding, &local, false))
			continue;

		int r = open_door(call, &local, binding->rule);
		if (r < 0)
			context_log(
				call->context, LOG_WARNING,
				"%s is published, but closed inside the container's network: %s",
				address_format(&local).text, strerror(-r));
	}
}

void doors_reopen(const struct call *call)
{
	const struct b4ns_fdtable *table = call->context->bindings.table;

	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(table, b));)
		if (b->rule && b->listening)
			doors_open(call, b);
}

void doors_prune(struct b4ns_context *context)
{
	for (struct door **link = &context->doors.first; *link;) {
		if (bindings_serve(&context->bindings, &(*link)->local))
			link = &(*link)->next;
		else
			close_door(&context->doors, link);
	}
}

bool doors_hold(const struct doors *doors, uint16_t port)
{
	for (const struct door *door = doors->first; door; door = door->next)
		if (door->local.port == port)
			return true;
	return false;
}

/* Only a client that is on the container's loopback arrives from the host's. */
static int dial_listener(struct b4ns_context *context, const struct address *listener,
			 const struct address *client)
{
	int domain = domain_of(listener);
	const struct raw_address to = address_to_raw(listener, domain);
	cleanup_close int sock =
		or_errno(socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP));
	int r = sock < 0 ? sock : 0;

	if (r == 0 && ip_is_loopback(&listener->ip) && !ip_is_loopback(&client->ip)) {
		const struct in6_addr *source = sources_get(&context->sources, domain == AF_INET);

		r = source ? source_bind(sock, domain, &(struct address){ *source })
			   : -EADDRNOTAVAIL;
	}
	if (r == 0 && connect(sock, &to.any, to.length) < 0 && errno != EINPROGRESS)
		r = -errno;
	return r < 0 ? r : take_fd(&sock);
}

static void admit(struct b4ns_context *context, const struct door *door)
{
	struct raw_address raw = { .length = sizeof(raw.storage) };
	cleanup_close int inside = tcp_accept(door->sock, &raw.any, &raw.length);
	struct address client;

	if (inside < 0 || !address_from_raw(&client, &raw, raw.any.sa_family))
		return;

	const struct address listener =
		policy_listener_address(door->rule, ip_is_v4(&door->local.ip));
	int host = dial_listener(context, &listener, &client);
	if (host >= 0) {
		context->doors.relay(context->doors.data, take_fd(&inside), host);
		return;
	}
	context_log(context, LOG_WARNING, "cannot relay %s to %s: %s", address_format(&client).text,
		    address_format(&listener).text,
		    host == -EADDRNOTAVAIL ? "the host has no address but loopback to come from"
					   : strerror(-host));
	tcp_reset_on_close(inside);
}

void doors_admit(struct b4ns_context *context)
{
	struct epoll_event events[16];

	context_sweep_bindings(context);
	for (int i = epoll_wait(context->doors.events, events, ARRAY_SIZE(events), 0); i-- > 0;)
		admit(context, events[i].data.ptr);
}
