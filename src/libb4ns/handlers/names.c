/* SPDX-License-Identifier: MIT */
/*
 * getsockname and getpeername: a host socket answers with the addresses that the program used.
 * These calls change nothing, so the kernel may run any of them.
 */
#include <unistd.h>

#include "base/sock.h"
#include "handlers.h"
#include "protocols/host_address.h"
#include "publish/forwarding.h"
#include "publish/published.h"
#include "request/file_kind.h"

/* Returns whether the program should see another address than the kernel would report. */
typedef bool address_finder(const struct call *call, struct address *address);

static bool has_host_socket(const struct call *call)
{
	return call->netns == NETNS_HOST && call_has_switchable_socket(call);
}

/* A route can take a socket to the other IP version, where the program knows no address of it. */
static bool changed_ip_version(const struct call *call, const struct socket_state *state)
{
	if (!state || !state->has_peer || ip_is_v4(&state->peer.ip) == ip_is_v4(&call->local.ip))
		return false;
	return call->program_domain != call->domain || !ip_is_any(&call->local.ip);
}

/* Whether the socket was accepted on a forwarded port. If so, it gives both ends' addresses. */
static bool find_forwarded(const struct call *call, struct address *local, struct address *peer)
{
	struct raw_address raw = { 0 };

	*local = call->local;
	if (call->kind != SOCKET_TCP || !call->container->published->policy->settings.needs_accept)
		return false;
	/* Unlike getpeername, this works after the connection has ended too. */
	raw.length = call->domain == AF_INET ? sizeof(raw.in) : sizeof(raw.in6);
	return getsockopt(call->sock, SOL_SOCKET, SO_PEERNAME, &raw.any, &raw.length) == 0 &&
	       address_from_raw(peer, &raw, call->domain) &&
	       forwarding_translate(call, call->sock, local, peer);
}

static bool translate_local_address(const struct call *call, struct address *address)
{
	const struct socket_state *state = call_socket_state(call);
	const struct binding *binding = published_find(call);

	if (binding || call->kind == SOCKET_EMULATED_TCP) {
		*address = binding ? binding->local : state->local;
		/* As natively, a connect replaces the wildcard with its source. */
		if (binding && binding->has_connected && ip_is_any(&address->ip))
			address->ip = call->local.ip;
		return true;
	}
	struct address peer;

	if (find_forwarded(call, address, &peer))
		return true;

	bool changed_version = changed_ip_version(call, state);
	if (changed_version)
		address->ip = ip_loopback(ip_is_v4(&state->peer.ip));
	if (state && state->has_local) {
		address->port = state->local.port;
		if (!ip_is_any(&state->local.ip))
			address->ip = state->local.ip;
		return true;
	}
	if (changed_version)
		return true;
	/* It may have been accepted on a published port. */
	return call->kind == SOCKET_TCP &&
	       bindings_translate(&call->container->published->bindings, address);
}

static bool find_local_address(const struct call *call, struct address *address)
{
	const struct socket_state *state = call_socket_state(call);

	/* It may be bound to more than it asked for: see other_ip_bind. */
	if (call->kind == SOCKET_OTHER_IP) {
		*address = socket_state_local(state);
		return address->port != 0;
	}
	if (!has_host_socket(call))
		return false;

	bool differs = translate_local_address(call, address);

	if (differs && state && state->host_bind.type)
		address->ip = state->host_bind.address.ip;
	host_address_note_shown(call, differs ? &address->ip : &call->local.ip);
	return differs;
}

static bool find_peer_address(const struct call *call, struct address *address)
{
	const struct socket_state *state = call_socket_state(call);
	struct address local;

	if (!has_host_socket(call))
		return false;
	if (state && state->has_peer)
		*address = state->peer;
	else if (!find_forwarded(call, &local, address))
		return false;
	return sock_has_peer(call->sock);
}

static int answer_with(struct call *call, address_finder *find)
{
	const struct container *container = call->container;
	int number = (int)call->args[0];
	struct address address;

	/* A profile may trap these calls for the sake of other containers. */
	if (!policy_publish_count(container->published->policy) &&
	    !fdtable_count(container->sockets.table))
		return CALL_CONTINUE;
	/* Programs call these to learn what a standard stream is, and it may be a FUSE file. */
	if (number <= STDERR_FILENO && file_is_socket(call, number) == 0)
		return CALL_CONTINUE;

	int r = call_take_socket(call);
	if (r < 0)
		return call_continue_unless_shortage(r);
	if (!find(call, &address))
		return CALL_CONTINUE;
	/* IPV6_ADDRFORM can have turned an IPv6 socket into an IPv4 one since. */
	if (call->program_domain == AF_INET && !ip_is_v4(&address.ip))
		return CALL_CONTINUE;
	return call_write_address(call, &address);
}

int handle_getsockname(struct call *call)
{
	return answer_with(call, find_local_address);
}

int handle_getpeername(struct call *call)
{
	return answer_with(call, find_peer_address);
}
