/* SPDX-License-Identifier: MIT */
/*
 * socket, for datagram and raw sockets. They send without a trapped call, so
 * this is the last moment at which we can stop them, or make them the host's.
 */
#include "cleanup.h"
#include "context.h"
#include "notify.h"
#include "udp.h"

#ifndef AF_XDP
#define AF_XDP 44
#endif

/* Such a socket hands frames to the link, below the hooks of an IP packet filter. */
static bool sends_frames(int domain, int type)
{
	return domain == AF_PACKET || domain == AF_XDP ||
	       (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_PACKET;
}

/* socketcall's arguments are in memory, so the kernel could be given others than we saw. */
static int make_for_caller(const struct call *call)
{
	int type = (int)call->args[1];
	cleanup_close int sock = netns_new_socket(call, call->domain, type, (int)call->args[2]);
	int r = sock < 0 ? sock
			 : notify_reply_fd(call->notify, call->request.id, sock,
					   type & SOCK_CLOEXEC);

	return r < 0 ? r : CALL_ANSWERED;
}

/* For a container with a network of its own, where the runtime's packet filter holds the rules. */
static int keep_to_rules(const struct call *call)
{
	struct b4ns_context *context = call->context;
	bool frames = sends_frames(call->domain, (int)call->args[1]);

	if (!context->restricts) {
		context->journal->ledger->unfiltered |= frames || call->socketcall;
		return CALL_CONTINUE;
	}
	if (frames)
		return -EPERM;
	return call->socketcall ? make_for_caller(call) : CALL_CONTINUE;
}

/* 1 with the answer in *outside, or 0 if the caller is in a nested network namespace. */
static int ask_runtime(const struct call *call, struct b4ns_path *outside)
{
	int r = netns_has_caller(call);

	if (r <= 0)
		return r;
	r = call->context->find_path ? netns_enter(call) : 0;
	if (r >= 0)
		r = context_find_path(call->context, NULL,
				      call->context->has_udp ? SOCK_DGRAM : SOCK_RAW, outside);
	return r < 0 ? r : 1;
}

int handle_socket(struct call *call)
{
	struct b4ns_context *context = call->context;
	struct b4ns_path outside;

	call->domain = (int)call->args[0];
	if (!call->socketcall && (call->domain == AF_UNIX || call->domain == AF_NETLINK))
		return CALL_CONTINUE;

	int r = ask_runtime(call, &outside);
	if (r == -ENOENT || (r < 0 && context->restricts))
		return r;
	if (r < 0 && context->find_path)
		context->journal->ledger->unfiltered = true;
	if (r <= 0)
		return context->has_udp ? call_pass_on(r) : CALL_CONTINUE;
	if (context->has_udp && policy_switches_all(context->rules, &outside))
		return udp_socket(call);
	return outside.kind == B4NS_PATH_NONE ? CALL_CONTINUE : keep_to_rules(call);
}
