/* SPDX-License-Identifier: MIT */
/* What becomes of each packet. See datagrams.h. */
#include "datagrams.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/events.h"
#include "base/routing.h"
#include "base/sock_diag.h"
#include "host_socket.h"
#include "message.h"
#include "reports.h"

#define PACKETS_PER_EVENT 64
#define ANY_PORT 0 /* in the key of a flow that only records a client of a published port */

static const struct in6_addr *primary(const struct datagrams *relay, const struct in6_addr *like)
{
	return &relay->addresses.primary[ip_is_v4(like)];
}

static bool is_mirrored(const struct datagrams *relay, const struct in6_addr *ip)
{
	for (size_t i = 0; i < relay->addresses.count; i++)
		if (ip_equal(&relay->addresses.list[i], ip))
			return true;
	return false;
}

static bool has_socket_inside(const struct datagrams *relay, const struct address *from,
			      const struct address *to)
{
	return sock_diag_has_server(relay->diag, IPPROTO_UDP, from, to, relay->addresses.link) > 0;
}

static struct verdict ask_policy(struct datagrams *relay, const struct flow_key *key)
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

static struct flow *add_flow(struct datagrams *relay, const struct flow *model)
{
	if (!relay->tick.running)
		relay->flows.now = now_ms() / 1000;
	tick_set_running(&relay->tick, true);
	return flows_add(&relay->flows, model);
}

/* ---- Into the container ---- */

static void deliver(const struct datagrams *relay, const struct packet *packet)
{
	uint8_t *start;
	size_t length = packet_build(packet, &start);

	if (length > 0)
		(void)!write(relay->tun, start, length);
}

/* The error that a router would give. packet is one from the container. */
static void refuse(const struct datagrams *relay, struct packet *packet, bool prohibited)
{
	struct icmp_error error = { .sender = *primary(relay, &packet->source.ip) };

	if (ip_is_v4(&packet->source.ip)) {
		/* These codes fail a connected socket, and the more exact ones would be ignored. */
		error.type = ICMP_DEST_UNREACH;
		error.code = prohibited ? ICMP_PKT_FILTERED : ICMP_NET_UNKNOWN;
	} else {
		error.type = ICMP6_DST_UNREACH;
		error.code = prohibited ? ICMP6_DST_UNREACH_ADMIN : ICMP6_DST_UNREACH_NOROUTE;
	}
	packet_make_error(packet, &error);
	deliver(relay, packet);
}

/* A client on the host's loopback must not pass for one on the container's. */
static struct flow_key key_for(const struct datagrams *relay, const struct port *port,
			       const struct address *peer)
{
	struct flow_key key = { .protocol = port->protocol, .port = port->number, .peer = *peer };

	if (ip_is_loopback(&peer->ip))
		key.peer.ip = *primary(relay, &peer->ip);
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

static struct flow *replace_flow(struct datagrams *relay, const struct flow *model)
{
	struct flow *old = flows_find(&relay->flows, &model->key);

	if (old)
		flows_end(&relay->flows, old);
	return add_flow(relay, model);
}

/* The address at which a server inside gets a client's packets. */
static struct in6_addr server_address(const struct datagrams *relay, const struct flow *flow)
{
	const struct in6_addr *own = primary(relay, &flow->peer);
	const struct address outer = { .ip = is_mirrored(relay, &flow->local) ? flow->local : *own,
				       .port = flow->key.port };

	/* IPv6 has no route_localnet: it drops a packet for ::1 that comes from a device. */
	if (relay->filter->rules->settings.publish_loopback && ip_is_v4(&outer.ip) &&
	    !has_socket_inside(relay, &flow->key.peer, &outer))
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
	replace_flow(relay, &client);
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
	return replace_flow(relay, &flow);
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
	    ask_policy(relay, &flow.key).kind != VERDICT_HOST)
		return NULL;
	return add_flow(relay, &flow);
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
	deliver(relay, packet);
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
		error->sender = *primary(relay, &error->sender);
	packet->source = (struct address){ .ip = flow->inside, .port = port->number };
	packet->destination = flow->key.peer;
	packet_make_error(packet, error);
	deliver(relay, packet);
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

/* ---- Out of the container ---- */

/* Consumes model->sock. */
static int add_port(struct datagrams *relay, const struct port *model, struct port **result)
{
	*result = ports_add(&relay->flows, model);
	if (!*result)
		return -ENOMEM;

	int r = events_add(relay->events, model->sock, EPOLLIN, *result);

	if (r < 0)
		port_release(&relay->flows, *result);
	return r;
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
	return model.sock < 0 ? model.sock : add_port(relay, &model, port);
}

/* The container has only the default routes, so the host's choose, unless the program has. */
static struct in6_addr source_for(const struct datagrams *relay, const struct in6_addr *inside,
				  const struct verdict *verdict)
{
	if (verdict->source)
		return *verdict->source;
	if (is_mirrored(relay, inside) && !ip_equal(inside, primary(relay, inside)))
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

	const struct verdict verdict = ask_policy(relay, &flow->key);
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
		add_flow(relay, flow);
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
	*flow = replace_flow(relay, model);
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
	return packet->protocol == IPPROTO_UDP && is_mirrored(relay, &packet->destination.ip) &&
	       has_socket_inside(relay, &packet->source, &packet->destination);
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

	size_t length =
		filter_query(relay->filter, packet->payload, packet->length, IPPROTO_UDP, &client);

	if (length == 0)
		return false;
	packet->source = packet->destination;
	packet->destination = client;
	packet->length = length;
	deliver(relay, packet);
	return true;
}

/* Only a client on the host can prolong its flow: its port may pass to a service there. */
static bool is_kept_by_container(const struct datagrams *relay, const struct flow *flow)
{
	return !flow->is_inbound || !flow->is_answered ||
	       !(ip_is_loopback(&flow->peer) || is_mirrored(relay, &flow->peer));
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
		deliver(relay, packet);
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

/* ---- Upkeep ---- */

void datagrams_on_tick(struct datagrams *relay)
{
	tick_consume(&relay->tick);
	relay->flows.now = now_ms() / 1000;
	tick_set_running(&relay->tick, flows_expire(&relay->flows));
}

static bool is_outdated(void *data, const struct flow *flow)
{
	struct datagrams *relay = data;

	if (flow->is_inbound)
		return false;
	if (!flow->port)
		return true;

	const struct verdict verdict = ask_policy(relay, &flow->key);
	const struct in6_addr source = source_for(relay, &flow->inside, &verdict);

	return verdict.kind != VERDICT_HOST || !ip_equal(&source, &flow->local);
}

void datagrams_review(struct datagrams *relay)
{
	flows_end_if(&relay->flows, is_outdated, relay);
}

static int publish(struct datagrams *relay, const struct publish *rule)
{
	struct port model = { .protocol = IPPROTO_UDP, .number = rule->port, .is_published = true };
	struct port *port;

	model.sock = host_socket_publish(rule, &model.domain);
	if (model.sock < 0)
		return model.sock;
	/* What is sent from loopback reaches nobody else, or looks more local than it is. */
	if (!ip_is_loopback(&rule->host.ip)) {
		model.reaches[true] = publish_has_family(rule, true);
		model.reaches[false] = model.domain == AF_INET6;
	}
	return add_port(relay, &model, &port);
}

static const char *advice_for(int code)
{
	if (code == -EACCES)
		return " (a port below 1024 needs a lower net.ipv4.ip_unprivileged_port_start)";
	return code == -EMFILE ? " (each port takes a descriptor: raise the hard RLIMIT_NOFILE)"
			       : "";
}

static int publish_range(struct datagrams *relay, const struct publish *range,
			 struct b4ns_error *error)
{
	for (unsigned i = 0; i <= range->more_ports; i++) {
		const struct publish rule = publish_in_range(range, range->port + i);
		struct address shown = rule.host;
		int r = publish(relay, &rule);

		if (rule.both_families)
			shown.ip = ip_any(true);
		if (r == 0)
			continue;
		error_set(error, r, "cannot publish %s/udp: %m%s", address_format(&shown).text,
			  advice_for(r));
		if (!relay->is_replacement)
			return r;
		report_log(LOG_ERR, "%s: restart the container once that is mended",
			   error->message);
	}
	return 0;
}

int datagrams_publish(struct datagrams *relay, const struct b4ns_policy *policy,
		      struct b4ns_error *error)
{
	/* Defaults never open a closed network. */
	const size_t start = relay->closed ? policy->defaults.publishes : 0;

	for (size_t i = start; i < policy_publish_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		int r = publish_is_relayed(policy, rule) ? publish_range(relay, rule, error) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}
