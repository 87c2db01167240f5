/* SPDX-License-Identifier: MIT */
/* The calls to the callback of b4ns_context_set_service. */
#include "runtime_service.h"

#include "outbound.h"

static bool may_reach_service(const struct call *call)
{
	return call->container->outbound->service_takes && call_has_ip_socket(call) &&
	       call->netns != NETNS_OTHER;
}

bool runtime_service_takes(struct call *call)
{
	const struct outbound *outbound = call->container->outbound;
	struct address to;

	if (!may_reach_service(call) || (call->kind != SOCKET_TCP && call->type != SOCK_DGRAM))
		return false;
	if (!address_from_raw(&to, &call->address, call->address.any.sa_family))
		return false;

	const struct b4ns_endpoint endpoint = address_to_endpoint(&to);
	if (!outbound->service_takes(outbound->service_data, &endpoint, call->type))
		return false;
	/* The program's scope id names an interface of the host, or is 0 if it found none. */
	if (IN6_IS_ADDR_LINKLOCAL(&to.ip))
		call->address.in6.sin6_scope_id = LOOPBACK_INDEX;
	return true;
}

void runtime_service_note_bind(const struct call *call)
{
	const struct outbound *outbound = call->container->outbound;

	if (may_reach_service(call) && call->type == SOCK_DGRAM)
		outbound->service_takes(outbound->service_data, NULL, SOCK_DGRAM);
}
