/* SPDX-License-Identifier: MIT */
/*
 * Puts each call of a socket to the policy or the option table. b4nsctl(1) lists the differences.
 */
#include "prediction.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/routing.h"
#include "cli/out_of_memory.h"
#include "policy/policy.h"
#include "relay/resolvers.h"
#include "sockopts/option_table.h"

/* ---- Differences ---- */

/* Keeps the first sentence under each name. */
__attribute__((format(printf, 3, 4))) static void
add_difference(struct prediction *prediction, const char *name, const char *format, ...)
{
	char text[256];
	va_list args;

	if (json_get(prediction->differences, name))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	cJSON_AddStringToObject(prediction->differences, name, text);
}

static void add_not_tcp(struct prediction *prediction, const struct socket_history *history)
{
	add_difference(
		prediction, "not-tcp",
		history->kind == SOCKET_UDP
			? "without an interface or --udp, UDP needs the container's own network"
			: "this protocol needs the container's own network");
}

static void add_dns(struct prediction *prediction)
{
	add_difference(prediction, "dns",
		       "b4ns relays DNS to the servers in /etc/resolv.conf; "
		       "others need an interface or --udp, and rules that allow them");
}

static void add_kept_inside(struct prediction *prediction)
{
	add_difference(prediction, "kept-inside",
		       "the peer must be on the container's own network");
}

/* ---- Questions to the policy ---- */

static bool leads_to_host(const struct verdict *verdict)
{
	return verdict->kind == VERDICT_HOST || verdict->kind == VERDICT_UNIX;
}

static bool is_local(const struct address *address)
{
	const struct connect_facts only_loopback = { 0 };

	return policy_is_local(&only_loopback, &address->ip);
}

static struct verdict ask_bind(const struct b4ns_policy *policy,
			       const struct socket_history *history)
{
	return policy_bind(policy, &history->local, history->v6only, history->kind == SOCKET_UDP,
			   /* closed */ false);
}

/* The container has only loopback, so it gets an interface unless the flags say no. */
static bool has_relay(const struct predictor *predictor)
{
	return b4ns_policy_interface(predictor->policy) != B4NS_INTERFACE_OFF;
}

/* The socket's protocol as the rules know it, or 0 for one that is neither switched nor relayed. */
static int protocol_of(const struct socket_history *history)
{
	if (history->kind == SOCKET_TCP)
		return IPPROTO_TCP;
	if (history->kind == SOCKET_UDP)
		return IPPROTO_UDP;
	return strncmp(history->protocol, "PING", strlen("PING")) == 0 ? IPPROTO_ICMP : 0;
}

static int find_whether_host(struct predictor *predictor, const struct in6_addr *ip, bool *is_host)
{
	int r = routing_is_local(&predictor->routing, ip, is_host);

	if (r < 0)
		log_failure(r, "cannot tell whether %s is this host's address: %m",
			    ip_format(ip).text);
	return r;
}

static int gather_facts(struct predictor *predictor, const struct socket_history *history,
			struct connect_facts *facts)
{
	*facts = (struct connect_facts){ .protocol = protocol_of(history) };
	if (!policy_names_host(predictor->policy))
		return 0;
	return find_whether_host(predictor, &history->peer.ip, &facts->is_host);
}

static int ask_connect(struct predictor *predictor, const struct socket_history *history,
		       struct verdict *verdict)
{
	struct connect_facts facts;
	int r = gather_facts(predictor, history, &facts);

	if (r < 0)
		return r;
	*verdict = policy_connect(predictor->policy, &facts, NULL, &history->peer, history->domain);
	return 0;
}

/* Suggests a -p for the socket's port, if a policy with that flag would publish it. */
static void suggest_publish(struct prediction *prediction, const struct predictor *predictor,
			    const struct socket_history *history)
{
	char value[sizeof(prediction->suggested_publish)];
	struct b4ns_policy *policy = NULL;

	if (predictor->policy->settings.ignore_bind)
		return;
	snprintf(value, sizeof(value), "%hu:%hu%s", history->local.port, history->local.port,
		 history->kind == SOCKET_UDP ? "/udp" : "");
	b4ns_policy_new(&policy);
	if (b4ns_policy_set(exit_if_null(policy), "publish", value, NULL) == 0) {
		const struct verdict verdict = ask_bind(policy, history);

		if (verdict.publish)
			SET_TEXT(prediction->suggested_publish, value);
	}
	b4ns_policy_free(policy);
}

static void add_service(const struct prediction *prediction, struct predictor *predictor,
			const struct socket_history *history, const struct address *address)
{
	const struct service service = { .switched = prediction->switched,
					 .rule = prediction->rule };

	services_add_address(&predictor->services, history, address, service);
}

/* ---- TCP: switched at a bind or a connect, unless an option blocks that ---- */

static bool blocks_switch(const struct socket_option *option, const struct record *record)
{
	if (option && option->kind == OPTION_UNREADABLE)
		return true;
	if (option && option->kind != OPTION_BLOCKS_SWITCH)
		return false;
	return record->result >= 0 && record_enables_option(record);
}

static void tcp_setsockopt(struct prediction *prediction, const struct record *record)
{
	int level = (int)record->level, name = (int)record->option;
	const struct socket_option *option = option_find(level, name);
	bool took_value = record->result >= 0 && record->length != 0;

	if (prediction->switched && option && option->can_redirect && took_value)
		add_difference(
			prediction, "option-refused",
			"option %s fails with EPERM on a host socket, unless it starts kernel TLS",
			option_label(level, name).text);
	if (!prediction->blocking_option.found && blocks_switch(option, record)) {
		prediction->blocking_option.found = true;
		prediction->blocking_option.level = level;
		prediction->blocking_option.name = name;
	}
}

static void add_blocking_option(struct prediction *prediction, const char *consequence)
{
	int level = prediction->blocking_option.level, name = prediction->blocking_option.name;
	const struct socket_option *option = option_find(level, name);

	prediction->reason = "an option cannot be carried";
	add_difference(prediction, "option", "option %s cannot be carried (%s), so %s",
		       option_label(level, name).text,
		       option_reason_text(option ? option->reason : REASON_UNKNOWN), consequence);
}

static void tcp_switch(struct prediction *prediction, const struct socket_history *history,
		       const struct record *record)
{
	prediction->switched = true;
	copies_replace(&prediction->copies, record->pid);
	if (history->mptcp)
		add_difference(prediction, "mptcp", "the host socket is plain TCP, not MPTCP");
}

static void tcp_bind(struct prediction *prediction, const struct predictor *predictor,
		     const struct socket_history *history, const struct record *record)
{
	const struct verdict verdict = ask_bind(predictor->policy, history);

	prediction->reason = verdict.reason;
	if (!leads_to_host(&verdict))
		return;
	if (prediction->blocking_option.found) {
		add_blocking_option(prediction, "the bind fails with EOPNOTSUPP");
		return;
	}
	prediction->rule = verdict.publish;
	tcp_switch(prediction, history, record);
}

static void tcp_listen(struct prediction *prediction, struct predictor *predictor,
		       const struct socket_history *history)
{
	add_service(prediction, predictor, history, &history->local);
	if (prediction->switched || json_get(prediction->differences, "option"))
		return;
	suggest_publish(prediction, predictor, history);
	add_difference(prediction, "unpublished",
		       "only programs in the container can connect to it");
}

/* Whether a connect succeeded, or may have succeeded later. */
static bool connect_began(int64_t result)
{
	return result >= 0 || result == -EINPROGRESS || result == -EINTR || result == -EALREADY ||
	       result == -EISCONN;
}

static void tcp_connect(struct prediction *prediction, const struct socket_history *history,
			const struct verdict *verdict, const struct record *record)
{
	prediction->reason = verdict->reason;
	prediction->needs_service = false;
	if (verdict->kind == VERDICT_REFUSE) {
		add_difference(prediction, "denied", "the connect fails with EACCES");
		return;
	}
	if (verdict->kind == VERDICT_INSIDE) {
		if (is_local(&history->peer))
			prediction->needs_service = connect_began(record->result);
		else
			add_kept_inside(prediction);
		return;
	}
	if (prediction->switched)
		return;
	if (prediction->blocking_option.found) {
		add_blocking_option(prediction, "the connection needs the container's own network");
		return;
	}
	tcp_switch(prediction, history, record);
	if (history->local.port && history->local.port < IPPORT_RESERVED)
		add_difference(prediction, "low-source-port",
			       "the peer sees another source port, not one below 1024");
}

/* ---- Datagrams: with --udp, a UDP socket starts on the host, and may be moved inside ---- */

static void udp_bind(struct prediction *prediction, const struct predictor *predictor,
		     const struct socket_history *history)
{
	/* A bind that leaves the port to the kernel is a client's, and moves nothing. */
	if (history->local.port == 0 && !is_local(&history->local))
		return;

	const struct verdict verdict = ask_bind(predictor->policy, history);

	prediction->switched = leads_to_host(&verdict);
	prediction->reason = verdict.reason;
	prediction->rule = verdict.publish;
	if (!prediction->rule)
		suggest_publish(prediction, predictor, history);
}

static void datagram_bind(struct prediction *prediction, struct predictor *predictor,
			  const struct socket_history *history)
{
	if (history->kind == SOCKET_UDP)
		udp_bind(prediction, predictor, history);
	add_service(prediction, predictor, history, &history->local);
	if (prediction->rule || prediction->switched || !history->local.port ||
	    is_local(&history->local))
		return;
	if (history->kind == SOCKET_UDP && has_relay(predictor))
		add_difference(
			prediction, "unpublished",
			"outside the container, only those that it has sent to can reach it");
	else if (!has_relay(predictor) || !protocol_of(history))
		add_not_tcp(prediction, history);
}

static void udp_connect(struct prediction *prediction, const struct socket_history *history,
			const struct verdict *verdict)
{
	/* A published socket stays on the host, so that it can answer any client. */
	if (!prediction->switched || prediction->rule || leads_to_host(verdict))
		return;
	prediction->switched = false;
	prediction->reason = verdict->reason;
	prediction->connect_kept_inside = !is_local(&history->peer);
}

static int relayed_send(struct prediction *prediction, struct predictor *predictor,
			const struct socket_history *history)
{
	struct address to = history->peer;
	struct connect_facts facts;
	int r = gather_facts(predictor, history, &facts);

	if (r < 0)
		return r;
	if (facts.protocol == IPPROTO_ICMP)
		to.port = 0;

	const struct verdict verdict = policy_relay(predictor->policy, &facts, &to);

	prediction->reason = verdict.kind == VERDICT_HOST ? "it is relayed" : verdict.reason;
	if (verdict.kind == VERDICT_HOST)
		return 0;
	if (to.port == DNS_PORT)
		add_dns(prediction);
	else if (ip_is_scoped(&to.ip) || policy_ignores(predictor->policy, &to.ip))
		add_kept_inside(prediction);
	else
		add_difference(prediction, "denied", "the packet is not relayed");
	return 0;
}

static int datagram_send(struct prediction *prediction, struct predictor *predictor,
			 const struct socket_history *history)
{
	if (prediction->switched) {
		if (is_local(&history->peer) && !prediction->rule)
			add_difference(prediction, "udp-loopback",
				       "with --udp, a datagram to loopback is lost unless the "
				       "socket is connected or bound there first");
	} else if (has_relay(predictor) && protocol_of(history) && !is_local(&history->peer)) {
		/* The answers of a published port always pass. */
		return prediction->rule ? 0 : relayed_send(prediction, predictor, history);
	} else if (history->peer.port == DNS_PORT) {
		add_dns(prediction);
	} else if (is_local(&history->peer)) {
		/* A socket with a port of its own may only be answering a client. */
		prediction->needs_service = history->peer.port && !history->local.port;
	} else if (prediction->connect_kept_inside) {
		add_kept_inside(prediction);
	} else {
		add_not_tcp(prediction, history);
	}
	return 0;
}

/* ---- From a record to one of the above ---- */

static int on_bind(struct prediction *prediction, struct predictor *predictor,
		   const struct socket_history *history, const struct record *record)
{
	bool can_bind = ip_is_any(&history->local.ip) || is_local(&history->local);
	int r = can_bind ? 0 : find_whether_host(predictor, &history->local.ip, &can_bind);

	if (r < 0)
		return r;
	if (!can_bind)
		add_difference(prediction, "bound-address",
			       "the bind fails unless the container or its host has that address");
	if (history->kind == SOCKET_TCP)
		tcp_bind(prediction, predictor, history, record);
	else
		datagram_bind(prediction, predictor, history);
	return 0;
}

static int on_connect(struct prediction *prediction, struct predictor *predictor,
		      const struct socket_history *history, const struct record *record)
{
	struct verdict verdict;
	int r = ask_connect(predictor, history, &verdict);

	if (r < 0)
		return r;
	if (history->kind == SOCKET_TCP)
		tcp_connect(prediction, history, &verdict, record);
	else if (history->kind == SOCKET_UDP)
		udp_connect(prediction, history, &verdict);
	return 0;
}

static int on_send(struct prediction *prediction, struct predictor *predictor,
		   const struct socket_history *history, const struct record *record)
{
	if (record->flags & MSG_FASTOPEN)
		add_difference(prediction, "fastopen",
			       "a send with MSG_FASTOPEN fails with EOPNOTSUPP");
	else if (history->kind != SOCKET_TCP && history->has_peer && record->result >= 0)
		return datagram_send(prediction, predictor, history);
	return 0;
}

static int on_ip_operation(struct prediction *prediction, struct predictor *predictor,
			   const struct socket_history *history, enum operation operation,
			   const struct record *record)
{
	bool tcp = history->kind == SOCKET_TCP;
	struct address address;
	bool has_address = record_address(record, &address);

	if (tcp && copies_follow(&prediction->copies, record))
		add_difference(prediction, "stale-copy",
			       "another process uses a copy from before the switch, which stays "
			       "the old socket");
	switch (operation) {
	case OPERATION_BIND:
		return has_address ? on_bind(prediction, predictor, history, record) : 0;
	case OPERATION_LISTEN:
		if (tcp)
			tcp_listen(prediction, predictor, history);
		break;
	case OPERATION_GETSOCKNAME:
		/* After a bind to port 0, only this shows which port the kernel chose. */
		if (has_address && !history->has_peer)
			add_service(prediction, predictor, history, &address);
		break;
	case OPERATION_CONNECT:
		return has_address ? on_connect(prediction, predictor, history, record) : 0;
	case OPERATION_SEND:
		return on_send(prediction, predictor, history, record);
	case OPERATION_SETSOCKOPT:
		if (tcp)
			tcp_setsockopt(prediction, record);
		break;
	case OPERATION_OTHER:
		break;
	}
	return 0;
}

void prediction_init(struct prediction *prediction, const struct predictor *predictor,
		     const struct socket_history *history, const struct prediction *listener)
{
	*prediction =
		(struct prediction){ .reason = "not TCP", .differences = cJSON_CreateObject() };
	if (history->kind == SOCKET_OTHER_NETWORK)
		add_not_tcp(prediction, history);

	if (history->kind == SOCKET_TCP && listener) {
		prediction->switched = listener->switched;
		prediction->reason = "as its listener";
		prediction->rule = listener->rule;
	} else if (history->inherited) {
		prediction->reason = "an inherited socket stays as it is";
	} else if (history->kind == SOCKET_TCP) {
		prediction->reason = "it neither connects nor binds";
	} else if (history->kind == SOCKET_UDP && predictor->policy->settings.udp) {
		prediction->switched = true;
		prediction->reason = "--udp";
	}
}

int prediction_add(struct prediction *prediction, struct predictor *predictor,
		   const struct socket_history *history, enum operation operation,
		   const struct record *record)
{
	if (history_is_ip(history))
		return on_ip_operation(prediction, predictor, history, operation, record);

	/* Abstract Unix names belong to a network namespace, as loopback does. */
	if (record->abstract[0] &&
	    (operation == OPERATION_BIND || operation == OPERATION_GETSOCKNAME))
		services_add_abstract(&predictor->services, record->abstract);
	prediction->needs_service = history->abstract_peer != NULL;
	return 0;
}

/* The peer is a socket of the container that has been switched to the host. */
static void reach_switched_service(struct prediction *prediction, const struct predictor *predictor,
				   const struct socket_history *history,
				   const struct service *service)
{
	if (!service->rule) {
		if (history->kind == SOCKET_UDP)
			add_difference(prediction, "udp-loopback",
				       "with --udp, a datagram to loopback is lost unless its "
				       "receiver is bound there or to a fixed port");
		return;
	}

	if (history->kind != SOCKET_UDP && !service->rule->path &&
	    (b4ns_policy_traps(predictor->policy) & B4NS_TRAP_ACCEPT)) {
		prediction->switched = false;
		prediction->reason = "its own published port, where the worker listens inside";
		return;
	}

	const struct connect_facts network = { .protocol = protocol_of(history) };
	const struct verdict verdict = policy_connect(predictor->policy, &network, service->rule,
						      &history->peer, history->domain);

	prediction->switched = leads_to_host(&verdict);
	prediction->reason = verdict.reason;
	if (!prediction->switched)
		add_difference(prediction, "kept-inside",
			       "the container's own listener is on the host, out of its reach");
}

void prediction_finish(struct prediction *prediction, const struct predictor *predictor,
		       const struct socket_history *history)
{
	if (!prediction->needs_service)
		return;

	const struct service *service = services_find_peer(&predictor->services, history);

	if (service) {
		if (service->switched)
			reach_switched_service(prediction, predictor, history, service);
	} else if (history->peer.port == DNS_PORT) {
		add_dns(prediction);
	} else {
		add_difference(prediction, "host-service",
			       "no traced process listens there, and the host's %s out of reach",
			       history->abstract_peer ? "abstract Unix sockets are"
						      : "loopback is");
	}
}

void prediction_clear(struct prediction *prediction)
{
	cJSON_Delete(prediction->differences);
	copies_clear(&prediction->copies);
}
