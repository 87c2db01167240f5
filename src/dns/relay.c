/* SPDX-License-Identifier: MIT */
/* The relay's listen sockets. queries.c has the traffic on them. */
#include "relay.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "queries.h"

#define LISTEN_SOCKETS_MAX 24

struct relay {
	struct queries queries;
	struct resolvers container;
	struct dns_listen_socket listeners[LISTEN_SOCKETS_MAX];
	size_t listener_count; /* closed ones included */
	uint64_t next_serial;
};

int relay_new(struct relay **result)
{
	struct relay *relay = calloc(1, sizeof(*relay));

	if (!relay)
		return -ENOMEM;

	int r = queries_init(&relay->queries);

	if (r < 0) {
		relay_free(relay);
		return r;
	}
	*result = relay;
	return 0;
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	queries_release(&relay->queries);
	for (size_t i = 0; i < relay->listener_count; i++)
		close_fd(&relay->listeners[i].sock);
	free(relay);
}

void relay_set_resolvers(struct relay *relay, const struct resolvers *host,
			 const struct resolvers *container)
{
	struct queries *all = &relay->queries;

	if (!resolvers_equal(&all->upstream, host))
		all->silent.count = 0;
	all->upstream = *host;
	all->clients_have_upstream = resolvers_equal(host, container);
	relay->container = *container;
}

/*
 * NULL if all are needed. A program may have read an older resolv.conf, so a socket at an address
 * that is no longer listed stays open until its slot is needed.
 */
static struct dns_listen_socket *claim_listener(struct relay *relay)
{
	struct dns_listen_socket *oldest = NULL;

	for (size_t i = 0; i < relay->listener_count; i++) {
		struct dns_listen_socket *listener = &relay->listeners[i];

		if (listener->sock < 0)
			return listener;
		if (resolvers_have(&relay->container, &listener->ip))
			continue;
		if (!oldest || listener->serial < oldest->serial)
			oldest = listener;
	}
	if (relay->listener_count < LISTEN_SOCKETS_MAX)
		return &relay->listeners[relay->listener_count++];
	if (oldest)
		queries_stop_listening(&relay->queries, oldest);
	return oldest;
}

int relay_serve(struct relay *relay, int sock)
{
	cleanup_close int owned = sock;
	struct address local;
	int type = sock_get(sock, SOL_SOCKET, SO_TYPE);

	if (type < 0)
		return type;

	int r = sock_local(sock, &local);

	if (r < 0)
		return r;

	struct dns_listen_socket *listener = claim_listener(relay);

	if (!listener)
		return -ENOSPC;
	*listener = (struct dns_listen_socket){
		.sock = take_fd(&owned),
		.type = type,
		.ip = local.ip,
		.serial = relay->next_serial++,
	};
	return queries_listen(&relay->queries, listener);
}

static bool conflicts(const struct dns_listen_socket *listener, const struct address *local,
		      int type)
{
	if (listener->sock < 0 || listener->type != type || local->port != DNS_PORT)
		return false;
	/* The IPv6 wildcard may be meant for both families. */
	if (ip_is_any(&local->ip))
		return !ip_is_v4(&local->ip) || ip_is_v4(&listener->ip);
	return ip_equal(&local->ip, &listener->ip);
}

bool relay_conflicts(const struct relay *relay, const struct address *local, int type)
{
	for (size_t i = 0; i < relay->listener_count; i++)
		if (conflicts(&relay->listeners[i], local, type))
			return true;
	return false;
}

void relay_close_conflicting(struct relay *relay, const struct address *local, int type)
{
	for (size_t i = 0; i < relay->listener_count; i++)
		if (conflicts(&relay->listeners[i], local, type))
			queries_stop_listening(&relay->queries, &relay->listeners[i]);
}

int relay_fd(const struct relay *relay)
{
	return relay->queries.events;
}

void relay_dispatch(struct relay *relay)
{
	queries_dispatch(&relay->queries);
}
