/* SPDX-License-Identifier: MIT */
/* The calls on an IP socket that is never switched. */
#include "other_ip.h"

#include "base/cleanup.h"
#include "base/sock.h"
#include "connect_wait.h"

static int connect_to(const struct call *call, const struct raw_address *to)
{
	bool blocking = call_clear_blocking(call);
	int r = or_errno(connect(call->sock, &to->any, to->length));

	call_restore_blocking(call, blocking);
	return blocking ? connect_wait_if_in_progress(call, r) : r;
}

int other_ip_connect_unswitched(struct call *call)
{
	return connect_to(call, &call->address);
}

/* It is the host's, so it may go only where a switched socket would go. */
int other_ip_connect(struct call *call, const struct decision *decision)
{
	const struct verdict *verdict = &decision->verdict;

	if (verdict->kind != VERDICT_HOST || !address_equal(&verdict->to, &decision->requested))
		return -EACCES;

	const struct raw_address to = address_to_raw(&verdict->to, call->domain);
	return connect_to(call, &to);
}

int other_ip_bind_host_socket(struct call *call)
{
	(void)call;
	return -EACCES;
}

int other_ip_listen(struct call *call, int backlog)
{
	if (call->netns != NETNS_HOST)
		return or_errno(listen(call->sock, backlog));
	/* For an inherited listener we make no call, since it could be shut down meanwhile. */
	return sock_get(call->sock, SOL_SOCKET, SO_ACCEPTCONN) > 0 ? 0 : -EACCES;
}

int other_ip_setsockopt(struct call *call, struct option_call *option)
{
	return set_option(call, option, RECORD_NEVER);
}
