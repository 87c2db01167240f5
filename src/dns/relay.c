/* SPDX-License-Identifier: MIT */
#include "relay.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "queries.h"

#define INLETS_MAX 24

struct relay {
	struct exchanges exchanges;
	struct resolvers containers;
	struct inlet inlets[INLETS_MAX];
	size_t inlet_count;
	uint64_t serial;
};

int relay_new(struct relay **result)
{
	struct relay *relay = calloc(1, sizeof(*relay));
	int r = relay ? exchanges_init(&relay->exchanges) : -ENOMEM;

	if (r < 0)
		relay_free(relay);
	else
		*result = relay;
	return r;
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	exchanges_release(&relay->exchanges);
	for (size_t i = 0; i < relay->inlet_count; i++)
		close_fd(&relay->inlets[i].sock);
	free(relay);
}

void relay_set_resolvers(struct relay *relay, const struct resolvers *hosts,
			 const struct resolvers *containers)
{
	struct exchanges *all = &relay->exchanges;

	if (!resolvers_equal(&all->hosts, hosts))
		all->silent.count = 0;
	all->hosts = *hosts;
	all->clients_know_hosts = resolvers_equal(hosts, containers);
	relay->containers = *containers;
}

/* A program may have read an older file, so a former address is given up only for a new one. */
static struct inlet *make_room(struct relay *relay)
{
	struct inlet *oldest = NULL;

	for (size_t i = 0; i < relay->inlet_count; i++) {
		struct inlet *inlet = &relay->inlets[i];

		if (inlet->sock < 0)
			return inlet;
		if (!resolvers_have(&relay->containers, inlet->name) &&
		    (!oldest || inlet->serial < oldest->serial))
			oldest = inlet;
	}
	if (relay->inlet_count < INLETS_MAX)
		return &relay->inlets[relay->inlet_count++];
	if (oldest)
		exchanges_close_inlet(&relay->exchanges, oldest);
	return oldest;
}

int relay_serve(struct relay *relay, int sock)
{
	struct inlet *inlet = make_room(relay);
	struct resolver own = { .length = sizeof(own.address) };

	if (!inlet) {
		close(sock);
		return -ENOSPC;
	}
	*inlet = (struct inlet){ .sock = sock, .serial = relay->serial++ };
	if (getsockopt(sock, SOL_SOCKET, SO_TYPE, &inlet->type, &(socklen_t){ sizeof(int) }) < 0 ||
	    getsockname(sock, &own.address.any, &own.length) < 0)
		return -errno;

	int family = own.address.any.sa_family;
	const void *ip = family == AF_INET ? (const void *)&own.address.in.sin_addr
					   : &own.address.in6.sin6_addr;

	inlet->local = endpoint_make(family, ip, DNS_PORT);
	inet_ntop(family, ip, inlet->name, sizeof(inlet->name));
	return exchanges_open_inlet(&relay->exchanges, inlet);
}

static bool listens_at(const struct relay *relay, const char *name)
{
	for (size_t i = 0; i < relay->inlet_count; i++)
		if (relay->inlets[i].sock >= 0 && !strcmp(relay->inlets[i].name, name))
			return true;
	return false;
}

bool relay_is_complete(const struct relay *relay)
{
	for (size_t i = 0; i < relay->containers.count; i++)
		if (!listens_at(relay, relay->containers.list[i].name))
			return false;
	return true;
}

static bool is_in_the_way(const struct inlet *inlet, const struct b4ns_endpoint *local, int type)
{
	if (inlet->sock < 0 || inlet->type != type || inlet->local.port != local->port)
		return false;
	/* The IPv6 wildcard may be meant for both families. */
	if (endpoint_wildcard(local))
		return !endpoint_v4(local) || endpoint_v4(&inlet->local);
	return endpoint_same_ip(local, &inlet->local);
}

bool relay_yield(struct relay *relay, const struct b4ns_endpoint *local, int type, bool release)
{
	bool any = false;

	for (size_t i = 0; i < relay->inlet_count; i++) {
		if (!is_in_the_way(&relay->inlets[i], local, type))
			continue;
		any = true;
		if (release)
			exchanges_close_inlet(&relay->exchanges, &relay->inlets[i]);
	}
	return any;
}

int relay_fd(const struct relay *relay)
{
	return relay->exchanges.epoll;
}

void relay_dispatch(struct relay *relay)
{
	exchanges_dispatch(&relay->exchanges);
}
