/* SPDX-License-Identifier: MIT */
#include "udp.h"

#include <linux/filter.h>
#include <netinet/udp.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/routing.h"
#include "base/sock.h"
#include "sockopts/option_table.h"
#include "switch/notify.h"
#include "tcp.h"

#define LOOPBACK_INTERFACE 1

/* With these, a datagram could come from ::1, or a socket from a port of its choice. */
static const struct {
	uint8_t level, name;
} withheld[] = { { IPPROTO_IP, IP_FREEBIND },
		 { IPPROTO_IPV6, IPV6_FREEBIND },
		 { IPPROTO_IP, IP_LOCAL_PORT_RANGE } };

bool udp_withholds(int level, int name)
{
	for (size_t i = 0; i < ARRAY_SIZE(withheld); i++)
		if (withheld[i].level == level && withheld[i].name == name)
			return true;
	return false;
}

int udp_copy_options(int from, int to, enum place place)
{
	static const struct {
		uint8_t level, name;
	} options[] = {
		{ IPPROTO_UDP, UDP_CORK },	   { IPPROTO_UDP, UDP_SEGMENT },
		{ IPPROTO_UDP, UDP_GRO },	   { IPPROTO_UDP, UDP_NO_CHECK6_TX },
		{ IPPROTO_UDP, UDP_NO_CHECK6_RX }, { IPPROTO_IP, IP_RECVFRAGSIZE },
		{ IPPROTO_IP, IP_MULTICAST_TTL },  { IPPROTO_IPV6, IPV6_MULTICAST_HOPS },
	};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(options); i++) {
		int value = sock_get(from, options[i].level, options[i].name);

		if (value > 0 && value != sock_get(to, options[i].level, options[i].name))
			r = sock_set(to, options[i].level, options[i].name, value);
	}
	for (size_t i = 0; r == 0 && place == PLACE_HOST && i < ARRAY_SIZE(withheld); i++) {
		r = sock_set(to, withheld[i].level, withheld[i].name, 0);
		r = r == -ENOPROTOOPT ? 0 : r;
	}
	return r;
}

bool udp_names_interface(int level, int name)
{
	return level == IPPROTO_IP ? name == IP_ADD_MEMBERSHIP || name == IP_MULTICAST_IF
				   : level == IPPROTO_IPV6 && (name == IPV6_ADD_MEMBERSHIP ||
							       name == IPV6_MULTICAST_IF);
}

static int confine(int sock, int interface)
{
	/* Only ::1 and other addresses that no peer has begin with 32 zeroes. */
	static const struct sock_filter deaf_to_loopback[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 6 << 4, 2, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF + 12),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IN_LOOPBACKNET, 2, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_NET_OFF + 8),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	const struct sock_fprog program = { ARRAY_SIZE(deaf_to_loopback),
					    (struct sock_filter *)deaf_to_loopback };

	if (interface <= LOOPBACK_INTERFACE)
		return interface < 0 ? interface : -ENETUNREACH;
	if (setsockopt(sock, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0 ||
	    sock_set(sock, SOL_SOCKET, SO_LOCK_FILTER, 1) < 0)
		return -errno;
	return sock_set(sock, SOL_SOCKET, SO_BINDTOIFINDEX, interface);
}

static int interface_for_family(struct b4ns_context *context, bool v4)
{
	const struct in6_addr far = ip_far(v4);
	int interface =
		routing_interface(&context->routing, policy_outbound(context->rules, v4) ?: &far);
	const struct in6_addr *own = interface ? NULL : sources_get(&context->sources, v4);

	return own ? routing_interface(&context->routing, own) : interface;
}

/* For a socket with no peer: that of the source address, the default route, or any address. */
static int usual_interface(const struct call *call)
{
	int interface = call->domain == AF_INET6 ? interface_for_family(call->context, false) : 0;

	interface = interface ?: interface_for_family(call->context, true);
	return interface == LOOPBACK_INTERFACE ? 0 : interface;
}

int udp_confine_published(const struct call *call, int sock, const struct publish *rule)
{
	if (ip_is_scoped(&rule->host.ip))
		return 0;

	/* Datagrams for a service address that the host keeps on loopback come in elsewhere. */
	int interface = routing_interface(&call->context->routing, &rule->host.ip);
	return confine(sock, interface == LOOPBACK_INTERFACE ? usual_interface(call) : interface);
}

static int bind_outbound(const struct call *call, int sock, bool v4)
{
	const struct in6_addr *source = policy_outbound(call->context->rules, v4);

	return source ? source_bind(sock, call->domain, &(struct address){ *source }) : 0;
}

/* Its first datagram cannot be seen coming, so with --udp a socket starts on the host. */
int udp_socket(struct call *call)
{
	int type = (int)call->args[1], protocol = (int)call->args[2];

	if ((call->domain != AF_INET && call->domain != AF_INET6) ||
	    (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_DGRAM ||
	    (protocol && protocol != IPPROTO_UDP))
		return CALL_CONTINUE;

	int interface = usual_interface(call);
	if (interface == 0)
		return CALL_CONTINUE;

	cleanup_close int sock = or_errno(socket(call->domain, type | SOCK_CLOEXEC, IPPROTO_UDP));
	int r = sock < 0 ? sock : confine(sock, interface);
	if (r == 0)
		r = bind_outbound(call, sock, call->domain == AF_INET);
	/* Its success also proves that it was the caller whose namespace we saw. */
	if (r == 0)
		r = notify_reply_fd(call->notify, call->request.id, sock, type & SOCK_CLOEXEC);
	return r < 0 ? r : CALL_ANSWERED;
}

int udp_bind_outbound(struct call *call, const struct address *local)
{
	struct b4ns_context *context = call->context;
	struct own_network own = { 0 };
	struct socket_state *state;

	if (call->local.port)
		return -EINVAL;

	int r = local && !local->port && context->netns.cookie
			? addresses_get(&context->netns.addresses, &own)
			: 0;
	if (r < 0 || !local || local->port || ip_is_loopback(&local->ip) ||
	    !(ip_is_any(&local->ip) || policy_is_local(&own, &local->ip)))
		return r ?: call_bring_inside(call);

	/*
	 * The address that it has, which is none or --outbound-addr, and a port of the
	 * kernel's choice.
	 */
	r = call_track(call, call->sock, &state);
	if (r == 0)
		r = sock_bind(call->sock, &call->local, call->domain);
	if (r == 0)
		r = sock_local(call->sock, &state->local);
	if (r == 0) {
		state->local.ip = local->ip;
		state->has_local = state->any_port = true;
	}
	return r;
}

static int stay_inside(struct call *call)
{
	int r = call->place == PLACE_HOST ? call_bring_inside(call) : 0;

	return r < 0 ? r : dial(call, &call->address);
}

static int to_host(struct call *call, const struct plan *plan)
{
	const struct verdict *verdict = &plan->verdict;
	const struct socket_state *state = call_state(call);
	/* Only its own published port is on loopback, and that socket can reach as much. */
	bool own_port = ip_is_loopback(&verdict->to.ip);
	int interface = own_port ? LOOPBACK_INTERFACE
				 : routing_interface(&call->context->routing, &verdict->to.ip);
	int r;

	if (interface == LOOPBACK_INTERFACE && !own_port)
		return stay_inside(call);
	call->host_address = address_to_raw(&verdict->to, call->domain);
	if (call->place == PLACE_HOST && !own_port && interface > 0 &&
	    (!verdict->source || ip_equal(verdict->source, &call->local.ip)) &&
	    sock_get(call->sock, SOL_SOCKET, SO_BINDTOIFINDEX) == interface) {
		r = plan_note_names(call, plan, call->sock, NULL);
		return r < 0 ? r : dial(call, &call->host_address);
	}
	if (state && state->has_local && ip_is_loopback(&state->local.ip) && !verdict->publish)
		return -EINVAL;

	cleanup_close int host = call_new_host_socket(call, call->domain);
	if (host < 0)
		return host == -EOPNOTSUPP && call->place == PLACE_OWN ? dial(call, &call->address)
								       : host;
	r = own_port ? sock_set(host, SOL_SOCKET, SO_BINDTOIFINDEX, interface)
		     : confine(host, interface);
	if (r == 0 && verdict->source)
		r = bind_outbound(call, host, ip_is_v4(&verdict->to.ip));
	if (r == 0)
		r = plan_note_names(call, plan, host, state && state->has_local ? state : NULL);
	return r < 0 ? r
		     : call_replace(call, take_fd(&host), call->domain, PLACE_HOST, dial_new_host);
}

/* The two share the port until the old one is gone. */
static int take_over_port(const struct call *call, int sock, const struct binding *binding)
{
	int reuse = sock_get(call->sock, SOL_SOCKET, SO_REUSEADDR) > 0;
	int r = udp_confine_published(call, sock, binding->rule);

	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	r = r ?: sock_bind(sock, &binding->rule->host, call->domain);
	sock_set(call->sock, SOL_SOCKET, SO_REUSEADDR, reuse);
	sock_set(sock, SOL_SOCKET, SO_REUSEADDR, reuse);
	return r ?: bindings_add(&call->context->bindings, sock, binding);
}

int udp_disconnect(struct call *call)
{
	const struct binding *binding = bindings_find(&call->context->bindings, call->sock);
	const struct socket_state *state = call_state(call);

	if (binding && ip_is_scoped(&binding->rule->host.ip))
		return dial(call, &call->address);

	struct b4ns_path outside;
	int r = context_find_path(call->context, NULL, SOCK_DGRAM, &outside);
	if (r < 0)
		return r;

	bool outbound = !binding && policy_switches_all(call->context->rules, &outside);
	int interface = outbound ? usual_interface(call) : 0;
	if (!binding && (!interface || (state && state->has_local && !state->any_port)))
		return call_bring_inside(call);

	cleanup_close int sock = call_new_host_socket(call, call->domain);
	r = sock < 0 ? sock
		: binding ? take_over_port(call, sock, binding)
			  : confine(sock, interface) ?: bind_outbound(call, sock, call->domain == AF_INET);
	return r < 0 ? r : call_replace(call, take_fd(&sock), call->domain, PLACE_HOST, NULL);
}

int udp_connect(struct call *call, struct plan *plan)
{
	const struct binding *binding = bindings_find(&call->context->bindings, call->sock);
	int r;

	/* A server answers whoever has called, by the host's name for them. sendto could too. */
	if (binding && binding->rule)
		return dial(call, &call->address);
	tally_log(call, &plan->asked, &plan->verdict);
	r = plan->verdict.kind == VERDICT_HOST ? to_host(call, plan) : stay_inside(call);
	tally_count(call, &plan->verdict, r);
	return r;
}
