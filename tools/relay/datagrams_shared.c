/* SPDX-License-Identifier: MIT */
/* See datagrams_shared.h. */
#include "datagrams_shared.h"

#include "base/clock.h"
#include "base/events.h"
#include "base/routing.h"
#include "base/sock_diag.h"

const struct in6_addr *datagrams_primary(const struct datagrams *relay, const struct in6_addr *like)
{
	return &relay->addresses.primary[ip_is_v4(like)];
}

bool datagrams_mirrors(const struct datagrams *relay, const struct in6_addr *ip)
{
	for (size_t i = 0; i < relay->addresses.count; i++)
		if (ip_equal(&relay->addresses.list[i], ip))
			return true;
	return false;
}

bool datagrams_has_socket_inside(const struct datagrams *relay, const struct address *from,
				 const struct address *to)
{
	return sock_diag_has_server(relay->diag, IPPROTO_UDP, from, to, relay->addresses.link) > 0;
}

struct verdict datagrams_ask_policy(struct datagrams *relay, const struct flow_key *key)
{
	const struct b4ns_policy *rules = relay->filter->rules;
	const struct b4ns_endpoint peer = address_to_endpoint(&key->peer);
	struct lookups *lookups = relay->filter->lookups;
	struct connect_facts *facts = &relay->facts;
	char name[B4NS_NAME_SIZE];

	*facts = (struct connect_facts){ .protocol = key->protocol, .closed = relay->closed };
	/* The host may have addresses that the interface lacks. */
	if ((policy_names_host(rules) || policy_allows_names(rules)) &&
	    routing_is_local(&relay->routes, &key->peer.ip, &facts->is_host) < 0)
		return (struct verdict){ .kind = VERDICT_REFUSE, .reason = "no route lookup" };
	for (size_t cursor = 0; lookups && lookups_next(lookups, &peer, &cursor, name);)
		policy_add_name(rules, facts, &key->peer, facts->is_host, name);
	return policy_relay(rules, facts, &key->peer);
}

struct flow *datagrams_add_flow(struct datagrams *relay, const struct flow *model)
{
	if (!relay->tick.running)
		relay->flows.now = now_ms() / 1000;
	tick_set_running(&relay->tick, true);
	return flows_add(&relay->flows, model);
}

struct flow *datagrams_replace_flow(struct datagrams *relay, const struct flow *model)
{
	struct flow *old = flows_find(&relay->flows, &model->key);

	if (old)
		flows_end(&relay->flows, old);
	return datagrams_add_flow(relay, model);
}

int datagrams_add_port(struct datagrams *relay, const struct port *model, struct port **result)
{
	*result = ports_add(&relay->flows, model);
	if (!*result)
		return -ENOMEM;

	int r = events_add(relay->events, model->sock, EPOLLIN, *result);

	if (r < 0)
		port_release(&relay->flows, *result);
	return r;
}

void datagrams_deliver(const struct datagrams *relay, const struct packet *packet)
{
	uint8_t *start;
	size_t length = packet_build(packet, &start);

	if (length > 0)
		(void)!write(relay->tun, start, length);
}

void datagrams_on_tick(struct datagrams *relay)
{
	tick_consume(&relay->tick);
	relay->flows.now = now_ms() / 1000;
	tick_set_running(&relay->tick, flows_expire(&relay->flows));
}
