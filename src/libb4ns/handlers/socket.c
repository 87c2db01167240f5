/* SPDX-License-Identifier: MIT */
/*
 * socket: for early sockets, and for the kinds that send without a trapped call, or that no network
 * namespace confines. This is the last moment at which we can refuse those, or make them the
 * host's.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/procfs.h"
#include "handlers.h"
#include "protocols/early.h"
#include "protocols/udp.h"

#ifndef AF_XDP
#define AF_XDP 44
#endif

struct socket_request {
	int domain, type, protocol;
	/*
	 * What the caller's network does with the outside. B4NS_PATH_NONE if it has no link there.
	 */
	struct b4ns_path outside;
};

/*
 * AF_VSOCK leads to the host and its hypervisor from any namespace, and refusing its connect
 * would come too late: see request/race.h. The others hand frames to a link, below the hooks of
 * an IP packet filter.
 */
static bool bypasses_firewall(const struct socket_request *request)
{
	int type = request->type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (request->domain == AF_VSOCK)
		return true;
	if (request->outside.kind == B4NS_PATH_NONE)
		return false;
	return request->domain == AF_PACKET || request->domain == AF_XDP || type == SOCK_PACKET;
}

static int make_socket_for_caller(const struct call *call, const struct socket_request *request)
{
	cleanup_close int netns = proc_open((pid_t)call->request.pid, O_RDONLY, "ns/net");

	if (netns < 0)
		return netns;

	cleanup_close int sock =
		netns_new_socket_in(call, netns, request->domain, request->type, request->protocol);
	if (sock < 0)
		return sock;
	return call_return_socket(call, take_fd(&sock), request->type & SOCK_CLOEXEC);
}

/* With no egress rules, this only notes a socket that would keep a reload from adding some. */
static int enforce_rules(const struct call *call, const struct socket_request *request)
{
	struct container *container = call->container;

	if (!(container->flags & B4NS_TRAP_SOCKET))
		return CALL_CONTINUE;
	if (!container->outbound->restricts) {
		if (bypasses_firewall(request) || call->socketcall)
			container->journal->may_bypass_firewall = true;
		return CALL_CONTINUE;
	}
	if (bypasses_firewall(request))
		return -EPERM;
	/* socketcall's arguments are in memory, so the kernel could be given others than we saw. */
	return call->socketcall ? make_socket_for_caller(call, request) : CALL_CONTINUE;
}

/* 1 with the answer in *outside, or 0 if the caller is in a nested network namespace. */
static int ask_about_outside(const struct call *call, struct b4ns_path *outside)
{
	const struct container *container = call->container;
	int r = netns_has_caller(call);

	if (r <= 0)
		return r;
	r = container->outbound->find_path ? netns_enter(call) : 0;
	if (r < 0)
		return r;
	r = outbound_find_path(container->outbound, NULL,
			       container->has_udp ? SOCK_DGRAM : SOCK_RAW, outside);
	return r < 0 ? r : 1;
}

/* For when we could not find out about the caller's network. */
static int handle_unknown_network(const struct call *call, const struct socket_request *request,
				  int error)
{
	struct container *container = call->container;

	if (error == -ENOENT || container->outbound->restricts)
		return error;
	/* The runtime has not found the network, so it could not filter this socket later. */
	if (container->outbound->find_path)
		container->journal->may_bypass_firewall = true;
	return container->has_udp ? call_continue_unless_shortage(error)
				  : enforce_rules(call, request);
}

static bool is_ip_stream(const struct socket_request *request)
{
	return (request->domain == AF_INET || request->domain == AF_INET6) &&
	       (request->type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;
}

/* It can send only after a trapped call, so the rules need nothing here. */
static int handle_ip_stream(struct call *call, const struct socket_request *request)
{
	/* A switch turns MPTCP into TCP, and one that stays inside must remain MPTCP. */
	bool is_tcp = request->protocol == 0 || request->protocol == IPPROTO_TCP;

	if (!is_tcp || !container_has_early_sockets(call->container))
		return CALL_CONTINUE;
	return early_socket(call, request->domain, request->type);
}

int handle_socket(struct call *call)
{
	const struct container *container = call->container;
	struct socket_request request = { .domain = (int)call->args[0],
					  .type = (int)call->args[1],
					  .protocol = (int)call->args[2],
					  .outside.kind = B4NS_PATH_NONE };

	if (is_ip_stream(&request) && !call->socketcall)
		return handle_ip_stream(call, &request);
	if (request.domain == AF_UNIX || request.domain == AF_NETLINK)
		return enforce_rules(call, &request);

	int in_container = ask_about_outside(call, &request.outside);
	if (in_container < 0)
		return handle_unknown_network(call, &request, in_container);
	if (in_container && container->has_udp &&
	    policy_allows_any_outside(container->outbound->rules, &request.outside))
		return udp_socket(call, request.domain, request.type, request.protocol);
	return enforce_rules(call, &request);
}
