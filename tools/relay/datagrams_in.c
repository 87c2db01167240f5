/* SPDX-License-Identifier: MIT */
/* What becomes of each packet and error that reaches a socket of the host's. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "base/events.h"
#include "datagrams_shared.h"
#include "host_socket.h"

/* A client on the host's loopback must not pass for one on the container's. */
static struct flow_key key_for(const struct datagrams *relay, const struct port *port,
			       const struct address *peer)
{
	struct flow_key key = { .protocol = port->protocol, .port = port->number, .peer = *peer };

	if (ip_is_loopback(&peer->ip))
		key.peer.ip = *datagrams_primary(relay, &peer->ip);
	if (port->protocol == IPPROTO_ICMP)
		key.peer.port = 0;
	return key;
}

static struct flow *find_flow(const struct datagrams *relay, const struct port *port,
			      const struct address *peer)
{
	const struct flow_key key = key_for(relay, port, peer);
	struct flow *flow = flows_find(&relay->flows, &key);

	return flow && flow->port == port && ip_equal(&flow->peer, &peer->ip) ? flow : NULL;
}

/* The address at which a server inside gets a client's packets. */
static struct in6_addr server_address(const struct datagrams *relay, const struct flow *flow)
{
	const struct in6_addr *own = datagrams_primary(relay, &flow->peer);
	const struct address outer = { .ip = datagrams_mirrors(relay, &flow->local) ? flow->local
										    : *own,
				       .port = flow->key.port };

	/* IPv6 has no route_localnet: it drops a packet for ::1 that comes from a device. */
	if (relay->filter->rules->settings.publish_loopback && ip_is_v4(&outer.ip) &&
	    !datagrams_has_socket_inside(relay, &flow->key.peer, &outer))
		return ip_loopback(true);
	return outer.ip;
}

/* A server may answer from a new port, as TFTP's does. */
static void remember_client(struct datagrams *relay, const struct flow *flow)
{
	struct flow client = {
		.key = flow->key, .peer = flow->peer, .local = flow->local, .is_inbound = true
	};

	client.key.port = ANY_PORT;
	datagrams_replace_flow(relay, &client);
}

static struct flow *admit_client(struct datagrams *relay, struct port *port,
				 const struct packet *packet)
{
	const struct in6_addr *from = &packet->source.ip, *to = &packet->destination.ip;
	struct flow flow = {
		.key = key_for(relay, port, &packet->source),
		.port = port,
		.peer = *from,
		.local = !ip_is_scoped(to) || ip_is_loopback(to) ? *to : ip_any(ip_is_v4(to)),
		.is_inbound = true,
	};

	/* An answer to an IPv6 link-local address would need the host's interface. */
	if (packet->source.port == 0 || (ip_is_scoped(from) && !ip_is_loopback(from)))
		return NULL;
	flow.inside = server_address(relay, &flow);
	remember_client(relay, &flow);
	return datagrams_replace_flow(relay, &flow);
}

/* The container's last peer may answer from a new port too, if the rules allow that one. */
static struct flow *admit_new_port(struct datagrams *relay, struct port *port,
				   const struct packet *packet)
{
	const struct flow *last = port->last_flow;

	if (!last || last->is_inbound || !ip_equal(&packet->source.ip, &last->peer))
		return NULL;

	struct flow flow = *last;

	flow.is_answered = false;
	flow.key.peer.port = packet->source.port;
	if (flows_find(&relay->flows, &flow.key) ||
	    datagrams_ask_policy(relay, &flow.key).kind != VERDICT_HOST)
		return NULL;
	return datagrams_add_flow(relay, &flow);
}

static void from_host(struct datagrams *relay, struct port *port, struct packet *packet)
{
	struct flow *flow = find_flow(relay, port, &packet->source);

	/* Until its server answers, each packet of a client is taken as its first. */
	if (port->is_published && (!flow || (flow->is_inbound && !flow->is_answered)))
		flow = admit_client(relay, port, packet);
	else if (!flow && port->protocol == IPPROTO_UDP)
		flow = admit_new_port(relay, port, packet);
	if (!flow)
		return;
	flows_use(&relay->flows, flow, !flow->is_inbound);
	packet->source = flow->key.peer;
	packet->destination = (struct address){ .ip = flow->inside, .port = port->number };
	if (port->protocol == IPPROTO_ICMP)
		packet_set_echo_id(packet, port->number);
	datagrams_deliver(relay, packet);
}

static bool is_port_unreachable(const struct icmp_error *error)
{
	if (ip_is_v4(&error->sender))
		return error->type == ICMP_DEST_UNREACH && error->code == ICMP_PORT_UNREACH;
	return error->type == ICMP6_DST_UNREACH && error->code == ICMP6_DST_UNREACH_NOPORT;
}

/* Otherwise the container could keep its right to answer until another program has that port. */
static void forget_client(struct datagrams *relay, struct flow *flow)
{
	struct flow_key key = flow->key;

	flows_end(&relay->flows, flow);
	key.port = ANY_PORT;
	flow = flows_find(&relay->flows, &key);
	if (flow)
		flows_end(&relay->flows, flow);
}

static void pass_error(struct datagrams *relay, const struct port *port, struct packet *packet,
		       struct icmp_error *error)
{
	struct flow *flow = find_flow(relay, port, &packet->destination);

	if (!flow)
		return;
	if (port->protocol == IPPROTO_ICMP) {
		if (packet->length < ICMP_HEADER_SIZE)
			return;
		packet_set_echo_id(packet, port->number);
	}
	if (ip_is_loopback(&error->sender))
		error->sender = *datagrams_primary(relay, &error->sender);
	packet->source = (struct address){ .ip = flow->inside, .port = port->number };
	packet->destination = flow->key.peer;
	packet_make_error(packet, error);
	datagrams_deliver(relay, packet);
	if (flow->is_inbound && is_port_unreachable(error))
		forget_client(relay, flow);
}

static struct packet empty_packet(struct datagrams *relay, const struct port *port)
{
	return (struct packet){ .protocol = port->protocol,
				.payload = relay->buffer + PACKET_HEADROOM };
}

static void receive_errors(struct datagrams *relay, const struct port *port)
{
	for (int i = 0; i < PACKETS_PER_EVENT; i++) {
		struct packet packet = empty_packet(relay, port);
		struct icmp_error error;
		int r = host_socket_receive_error(port->sock, &packet, &error);

		if (r == -EAGAIN)
			return;
		if (r > 0)
			pass_error(relay, port, &packet, &error);
	}
}

void datagrams_on_port(struct datagrams *relay, struct port *port, uint32_t events)
{
	port_hold(port);
	if (events & EPOLLERR)
		receive_errors(relay, port);
	for (int i = 0; i < PACKETS_PER_EVENT; i++) {
		struct packet packet = empty_packet(relay, port);

		if (host_socket_receive(port->sock, &packet) < 0)
			break;
		from_host(relay, port, &packet);
	}
	port_release(&relay->flows, port);
}
