/* SPDX-License-Identifier: MIT */
/* Making an early socket, and recognising one. See early.h. */
#include "early.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/sock.h"
#include "decision/guess.h"
#include "decision/outbound.h"
#include "switch/tasks.h"

/* A socket keeps some sysctls as they were when it was made. */
#define SPARE_LIFETIME (10 * NSEC_PER_MSEC)

void early_socket_make_spare(const struct container *container)
{
	struct spare_socket *spare = &container->outbound->spare;

	if (!spare->is_due)
		return;
	spare->is_due = false;
	spare->sock = socket(spare->domain, spare->type | SOCK_CLOEXEC, 0);
	spare->made_at = now_ns();
}

static int take_spare_or_make(struct spare_socket *spare, int domain, int type)
{
	bool fits = spare->sock >= 0 && spare->domain == domain && spare->type == type &&
		    now_ns() - spare->made_at < SPARE_LIFETIME;
	cleanup_close int sock = take_fd(&spare->sock);

	*spare =
		(struct spare_socket){ .sock = -1, .domain = domain, .type = type, .is_due = true };
	return fits ? take_fd(&sock) : socket(domain, type | SOCK_CLOEXEC, 0);
}

/*
 * The filter lets some options pass, so a later move inside could not tell the host's default from
 * the program's choice. We therefore start from the container's defaults.
 */
static int copy_defaults(const struct netns *netns, int sock, int domain)
{
	char v6only[8];

	if (netns->unused_socket < 0)
		return netns->unused_socket;

	int r = sockopts_copy_defaults(netns->unused_socket, sock);
	if (r < 0 || domain != AF_INET6)
		return r;
	r = proc_read(netns->bindv6only, v6only, sizeof(v6only));
	if (r < 0)
		return r;
	return sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, v6only[0] != '0');
}

int early_socket(struct call *call, int domain, int type)
{
	const struct container *container = call->container;

	/* The socket will only say "host", so this is the last chance to see a nested namespace. */
	if (container->outbound->rules->settings.early_sockets == EARLY_SOCKETS_OFF ||
	    !guess_is_outside(call) || !thread_is_in_netns(call->thread, container->netns.inode))
		return CALL_CONTINUE;

	cleanup_close int sock = take_spare_or_make(&container->outbound->spare, domain, type);
	if (sock < 0 || copy_defaults(&container->netns, sock, domain) < 0)
		return CALL_CONTINUE;

	return call_return_socket(call, take_fd(&sock), type & SOCK_CLOEXEC);
}

/* getsockname goes on giving a socket's port after its connection has ended or failed. */
bool early_socket_is_unused(const struct call *call)
{
	return container_has_early_sockets(call->container) && call->kind == SOCKET_TCP &&
	       call->netns == NETNS_HOST && call->domain == call->program_domain &&
	       call->local.port == 0 && ip_is_any(&call->local.ip);
}
