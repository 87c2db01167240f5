/* SPDX-License-Identifier: MIT */
#include "prediction.h"

#include <stdarg.h>

#include "base/endpoint.h"
#include "cli/out_of_memory.h"
#include "dns/resolvers.h"
#include "prediction_calls.h"
#include "services.h"

static bool starts(const char *text, const char *word)
{
	return !strncmp(text, word, strlen(word));
}

void decide(struct fate *fate, bool switched, const char *reason)
{
	fate->switched = switched;
	fate->reason = reason;
}

void differs(struct fate *fate, const char *name, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!json_get(fate->differences, name))
		cJSON_AddStringToObject(fate->differences, name, text);
}

void differs_by_protocol(struct fate *fate)
{
	differs(fate, "not-tcp",
		fate->udp
			? "without --udp or a published port, UDP needs the container's own network"
			: "only TCP and UDP are switched: this needs the container's own network");
}

void differs_in_dns(struct fate *fate)
{
	differs(fate, "dns",
		"b4ns relays DNS to the servers in /etc/resolv.conf; "
		"others need --udp or the container's own network");
}

struct sockaddr_in6 sockaddr_of(const struct b4ns_endpoint *endpoint)
{
	struct sockaddr_in6 address = { AF_INET6, htons(endpoint->port) };

	memcpy(&address.sin6_addr, endpoint->ip, sizeof(endpoint->ip));
	return address;
}

bool is_loopback(const struct b4ns_endpoint *endpoint)
{
	return endpoint_v4(endpoint)
		       ? *endpoint_bytes(endpoint) == IN_LOOPBACKNET
		       : !memcmp(endpoint->ip, &in6addr_loopback, sizeof(endpoint->ip));
}

int would_connect(const struct fate *fate, const struct b4ns_policy *policy, const char **why)
{
	const struct sockaddr_in6 to = sockaddr_of(&fate->peer);

	return b4ns_policy_would_connect(policy, (const struct sockaddr *)&to, sizeof(to), why);
}

void differs_by_staying(struct fate *fate)
{
	if (!is_loopback(&fate->peer))
		differs(fate, "kept-inside", "the peer must be on the container's own network");
}

/* As a destination, the wildcard means loopback. */
static void set_peer(struct fate *fate, const struct b4ns_endpoint *named)
{
	fate->has_peer = true;
	fate->peer = *named;
	if (endpoint_wildcard(named))
		endpoint_parse_ip(&fate->peer, endpoint_v4(named) ? "127.0.0.1" : "::1");
	fate->peer.port = named->port;
}

static void on_bind(struct fate *fate, struct scene *scene, const struct record *record,
		    const struct b4ns_endpoint *named)
{
	fate->bound = true;
	fate->local = *named;
	if (!endpoint_wildcard(named) && !is_loopback(named))
		differs(fate, "bound-address",
			"the bind fails unless the container has that address");
	if (fate->kind == KIND_TCP)
		tcp_on_bind(fate, scene->policy, record);
	else
		datagram_on_bind(fate, scene);
}

static void on_setsockopt(struct fate *fate, const struct record *record)
{
	bool on = record->length == sizeof(int) ? record->value : record->length;

	if (record->level == IPPROTO_IPV6 && record->option == IPV6_V6ONLY)
		fate->v6only = on;
	if (fate->kind == KIND_TCP)
		tcp_on_setsockopt(fate, record, on);
}

static void follow_ip(struct fate *fate, struct scene *scene, const struct record *record)
{
	struct b4ns_endpoint named;
	bool names = endpoint_parse_ip(&named, record->address);
	bool tcp = fate->kind == KIND_TCP, done = record->result >= 0;
	bool dials = names && record_is(record, "connect");
	bool sends = starts(record->call, "send") || strstr(record->call, "write");

	named.port = (uint16_t)record->port;
	if (dials || (names && sends && !tcp))
		set_peer(fate, &named);
	if (sends && (record->flags & MSG_FASTOPEN))
		differs(fate, "fastopen", "a send with MSG_FASTOPEN fails with EOPNOTSUPP");
	else if (sends && !tcp && done && fate->has_peer)
		datagram_on_send(fate);
	else if (dials && tcp)
		tcp_on_connect(fate, scene->policy, record);
	else if (dials && fate->udp)
		udp_on_connect(fate, scene->policy);
	else if (done && names && record_is(record, "bind"))
		on_bind(fate, scene, record, &named);
	else if (done && tcp && record_is(record, "listen"))
		tcp_on_listen(fate, scene);
	else if (done && record_is(record, "setsockopt"))
		on_setsockopt(fate, record);
	else if (names && record_is(record, "getsockname") && !fate->has_peer)
		service_add_ip(fate, scene, &named); /* it shows a port that the kernel chose */
}

static void follow_abstract(struct fate *fate, struct scene *scene, const struct record *record)
{
	if (record_is(record, "bind") || record_is(record, "getsockname")) {
		service_add(scene, service_at(fate, fate->local, record->abstract));
	} else if (!fate->abstract) {
		fate->abstract = exit_if_null(strdup(record->abstract));
		fate->needs_service = true;
	}
}

void fate_start(struct fate *fate, const struct scene *scene, const struct record *first,
		const struct fate *listener)
{
	const char *protocol = first->protocol;

	*fate = (struct fate){ .differences = cJSON_CreateObject(),
			       .reason = "not TCP",
			       .mptcp = starts(protocol, "MPTCP") };
	if (fate->mptcp || starts(protocol, "TCP")) {
		fate->kind = KIND_TCP;
		fate->reason = "it neither connects nor binds";
	} else if (starts(protocol, "UDP") || starts(protocol, "RAW") || starts(protocol, "PING")) {
		fate->kind = KIND_DATAGRAM;
		fate->udp = !strcmp(protocol, "UDP") || !strcmp(protocol, "UDPv6");
		if (fate->udp && (b4ns_policy_traps(scene->policy) & B4NS_TRAP_UDP))
			decide(fate, true, "--udp");
	} else if (starts(protocol, "SCTP") || !strcmp(protocol, "PACKET")) {
		differs_by_protocol(fate);
	}
	if (record_is(first, "inherit"))
		decide(fate, false, "an inherited socket stays as it is");
	if (listener && fate->kind == KIND_TCP)
		decide(fate, listener->switched, "as its listener");
}

void fate_follow(struct fate *fate, struct scene *scene, const struct record *record)
{
	if (fate->kind == KIND_TCP && copies_follow(&fate->copies, record, fate->switched))
		differs(fate, "stale-copy",
			"another process uses a copy from before the switch, which stays the old "
			"socket");
	if (fate->kind != KIND_OTHER)
		follow_ip(fate, scene, record);
	else if (record->abstract[0] && record->result >= 0)
		follow_abstract(fate, scene, record);
}

void fate_finish(struct fate *fate, const struct scene *scene)
{
	const struct b4ns_endpoint any =
		endpoint_make(endpoint_family(&fate->peer), &in6addr_any, fate->peer.port);

	if (scene->ignores_binds)
		fate->publish[0] = '\0';
	if (!fate->needs_service)
		return;

	const struct service *service =
		service_find(scene, service_at(fate, fate->peer, fate->abstract))
			?: service_find(scene, service_at(fate, any, fate->abstract));

	if (!service && fate->peer.port == DNS_PORT) {
		differs_in_dns(fate);
	} else if (!service) {
		differs(fate, "host-service",
			"no traced process listens there, and the host's %s out of reach",
			fate->abstract ? "abstract Unix sockets are" : "loopback is");
	} else if (service->switched) {
		decide(fate, true, "its own published port");
	}
}

void fate_clear(struct fate *fate)
{
	cJSON_Delete(fate->differences);
	free(fate->abstract);
	free(fate->copies.holders);
}
