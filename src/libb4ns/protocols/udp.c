/* SPDX-License-Identifier: MIT */
/* The calls on a UDP socket. A host socket is replaced whenever it needs another interface. */
#include "udp.h"

#include <netinet/udp.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "base/sock.h"
#include "host_address.h"
#include "move_inside.h"
#include "publish/bind_inside.h"
#include "publish/published.h"
#include "request/replace.h"
#include "udp_confine.h"

/* The option table describes TCP sockets. These are the options that only UDP has. */
static int copy_udp_only_options(int from, int to)
{
	static const struct {
		int level, name;
	} options[] = {
		{ IPPROTO_UDP, UDP_CORK },	   { IPPROTO_UDP, UDP_SEGMENT },
		{ IPPROTO_UDP, UDP_GRO },	   { IPPROTO_UDP, UDP_NO_CHECK6_TX },
		{ IPPROTO_UDP, UDP_NO_CHECK6_RX }, { IPPROTO_IP, IP_RECVFRAGSIZE },
		{ IPPROTO_IP, IP_MULTICAST_TTL },  { IPPROTO_IPV6, IPV6_MULTICAST_HOPS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		int level = options[i].level, name = options[i].name;
		int value = sock_get(from, level, name);

		if (value <= 0 || value == sock_get(to, level, name))
			continue;

		int r = sock_set(to, level, name, value);
		if (r < 0)
			return r;
	}
	return 0;
}

/* `state` may be NULL if the call's socket has no record. */
static int copy_options(const struct call *call, int sock, struct socket_state *state)
{
	const struct socket_state *old = call_socket_state(call);
	int r = call_replay_options(call, old, sock, call->program_domain);

	if (r < 0)
		return r;
	r = copy_udp_only_options(call->sock, sock);
	if (r < 0)
		return r;
	return socket_state_copy_options(call->container, old, state);
}

static int udp_move_inside(struct call *call)
{
	return move_inside(call, SOCKET_UDP, copy_options);
}

/* It is not confined yet. -EOPNOTSUPP if an option cannot be carried over. */
static int new_host_socket(const struct call *call)
{
	cleanup_close int sock =
		or_errno(socket(call->domain, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	struct socket_state *state = NULL;

	if (sock < 0)
		return sock;

	int r = call_socket_state(call) ? socket_state_get(call->container, sock, &state) : 0;
	if (r < 0)
		return r;
	r = copy_options(call, sock, state);
	if (r < 0)
		return r;
	r = udp_clear_withheld_options(sock);
	return r < 0 ? r : take_fd(&sock);
}

static int replace_with_host_socket(struct call *call, int sock, connect_step *connect)
{
	return call_replace_socket(call, (struct replacement){ .sock = sock,
							       .kind = SOCKET_UDP,
							       .netns = NETNS_HOST,
							       .domain = call->domain,
							       .connect = connect });
}

/* For a socket that has no peer and is not published. */
static int prepare_unconnected(const struct outbound *outbound, int sock, int domain, int interface)
{
	const struct in6_addr *source = policy_outbound(outbound->rules, domain == AF_INET);
	int r = udp_confine(sock, interface);

	if (r < 0 || !source)
		return r;
	return source_bind(sock, domain, &(struct address){ .ip = *source });
}

/* sendto is not trapped, so with --udp a socket must be the host's from the start. */
int udp_socket(const struct call *call, int domain, int type, int protocol)
{
	struct outbound *outbound = call->container->outbound;

	if ((domain != AF_INET && domain != AF_INET6) ||
	    (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_DGRAM ||
	    (protocol != 0 && protocol != IPPROTO_UDP))
		return CALL_CONTINUE;

	int interface = udp_default_interface(outbound, domain);
	if (interface == 0)
		return CALL_CONTINUE;

	cleanup_close int sock = or_errno(socket(domain, type | SOCK_CLOEXEC, IPPROTO_UDP));
	if (sock < 0)
		return sock;

	int r = prepare_unconnected(outbound, sock, domain, interface);
	if (r < 0)
		return r;
	/* Its success also proves that the namespace that the handler saw was the caller's. */
	return call_return_socket(call, take_fd(&sock), type & SOCK_CLOEXEC);
}

/* A UDP connect never waits. */
static int start_connect(const struct call *call, const struct raw_address *to, bool blocking)
{
	int r = or_errno(connect(call->sock, &to->any, to->length));

	call_restore_blocking(call, blocking);
	return r;
}

int udp_connect_unswitched(struct call *call)
{
	return start_connect(call, &call->address, false);
}

static int connect_inside(struct call *call)
{
	int r = call->netns == NETNS_HOST ? udp_move_inside(call) : 0;

	return r < 0 ? r : udp_connect_unswitched(call);
}

/* The interface is LOOPBACK_INDEX only for the container's own published port. */
static int confine_for(const struct call *call, int sock, const struct verdict *verdict,
		       int interface)
{
	/* That port's socket is on the host's loopback itself, so this one reaches no more. */
	int r = interface == LOOPBACK_INDEX
			? sock_set(sock, SOL_SOCKET, SO_BINDTOIFINDEX, interface)
			: udp_confine(sock, interface);

	if (r < 0 || !verdict->source)
		return r;
	return source_bind(sock, call->domain, &(struct address){ .ip = *verdict->source });
}

static int switch_to_host(struct call *call, const struct decision *decision, int interface)
{
	const struct socket_state *state = call_socket_state(call);
	const struct socket_state *bound = state && state->has_local ? state : NULL;

	if (bound && ip_is_loopback(&bound->local.ip) && !decision->verdict.publish)
		return -EINVAL;

	cleanup_close int host = new_host_socket(call);
	if (host == -EOPNOTSUPP && call->netns == NETNS_CONTAINER)
		return udp_connect_unswitched(call);
	if (host < 0)
		return host;

	int r = confine_for(call, host, &decision->verdict, interface);
	if (r < 0)
		return r;
	r = decision_record(call, decision, host, bound);
	if (r < 0)
		return r;
	return replace_with_host_socket(call, take_fd(&host), start_connect);
}

static bool may_reuse_host_socket(const struct call *call, const struct verdict *verdict,
				  int interface)
{
	if (call->netns != NETNS_HOST || interface <= LOOPBACK_INDEX)
		return false;
	if (verdict->source && !ip_equal(verdict->source, &call->local.ip))
		return false;
	return sock_get(call->sock, SOL_SOCKET, SO_BINDTOIFINDEX) == interface;
}

static int connect_on_host(struct call *call, const struct decision *decided)
{
	struct decision decision = *decided;
	const struct verdict *verdict = &decision.verdict;

	int r = host_address_source(call, &decided->verdict, &decision.verdict.source);
	if (r < 0)
		return r;
	call->destination = address_to_raw(&verdict->to, call->domain);
	if (ip_is_loopback(&verdict->to.ip))
		return switch_to_host(call, &decision, LOOPBACK_INDEX);

	int interface = routing_interface(&call->container->outbound->routing, &verdict->to.ip);
	/* An address that the host keeps on its loopback interface is out of reach. */
	if (interface == LOOPBACK_INDEX)
		return connect_inside(call);
	if (!may_reuse_host_socket(call, verdict, interface))
		return switch_to_host(call, &decision, interface);
	r = decision_record(call, &decision, call->sock, NULL);
	return r < 0 ? r : start_connect(call, &call->destination, false);
}

int udp_connect(struct call *call, const struct decision *decision)
{
	const struct binding *binding = published_find(call);

	/* A published server connects to a client, by the host's name for it. sendto could too. */
	if (binding && binding->rule)
		return udp_connect_unswitched(call);

	stats_log_connect(call, decision);

	int r = decision->verdict.kind == VERDICT_HOST ? connect_on_host(call, decision)
						       : connect_inside(call);
	stats_count(call, &decision->verdict, r);
	return r;
}

int udp_new_published_socket(const struct call *call, const struct publish *rule)
{
	cleanup_close int sock = new_host_socket(call);

	if (sock < 0)
		return sock;

	int r = udp_confine_published(call->container->outbound, sock, call->domain, rule);
	return r < 0 ? r : take_fd(&sock);
}

/* The new socket and the call's share the port, with SO_REUSEADDR, until the old one is gone. */
static int bind_beside(const struct call *call, int sock, const struct address *host)
{
	bool reuse_address = sock_get(call->sock, SOL_SOCKET, SO_REUSEADDR) > 0;

	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);

	int r = sock_bind(sock, host, call->domain);
	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, reuse_address);
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, reuse_address);
	return r;
}

static int disconnect_published(struct call *call, const struct binding *binding)
{
	/* It is not confined, so it has no interface to lose. */
	if (ip_is_scoped(&binding->rule->host.ip))
		return udp_connect_unswitched(call);

	cleanup_close int sock = udp_new_published_socket(call, binding->rule);
	if (sock < 0)
		return sock;

	int r = bind_beside(call, sock, &binding->rule->host);
	if (r < 0)
		return r;
	r = published_add(call, sock, binding);
	if (r < 0)
		return r;
	return replace_with_host_socket(call, take_fd(&sock), NULL);
}

/* It becomes what udp_socket would make, unless the program has bound it to a port. */
static int disconnect_unpublished(struct call *call)
{
	struct outbound *outbound = call->container->outbound;
	const struct socket_state *state = call_socket_state(call);
	struct b4ns_path outside;

	int r = outbound_find_path(outbound, NULL, SOCK_DGRAM, &outside);
	if (r < 0)
		return r;
	if (!policy_allows_any_outside(outbound->rules, &outside) ||
	    (state && state->has_local && !state->has_ephemeral_port))
		return udp_move_inside(call);

	int interface = udp_default_interface(outbound, call->domain);
	if (interface == 0)
		return udp_move_inside(call);

	cleanup_close int sock = new_host_socket(call);
	if (sock < 0)
		return sock;
	r = prepare_unconnected(outbound, sock, call->domain, interface);
	if (r < 0)
		return r;
	return replace_with_host_socket(call, take_fd(&sock), NULL);
}

/* A disconnect would free a host socket from its interface, so that is replaced instead. */
int udp_disconnect(struct call *call)
{
	if (call->netns != NETNS_HOST)
		return udp_connect_unswitched(call);

	const struct binding *binding = published_find(call);
	return binding ? disconnect_published(call, binding) : disconnect_unpublished(call);
}

/* 1 if the bind asks only for a source port, as a client's does, and 0 if for more. */
static int is_clients_bind(const struct call *call, const struct address *local)
{
	struct netns *netns = &call->container->netns;
	struct connect_facts facts = { 0 };

	if (local->port)
		return 0;

	int r = netns->cookie ? addresses_get(&netns->addresses, &facts) : 0;
	if (r < 0)
		return r;
	return ip_is_any(&local->ip) ||
	       (!ip_is_loopback(&local->ip) && policy_is_local(&facts, &local->ip));
}

/* The socket keeps its address, which is none or --outbound-addr. The kernel picks the port. */
static int bind_ephemeral_port(const struct call *call, const struct address *local)
{
	struct socket_state *state;
	int r = socket_state_get(call->container, call->sock, &state);

	if (r < 0)
		return r;
	r = sock_bind(call->sock, &call->local, call->domain);
	if (r < 0)
		return r;
	r = sock_local(call->sock, &state->local);
	if (r < 0)
		return r;
	state->local.ip = local->ip;
	state->has_ephemeral_port = true;
	state->has_local = true;
	return 0;
}

int udp_bind_host_socket(struct call *call)
{
	struct address local;

	if (call->local.port)
		return -EINVAL;

	int r = bind_read_address(call, &local) ? is_clients_bind(call, &local) : 0;
	if (r < 0)
		return r;
	return r ? bind_ephemeral_port(call, &local) : udp_move_inside(call);
}

int udp_listen(struct call *call, int backlog)
{
	(void)call;
	(void)backlog;
	return -EOPNOTSUPP;
}

static bool names_interface(const struct option_call *option)
{
	if (option->level == IPPROTO_IP)
		return option->name == IP_ADD_MEMBERSHIP || option->name == IP_MULTICAST_IF;
	if (option->level == IPPROTO_IPV6)
		return option->name == IPV6_ADD_MEMBERSHIP || option->name == IPV6_MULTICAST_IF;
	return false;
}

int udp_setsockopt(struct call *call, struct option_call *option)
{
	if (call->netns == NETNS_OTHER)
		return set_option(call, option, RECORD_NEVER);

	/* On a socket fresh from udp_socket, the interface that is meant is the container's. */
	if (call->netns == NETNS_HOST && !call->local.port &&
	    (names_interface(option) || (option->traits & B4NS_SOCKOPT_REDIRECTS))) {
		int r = udp_move_inside(call);

		if (r < 0)
			return r;
	}
	if (call->netns == NETNS_HOST && udp_option_is_withheld(option->level, option->name))
		return 0;
	/* Recorded as an option that TCP has too, and that also keeps a socket from the host. */
	if (names_interface(option))
		option->recorded_name = MCAST_JOIN_GROUP;
	return set_option(call, option, RECORD_ALWAYS);
}
