/* SPDX-License-Identifier: MIT */
/* A tree of services, by a text that is made from the kind of socket and its address. */
#include "services.h"

#include <search.h>

#include "cli/out_of_memory.h"

struct key {
	char text[ABSTRACT_MAX + sizeof("@")];
};

struct node {
	struct key key; /* first, for compare_keys */
	struct service service;
};

static int compare_keys(const void *a, const void *b)
{
	const struct key *x = a, *y = b;

	return strcmp(x->text, y->text);
}

static struct key address_key(enum socket_kind kind, struct in6_addr ip, uint16_t port)
{
	const struct address address = { .ip = ip, .port = port };
	struct key key;

	snprintf(key.text, sizeof(key.text), "%d %s", kind, address_format(&address).text);
	return key;
}

static struct key abstract_key(const char *name)
{
	struct key key;

	snprintf(key.text, sizeof(key.text), "@%s", name);
	return key;
}

static const struct service *find(const struct services *services, struct key key)
{
	const struct node **found = tfind(&key, &services->tree, compare_keys);

	return found ? &(*found)->service : NULL;
}

static void add(struct services *services, struct key key, struct service service)
{
	if (find(services, key))
		return;

	struct node *node = exit_if_null(malloc(sizeof(*node)));

	*node = (struct node){ .key = key, .service = service };
	exit_if_null(tsearch(node, &services->tree, compare_keys));
}

void services_add_address(struct services *services, const struct socket_history *server,
			  const struct address *address, struct service service)
{
	add(services, address_key(server->kind, address->ip, address->port), service);
	/* A socket on [::] takes IPv4 too, unless it has IPV6_V6ONLY. */
	if (ip_is_any(&address->ip) && !server->v6only)
		add(services, address_key(server->kind, ip_any(true), address->port), service);
}

void services_add_abstract(struct services *services, const char *name)
{
	add(services, abstract_key(name), (struct service){ .switched = false });
}

const struct service *services_find_peer(const struct services *services,
					 const struct socket_history *client)
{
	const struct address *peer = &client->peer;

	if (client->abstract_peer)
		return find(services, abstract_key(client->abstract_peer));

	const struct service *exact =
		find(services, address_key(client->kind, peer->ip, peer->port));

	if (exact)
		return exact;
	return find(services, address_key(client->kind, ip_any(ip_is_v4(&peer->ip)), peer->port));
}

void services_clear(struct services *services)
{
	tdestroy(services->tree, free);
}
