/* SPDX-License-Identifier: MIT */
/*
 * socket, for the kinds that send without a trapped call, or that no network namespace
 * confines. This is the last moment at which we can stop them, or make them the host's.
 */
#include <fcntl.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/procfs.h"
#include "protocols/udp.h"
#include "switch/notify.h"

#ifndef AF_XDP
#define AF_XDP 44
#endif

/*
 * Whether egress rules cannot hold for such a socket. AF_VSOCK leads to the host and its
 * hypervisor from any namespace, and refusing its connect would come too late: see race.c.
 * The others hand frames to a link, below the hooks of an IP packet filter.
 */
static bool passes_rules(const struct call *call, bool has_network)
{
	int type = (int)call->args[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (call->domain == AF_VSOCK)
		return true;
	return has_network &&
	       (call->domain == AF_PACKET || call->domain == AF_XDP || type == SOCK_PACKET);
}

/* socketcall's arguments are in memory, so the kernel could be given others than we saw. */
static int make_as_seen(const struct call *call)
{
	int type = (int)call->args[1];
	cleanup_close int netns = proc_open((pid_t)call->request.pid, O_RDONLY, "ns/net");

	if (netns < 0)
		return netns;

	cleanup_close int sock =
		netns_socket_in(call, netns, call->domain, type, (int)call->args[2]);
	if (sock < 0)
		return sock;

	int r = notify_reply_fd(call->notify, call->request.id, sock, type & SOCK_CLOEXEC);
	return r < 0 ? r : CALL_ANSWERED;
}

/* Without rules, it only notes what would keep a reload from adding some. */
static int keep_to_rules(const struct call *call, bool has_network)
{
	struct b4ns_context *context = call->context;
	bool passes = passes_rules(call, has_network);

	if (!(context->flags & B4NS_TRAP_SOCKET))
		return CALL_CONTINUE;
	if (!context->restricts) {
		context->journal->ledger->unfiltered |= passes || call->socketcall;
		return CALL_CONTINUE;
	}
	if (passes)
		return -EPERM;
	return call->socketcall ? make_as_seen(call) : CALL_CONTINUE;
}

/* 1 with the answer in *outside, or 0 if the caller is in a nested network namespace. */
static int ask_runtime(const struct call *call, struct b4ns_path *outside)
{
	struct b4ns_context *context = call->context;
	int r = netns_has_caller(call);

	if (r <= 0)
		return r;
	r = context->find_path ? netns_enter(call) : 0;
	if (r >= 0)
		r = context_find_path(context, NULL, context->has_udp ? SOCK_DGRAM : SOCK_RAW,
				      outside);
	return r < 0 ? r : 1;
}

int handle_socket(struct call *call)
{
	struct b4ns_context *context = call->context;
	struct b4ns_path outside = { B4NS_PATH_NONE };

	call->domain = (int)call->args[0];
	if (call->domain == AF_UNIX || call->domain == AF_NETLINK)
		return keep_to_rules(call, false);

	int r = ask_runtime(call, &outside);
	if (r == -ENOENT || (r < 0 && context->restricts))
		return r;
	/* The runtime has not found the network, so it could not filter this socket later. */
	if (r < 0 && context->find_path)
		context->journal->ledger->unfiltered = true;
	if (r < 0 && context->has_udp)
		return call_pass_on(r);
	if (r > 0 && context->has_udp && policy_switches_all(context->rules, &outside))
		return udp_socket(call);
	return keep_to_rules(call, outside.kind != B4NS_PATH_NONE);
}
