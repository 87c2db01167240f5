/* SPDX-License-Identifier: MIT */
#include "fate.h"

#include <stdarg.h>
#include <string.h>

#include "cleanup.h"
#include "ctl.h"
#include "services.h"

#define DNS_PORT 53
#define HOLDERS_MAX 1024

static bool is(const char *text, const char *word)
{
	return !strcmp(text, word);
}

static bool starts(const char *text, const char *word)
{
	return !strncmp(text, word, strlen(word));
}

struct label option_label(int level, int option)
{
	const char *name = b4ns_sockopts_name(level, option);
	struct label label;

	if (name)
		SET_TEXT(label.text, name);
	else
		snprintf(label.text, sizeof(label.text), "%d:%d", level, option);
	return label;
}

__attribute__((format(printf, 3, 4))) static void differs(struct fate *fate, const char *name,
							  const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!json_get(fate->differences, name))
		cJSON_AddStringToObject(fate->differences, name, text);
}

static void not_tcp(struct fate *fate)
{
	differs(fate, "not-tcp",
		fate->udp
			? "without --udp or a published port, UDP needs the container's own network"
			: "only TCP and UDP are switched: this needs the container's own network");
}

static void dns(struct fate *fate)
{
	differs(fate, "dns",
		"b4ns relays DNS to the servers in /etc/resolv.conf; "
		"others need --udp or the container's own network");
}

/* ---- Copies in other processes ---- */

static pid_t *holder(const struct fate *fate, int64_t pid)
{
	for (size_t i = 0; i < fate->holder_count; i++)
		if (fate->holders[i] == pid)
			return &fate->holders[i];
	return NULL;
}

static void set_holder(struct fate *fate, int64_t pid, bool holds)
{
	pid_t *found = holder(fate, pid);

	if (found && !holds) {
		*found = fate->holders[--fate->holder_count];
	} else if (!found && holds && fate->holder_count < HOLDERS_MAX) {
		fate->holders =
			must(reallocarray(fate->holders, fate->holder_count + 1, sizeof(pid_t)));
		fate->holders[fate->holder_count++] = (pid_t)pid;
	}
}

static void follow_copies(struct fate *fate, const struct record *record)
{
	const char *call = record->call;
	bool old = !fate->switched || holder(fate, record->pid);

	if (is(call, "fork")) {
		set_holder(fate, record->pid, !fate->switched || holder(fate, record->parent));
	} else if (is(call, "pass")) {
		fate->in_flight += old;
	} else if (is(call, "receive")) {
		set_holder(fate, record->pid, !fate->switched || fate->in_flight);
		fate->in_flight -= fate->in_flight > 0;
	} else if (!fate->switched) {
		set_holder(fate, record->pid, !is(call, "exit"));
	} else if (old && (record->class == CLASS_CLOSE
				   ? is(call, "shutdown")
				   : record->class != CLASS_DERIVATION || starts(call, "accept"))) {
		differs(fate, "stale-copy",
			"another process uses a copy from before the switch, which stays the old "
			"socket");
	}
}

/* ---- The calls that decide ---- */

static void try_switch(struct fate *fate, const struct record *record, const char *otherwise)
{
	const char *why = "";

	if (fate->has_obstacle) {
		b4ns_sockopts_classify(fate->obstacle_level, fate->obstacle_option, &why);
		fate->reason = "an option cannot be carried";
		differs(fate, "option", "option %s cannot be carried (%s), so %s",
			option_label(fate->obstacle_level, fate->obstacle_option).text, why,
			otherwise);
		return;
	}
	fate->switched = true;
	set_holder(fate, record->pid, false);
	if (fate->mptcp)
		differs(fate, "mptcp", "the host socket is plain TCP, not MPTCP");
}

static void on_setsockopt(struct fate *fate, const struct record *record)
{
	int level = (int)record->level, option = (int)record->option;
	unsigned traits = b4ns_sockopts_classify(level, option, NULL);
	bool on = record->length == sizeof(int) ? record->value : record->length;

	if (level == IPPROTO_IPV6 && option == IPV6_V6ONLY)
		fate->v6only = on;
	if (fate->kind != KIND_TCP)
		return;
	if (fate->switched && record->length && (traits & B4NS_SOCKOPT_REDIRECTS))
		differs(fate, "option-refused",
			"option %s fails with EPERM on a host socket, unless it starts kernel TLS",
			option_label(level, option).text);
	if (on && !(traits & B4NS_SOCKOPT_CARRIED) && !fate->has_obstacle) {
		fate->has_obstacle = true;
		fate->obstacle_level = level;
		fate->obstacle_option = option;
	}
}

static bool would_bind(struct fate *fate, const struct b4ns_policy *policy, const char **why)
{
	const struct sockaddr_in6 local = endpoint_raw(&fate->local);

	return b4ns_policy_would_bind(policy, (const struct sockaddr *)&local, sizeof(local),
				      fate->v6only, why) > 0;
}

static bool publishes_udp(const struct fate *fate, const struct b4ns_policy *policy)
{
	bool v4 = endpoint_is_v4(&fate->local);
	bool dual_stack = !v4 && endpoint_is_any(&fate->local) && !fate->v6only;
	struct b4ns_port port;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++) {
		struct endpoint host;

		memcpy(&host.ip, port.host.ip, sizeof(host.ip));
		if (port.protocol == IPPROTO_UDP && port.port == fate->local.port &&
		    (dual_stack || endpoint_is_v4(&host) == v4 ||
		     IN6_IS_ADDR_UNSPECIFIED(&host.ip)))
			return true;
	}
	return false;
}

static void udp_goes(struct fate *fate, bool to_host, const char *reason)
{
	fate->switched = to_host;
	fate->reason = reason;
}

static void on_udp_bind(struct fate *fate, const struct b4ns_policy *policy)
{
	if (endpoint_is_loopback(&fate->local)) {
		udp_goes(fate, false, "a local address");
	} else if (publishes_udp(fate, policy)) {
		udp_goes(fate, true, "--publish");
		fate->published = true;
	} else if (fate->local.port) {
		udp_goes(fate, false, "not published");
		snprintf(fate->publish, sizeof(fate->publish), "%u:%u/udp", fate->local.port,
			 fate->local.port);
	}
}

static void on_bind(struct fate *fate, struct scene *scene, const struct record *record)
{
	fate->local = endpoint_of(record->address, record->port);
	if (!endpoint_is_any(&fate->local) && !endpoint_is_loopback(&fate->local))
		differs(fate, "bound-address",
			"the bind fails unless the container has that address");
	if (fate->kind == KIND_TCP) {
		if (would_bind(fate, scene->policy, &fate->reason))
			try_switch(fate, record, "the bind fails with EOPNOTSUPP");
		return;
	}
	if (fate->udp)
		on_udp_bind(fate, scene->policy);
	service_add_ip(fate, scene, &fate->local);
	if (!fate->switched && record->port && !endpoint_is_loopback(&fate->local))
		not_tcp(fate);
}

static void on_listen(struct fate *fate, struct scene *scene)
{
	struct b4ns_policy *trial = NULL;
	char rule[sizeof(fate->publish)];
	const char *why;

	service_add_ip(fate, scene, &fate->local);
	if (fate->switched || json_get(fate->differences, "option"))
		return;
	snprintf(rule, sizeof(rule), "%u:%u", fate->local.port, fate->local.port);
	b4ns_policy_new(&trial);
	if (b4ns_policy_set(must(trial), "publish", rule, NULL) == 0 &&
	    would_bind(fate, trial, &why))
		SET_TEXT(fate->publish, rule);
	b4ns_policy_free(trial);
	differs(fate, "unpublished", "only programs in the container can connect to it");
}

static int would_connect(const struct fate *fate, const struct b4ns_policy *policy,
			 const char **why)
{
	const struct sockaddr_in6 to = endpoint_raw(&fate->peer);

	return b4ns_policy_would_connect(policy, (const struct sockaddr *)&to, sizeof(to), why);
}

static void kept_inside(struct fate *fate)
{
	if (!endpoint_is_loopback(&fate->peer))
		differs(fate, "kept-inside", "the peer must be on the container's own network");
}

/* Returns whether the policy leaves it inside. A route takes even loopback to the host. */
static bool on_connect(struct fate *fate, const struct scene *scene, const struct record *record)
{
	int verdict = would_connect(fate, scene->policy, &fate->reason);

	if (verdict == -EACCES)
		differs(fate, "denied", "the connect fails with EACCES");
	else if (verdict <= 0)
		kept_inside(fate);
	if (verdict <= 0 || fate->switched)
		return verdict == 0;
	try_switch(fate, record, "the connection needs the container's own network");
	if (fate->switched && fate->local.port && fate->local.port < IPPORT_RESERVED)
		differs(fate, "low-source-port",
			"the peer sees another source port, not one below 1024");
	return false;
}

/* Routes are for TCP, so loopback is inside whatever the policy says of it. */
static void on_udp_connect(struct fate *fate, const struct b4ns_policy *policy)
{
	if (!fate->switched || fate->published ||
	    (!endpoint_is_loopback(&fate->peer) && would_connect(fate, policy, NULL) > 0))
		return;
	udp_goes(fate, false, "it connects to an address inside");
	fate->ignored = !endpoint_is_loopback(&fate->peer);
}

static void on_datagram(struct fate *fate)
{
	bool loopback = endpoint_is_loopback(&fate->peer);

	if (fate->switched && loopback && !fate->published)
		differs(fate, "udp-loopback",
			"with --udp, a datagram to loopback is lost unless the socket is "
			"connected or bound there first");
	if (fate->switched)
		return;
	if (fate->peer.port == DNS_PORT)
		dns(fate);
	else if (fate->ignored)
		kept_inside(fate);
	else if (!loopback)
		not_tcp(fate);
	else /* a socket with a port of its own may only be answering */
		fate->needs_service = fate->peer.port && !fate->local.port;
}

static void follow_ip(struct fate *fate, struct scene *scene, const struct record *record)
{
	struct endpoint named = endpoint_of(record->address, record->port);
	bool tcp = fate->kind == KIND_TCP, done = record->result >= 0;
	bool dials = is(record->call, "connect");
	bool sends = starts(record->call, "send") || strstr(record->call, "write");

	if (named.known && (dials || (sends && !tcp)))
		fate->peer = endpoint_is_any(&named)
				     ? endpoint_of(endpoint_is_v4(&named) ? "127.0.0.1" : "::1",
						   named.port)
				     : named;
	if (sends && (record->flags & MSG_FASTOPEN)) {
		differs(fate, "fastopen", "a send with MSG_FASTOPEN fails with EOPNOTSUPP");
	} else if (sends && !tcp && done && fate->peer.known) {
		on_datagram(fate);
	} else if (dials && tcp && named.known) {
		/* A connect that failed at once needs nobody. */
		fate->needs_service =
			on_connect(fate, scene, record) && endpoint_is_loopback(&fate->peer) &&
			(done || record->result == -EINPROGRESS || record->result == -EINTR ||
			 record->result == -EALREADY || record->result == -EISCONN);
	} else if (dials && fate->udp && named.known) {
		on_udp_connect(fate, scene->policy);
	} else if (done && named.known && is(record->call, "bind")) {
		on_bind(fate, scene, record);
	} else if (done && tcp && is(record->call, "listen")) {
		on_listen(fate, scene);
	} else if (done && is(record->call, "setsockopt")) {
		on_setsockopt(fate, record);
	} else if (named.known && is(record->call, "getsockname") && !fate->peer.known) {
		/* This is how a port that the kernel chose becomes known, to clients and to us. */
		service_add_ip(fate, scene, &named);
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
		fate->udp = is(protocol, "UDP") || is(protocol, "UDPv6");
		if (fate->udp && (b4ns_policy_traps(scene->policy) & B4NS_TRAP_UDP))
			udp_goes(fate, true, "--udp");
	} else if (starts(protocol, "SCTP") || is(protocol, "PACKET")) {
		not_tcp(fate);
	}
	if (is(first->call, "inherit")) {
		fate->switched = false;
		fate->reason = "an inherited socket stays as it is";
	}
	if (listener && fate->kind == KIND_TCP) {
		fate->switched = listener->switched;
		fate->reason = "as its listener";
	}
}

void fate_follow(struct fate *fate, struct scene *scene, const struct record *record)
{
	if (fate->kind == KIND_TCP)
		follow_copies(fate, record);
	if (fate->kind != KIND_OTHER) {
		follow_ip(fate, scene, record);
	} else if (record->abstract[0] && record->result >= 0) {
		if (is(record->call, "bind") || is(record->call, "getsockname")) {
			service_add(scene, service_at(fate, fate->local, record->abstract));
		} else if (!fate->abstract) {
			fate->abstract = must(strdup(record->abstract));
			fate->needs_service = true;
		}
	}
}

void fate_finish(struct fate *fate, const struct scene *scene)
{
	const struct endpoint any = endpoint_any(endpoint_is_v4(&fate->peer), fate->peer.port);

	if (scene->ignores_binds)
		fate->publish[0] = '\0';
	if (!fate->needs_service)
		return;

	const struct service *service =
		service_find(scene, service_at(fate, fate->peer, fate->abstract))
			?: service_find(scene, service_at(fate, any, fate->abstract));

	if (!service && fate->peer.port == DNS_PORT) {
		dns(fate);
	} else if (!service) {
		differs(fate, "host-service",
			"no traced process listens there, and the host's %s out of reach",
			fate->abstract ? "abstract Unix sockets are" : "loopback is");
	} else if (service->switched) {
		fate->switched = true;
		fate->reason = "its own published port";
	}
}

void fate_clear(struct fate *fate)
{
	cJSON_Delete(fate->differences);
	free(fate->abstract);
	free(fate->holders);
}
