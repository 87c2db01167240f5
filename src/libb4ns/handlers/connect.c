/* SPDX-License-Identifier: MIT */
/* connect: copy the address, take the socket, ask the policy, and let the protocol act. */
#include <errno.h>

#include "base/sock.h"
#include "decision/runtime_service.h"
#include "handlers.h"
#include "protocols/host_address.h"
#include "protocols/non_ip.h"
#include "routes.h"
#include "socket_ops.h"

/* A socket in a nested namespace never leaves it, and nor does a raw, ICMP or SCTP socket. */
static bool always_stays(const struct call *call)
{
	return call->netns == NETNS_OTHER ||
	       (call->netns == NETNS_CONTAINER && !call_has_switchable_socket(call));
}

int handle_connect(struct call *call)
{
	struct decision decision;
	int r = call_take_socket_and_address(call);

	if (r < 0)
		return r;
	/* Another thread has closed the socket while the call was pending. */
	if (call->resumed_cookie && call->resumed_cookie != sock_cookie(call->sock))
		return -EBADF;
	if (call->kind == SOCKET_NON_IP)
		return non_ip_connect(call);

	const struct socket_ops *ops = &socket_ops[call->kind];

	/* The kernel refuses an address with no room for a family, before it looks further. */
	if (call->address.length < sizeof(sa_family_t))
		return ops->connect_unswitched(call);
	if (call->address.any.sa_family == AF_UNSPEC)
		return ops->disconnect(call);

	r = host_address_redirect(call);
	if (r < 0)
		return r;

	bool is_for_runtime = runtime_service_takes(call);
	if (always_stays(call))
		return stats_note_sender(call, ops->connect_unswitched(call));

	r = decide_connect(call, is_for_runtime, &decision);
	if (r < 0)
		return r;
	if (call->kind == SOCKET_TCP && routes_apply(&decision.verdict))
		r = routes_connect(call, &decision);
	else
		r = ops->connect(call, &decision);
	host_address_note_source(call);
	return r;
}
