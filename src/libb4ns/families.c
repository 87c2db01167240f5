/* SPDX-License-Identifier: MIT */
/*
 * socket, for a family that no network namespace confines.
 *
 * AF_VSOCK leads to the host and its hypervisor from any namespace, and egress
 * rules have no words for its addresses. So under rules the socket is not made.
 * Refusing its connect would come too late: see race.c.
 */
#include <fcntl.h>

#include "cleanup.h"
#include "context.h"
#include "notify.h"
#include "procfs.h"

/* socketcall's arguments are in memory, so the kernel could be given another family than we saw. */
static int make_as_seen(const struct call *call)
{
	int type = (int)call->args[1];
	cleanup_close int netns = proc_open((pid_t)call->request.pid, O_RDONLY, "ns/net");

	if (netns < 0)
		return netns;

	cleanup_close int sock =
		netns_socket_in(call, netns, (int)call->args[0], type, (int)call->args[2]);
	if (sock < 0)
		return sock;

	int r = notify_reply_fd(call->notify, call->request.id, sock, type & SOCK_CLOEXEC);
	return r < 0 ? r : CALL_ANSWERED;
}

int handle_socket_family(struct call *call)
{
	struct b4ns_context *context = call->context;
	bool unconfined = (int)call->args[0] == AF_VSOCK;

	if (!(context->flags & B4NS_TRAP_SOCKET))
		return handle_socket(call);
	if (unconfined && context->restricts)
		return -EPERM;

	int r = handle_socket(call);
	if (r != CALL_CONTINUE || !(unconfined || call->socketcall))
		return r;
	if (context->restricts)
		return make_as_seen(call);
	context->journal->ledger->unfiltered = true;
	return CALL_CONTINUE;
}
