/* SPDX-License-Identifier: MIT */
/* Carrying a tie to the container's interface over to a host socket, and back. */
#include "tied_socket.h"

#include "base/routing.h"
#include "base/sock.h"

static int interface_of(const struct call *call)
{
	return (int)call->container->netns.addresses.mirror;
}

bool tied_socket_is_on_interface(const struct call *call)
{
	return call->netns == NETNS_CONTAINER && interface_of(call) &&
	       sock_get(call->sock, SOL_SOCKET, SO_BINDTOIFINDEX) == interface_of(call);
}

int tied_socket_tie_host(const struct call *call, int host, const struct in6_addr *to, int *routing)
{
	if (!tied_socket_is_on_interface(call))
		return 0;

	int link = routing_interface(routing, to);

	if (link < 0)
		return link;
	return link > LOOPBACK_INDEX ? sock_set(host, SOL_SOCKET, SO_BINDTOIFINDEX, link) : 0;
}

int tied_socket_restore(const struct call *call, int inside)
{
	if (!interface_of(call) || sock_get(call->sock, SOL_SOCKET, SO_BINDTOIFINDEX) <= 0)
		return 0;
	return sock_set(inside, SOL_SOCKET, SO_BINDTOIFINDEX, interface_of(call));
}
