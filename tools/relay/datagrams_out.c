/* SPDX-License-Identifier: MIT */
/* What becomes of each packet that leaves the container. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "base/cleanup.h"
#include "base/events.h"
#include "datagrams_shared.h"
#include "host_socket.h"
#include "message.h"
#include "reports.h"

/* The error that a router would give. packet is one from the container. */
static void refuse(const struct datagrams *relay, struct packet *packet, bool prohibited)
{
	struct icmp_error error = { .sender = *datagrams_primary(relay, &packet->source.ip) };

	if (ip_is_v4(&packet->source.ip)) {
		/* These codes fail a connected socket, and the more exact ones would be ignored. */
		error.type = ICMP_DEST_UNREACH;
		error.code = prohibited ? ICMP_PKT_FILTERED : ICMP_NET_UNKNOWN;
	} else {
		error.type = ICMP6_DST_UNREACH;
		error.code = prohibited ? ICMP6_DST_UNREACH_ADMIN : ICMP6_DST_UNREACH_NOROUTE;
	}
	packet_make_error(packet, &error);
	datagrams_deliver(relay, packet);
}

/* Sets flow->port, to which the caller gets a reference. */
static int open_port(struct datagrams *relay, struct flow *flow)
{
	struct port **port = &flow->port;
	const struct flow_key *key = &flow->key;
	const bool v4 = ip_is_v4(&key->peer.ip);
	/* An IPv6 ping socket ignores the source in IPV6_PKTINFO, so each source needs its own. */
	const struct in6_addr *source =
		key->protocol == IPPROTO_ICMP && !v4 ? &flow->local : &in6addr_any;

	*port = ports_find(&relay->flows, key->protocol, key->port, v4, source);
	if (*port) {
		port_hold(*port);
		return 0;
	}
	ports_make_room(&relay->flows);

	struct port model = {
		.sock = host_socket_open(key->protocol, v4, key->port, source),
		.domain = ip_family(&key->peer.ip),
		.protocol = key->protocol,
		.number = key->port,
		.source = *source,
	};

	if (model.sock == -EACCES && key->protocol == IPPROTO_ICMP && !relay->warned_of_ping) {
		report_log(LOG_WARNING, "ping needs one of this user's groups in the host's "
					"sysctl net.ipv4.ping_group_range");
		relay->warned_of_ping = true;
	}
	model.reaches[v4] = true;
	return model.sock < 0 ? model.sock : datagrams_add_port(relay, &model, port);
}

/* The container has only the default routes, so the host's choose, unless the program has. */
static struct in6_addr source_for(const struct datagrams *relay, const struct in6_addr *inside,
				  const struct verdict *verdict)
{
	if (verdict->source)
		return *verdict->source;
	if (datagrams_mirrors(relay, inside) && !ip_equal(inside, datagrams_primary(relay, inside)))
		return *inside;
	return ip_any(ip_is_v4(inside));
}

/* Fills in where a new flow leads. False if it is denied. */
static bool decide(struct datagrams *relay, struct flow *flow)
{
	struct flow_key client_key = flow->key;

	client_key.port = ANY_PORT;

	const struct flow *client =
		flow->key.protocol == IPPROTO_UDP ? flows_find(&relay->flows, &client_key) : NULL;

	if (client) {
		flow->peer = client->peer;
		flow->local = client->local;
		flow->is_inbound = true;
		return true;
	}

	const struct verdict verdict = datagrams_ask_policy(relay, &flow->key);
	const struct address from = { .ip = flow->inside, .port = flow->key.port };

	if (verdict.kind == VERDICT_HOST) {
		report_flow(flow->key.protocol, &from, &flow->key.peer, &verdict);
		flow->peer = flow->key.peer.ip;
		flow->local = source_for(relay, &flow->inside, &verdict);
		return true;
	}
	/* A flow without a port records that the denial is reported. */
	if (!flows_find(&relay->flows, &flow->key)) {
		report_flow(flow->key.protocol, &from, &flow->key.peer, &verdict);
		datagrams_add_flow(relay, flow);
	}
	return false;
}

static int begin_flow(struct datagrams *relay, struct flow *model, struct flow **flow)
{
	if (!decide(relay, model))
		return -EACCES;

	int r = open_port(relay, model);

	if (r < 0)
		return r;
	*flow = datagrams_replace_flow(relay, model);
	model->port->last_flow = *flow;
	port_release(&relay->flows, model->port);
	return *flow ? 0 : -ENOMEM;
}

/* Only the later packets of a burst wait for company, so a lone one is not delayed. */
static int send_on(struct datagrams *relay, const struct flow *flow, struct packet packet,
		   bool in_burst)
{
	const struct port *port = flow->port;

	packet.source.ip = flow->local;
	packet.destination.ip = flow->peer;
	if (in_burst && batch_add(&relay->batch, port, &packet))
		return 0;
	return host_socket_send(port->sock, port->domain, &packet, 1);
}

/* The host's addresses are the container's too. A socket inside comes first. */
static bool stays_inside(const struct datagrams *relay, const struct packet *packet)
{
	return packet->protocol == IPPROTO_UDP &&
	       datagrams_mirrors(relay, &packet->destination.ip) &&
	       datagrams_has_socket_inside(relay, &packet->source, &packet->destination);
}

/* Rules by name hold for a question to any server. Only the resolvers' answers open anything. */
static bool refuses_question(const struct datagrams *relay, struct packet *packet,
			     bool is_for_client)
{
	const struct address client = packet->source;

	if (packet->protocol != IPPROTO_UDP || packet->destination.port != DNS_PORT ||
	    packet->length < DNS_HEADER_SIZE)
		return false;
	/* A name server whose answer comes after its flow has ended passes for a client too. */
	if (is_for_client && message_is_response(packet->payload))
		return false;
	if (filter_query(relay->filter, packet->payload, &packet->length, IPPROTO_UDP, &client))
		return false;
	packet->source = packet->destination;
	packet->destination = client;
	datagrams_deliver(relay, packet);
	return true;
}

/* Only a client on the host can prolong its flow: its port may pass to a service there. */
static bool is_kept_by_container(const struct datagrams *relay, const struct flow *flow)
{
	return !flow->is_inbound || !flow->is_answered ||
	       !(ip_is_loopback(&flow->peer) || datagrams_mirrors(relay, &flow->peer));
}

static void from_container(struct datagrams *relay, struct packet *packet, bool in_burst)
{
	const struct flow_key key = { .protocol = packet->protocol,
				      .port = packet->source.port,
				      .peer = packet->destination };
	struct flow *flow = flows_find(&relay->flows, &key);
	const bool is_for_client = flow && flow->is_inbound;
	int r = 0;

	if (!is_for_client && stays_inside(relay, packet)) {
		datagrams_deliver(relay, packet);
		return;
	}
	if (refuses_question(relay, packet, is_for_client))
		return;
	if (!flow || !flow->port) {
		batch_flush(&relay->batch);
		in_burst = false; /* so that the flow gets the error if there is no route */
		r = begin_flow(relay, &(struct flow){ .key = key, .inside = packet->source.ip },
			       &flow);
	}
	if (r == 0) {
		flow->inside = packet->source.ip;
		if (is_kept_by_container(relay, flow))
			flows_use(&relay->flows, flow, flow->is_inbound);
		r = send_on(relay, flow, *packet, in_burst);
	}
	/* A full queue drops the packet, as it would on a link. */
	if (r < 0 && r != -EAGAIN && r != -ENOBUFS)
		refuse(relay, packet, r == -EACCES || r == -EPERM);
}

void datagrams_on_device(struct datagrams *relay)
{
	uint8_t *bytes = relay->buffer + PACKET_HEADROOM;

	for (int i = 0; i < PACKETS_PER_EVENT; i++) {
		int length = or_errno(read(relay->tun, bytes, PACKET_SIZE_MAX));
		struct packet packet;

		/* The container has deleted the device, which would now be ready for ever. */
		if (length == -EBADFD)
			events_remove(relay->events, relay->tun);
		if (length < 0)
			break;
		if (packet_parse(&packet, bytes, length, &relay->reassembly))
			from_container(relay, &packet, i > 0);
	}
	batch_flush(&relay->batch);
}

static bool is_outdated(void *data, const struct flow *flow)
{
	struct datagrams *relay = data;

	if (flow->is_inbound)
		return false;
	if (!flow->port)
		return true;

	const struct verdict verdict = datagrams_ask_policy(relay, &flow->key);
	const struct in6_addr source = source_for(relay, &flow->inside, &verdict);

	return verdict.kind != VERDICT_HOST || !ip_equal(&source, &flow->local);
}

void datagrams_review(struct datagrams *relay)
{
	flows_end_if(&relay->flows, is_outdated, relay);
}
