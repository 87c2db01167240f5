/* SPDX-License-Identifier: MIT */
#include "relay.h"

#include <string.h>

#include "cleanup.h"
#include "exchanges.h"
#include "ip.h"

struct relay {
	struct exchanges exchanges;
	struct inlet inlets[RELAY_SOCKETS_MAX];
	size_t inlet_count;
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

int relay_serve(struct relay *relay, int sock, const struct resolvers *hosts)
{
	if (relay->inlet_count == ARRAY_SIZE(relay->inlets)) {
		close(sock);
		return -ENOSPC;
	}

	struct inlet *inlet = &relay->inlets[relay->inlet_count++];
	struct resolver *own = inlet->upstreams.list;

	inlet->sock = sock;
	inlet->upstreams.count = 1;
	own->length = sizeof(own->address);
	if (getsockopt(sock, SOL_SOCKET, SO_TYPE, &inlet->type, &(socklen_t){ sizeof(int) }) < 0 ||
	    getsockname(sock, &own->address.any, &own->length) < 0)
		return -errno;
	inlet->local = own->address.any.sa_family == AF_INET
			       ? endpoint_make(AF_INET, &own->address.in.sin_addr, DNS_PORT)
			       : endpoint_make(AF_INET6, &own->address.in6.sin6_addr, DNS_PORT);

	bool is_hosts = !hosts;

	for (size_t i = 0; hosts && i < hosts->count; i++)
		is_hosts |= !memcmp(&hosts->list[i].address, &own->address, own->length);
	if (!is_hosts)
		inlet->upstreams = *hosts;
	return exchanges_open_inlet(&relay->exchanges, inlet);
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
