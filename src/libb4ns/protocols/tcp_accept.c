/* SPDX-License-Identifier: MIT */
/*
 * accept on a published TCP listener. We make the call, since the kernel could give the program a
 * dummy connection (publish/waiting.h), or an address that it should not see (forwarding.h).
 */
#include <poll.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "publish/forwarding.h"
#include "publish/published.h"
#include "switch/notify.h"
#include "tcp.h"

/* Gives a connection from one of our listeners what it would have inherited from the program's. */
static int adapt(const struct call *call, int dummy, int sock)
{
	const struct socket_state *listener = call_socket_state(call);
	struct socket_state *state;

	/*
	 * IPV6_V6ONLY cannot be set by now. An option that fails is no reason to lose the client.
	 */
	sockopts_replay(listener ? &listener->options : NULL, AF_INET, dummy, sock, NULL);
	if (sock_get(sock, SOL_SOCKET, SO_DOMAIN) == call->program_domain)
		return 0;

	int r = socket_state_get(call->container, sock, &state);

	if (r == 0)
		socket_state_set_program_domain(call->container, state, call->program_domain);
	return r;
}

/*
 * accept4 blocks only if a hostile program wins a race to take the connection that poll saw, and
 * that stalls no container but its own. connection->sock is to be closed after a failure too.
 */
static int take_connection(const struct call *call, struct connection *connection)
{
	struct pollfd ready = { .fd = call->sock, .events = POLLIN };
	int nonblock = call_accept_flags(call) & SOCK_NONBLOCK;
	struct connection real;
	int r = retry_on_enomem(poll(&ready, 1, 0));

	if (r <= 0)
		return r < 0 ? r : -EAGAIN;
	r = connection_accept(call->sock, nonblock, connection);
	if (r < 0 || !waiting_take(&call->container->published->waiting, connection, &real))
		return r;

	cleanup_close int dummy = connection->sock;

	*connection = real;
	r = adapt(call, dummy, real.sock);
	return r < 0 ? r : sock_set_blocking(real.sock, !nonblock);
}

static int write_peer(const struct call *call, const struct connection *connection)
{
	struct address local, peer = connection->peer;
	int r = sock_local(connection->sock, &local);

	if (r < 0)
		return r;
	/* Only a host socket's port can be that of a rule. */
	if (sock_netns(connection->sock) != call->container->netns.cookie)
		forwarding_translate(call, connection->sock, &local, &peer);
	return call_write_address(call, &peer);
}

static bool lingers(int sock)
{
	struct linger linger = { 0 };

	getsockopt(sock, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof(linger) });
	return linger.l_onoff && linger.l_linger;
}

static int give_to_program(const struct call *call, const struct connection *connection)
{
	int r = call->args[1] ? write_peer(call, connection) : 0;

	if (r < 0)
		return r;

	bool cloexec = call_accept_flags(call) & SOCK_CLOEXEC;

	/* The last close waits for the client, so ours must come before the reply. */
	if (lingers(connection->sock))
		return notify_add_fd(call->notify, call->request.id, connection->sock, cloexec);
	return call_give_socket(call, connection->sock, cloexec);
}

static int try_accept(struct call *call)
{
	struct connection connection = { .sock = -1 };
	int r = take_connection(call, &connection);
	cleanup_close int sock = connection.sock;

	if (r < 0)
		return r == -EAGAIN ? CALL_PENDING : r;
	r = give_to_program(call, &connection);

	const struct binding *binding = r == -ENOENT || r == -EMFILE ? published_find(call) : NULL;

	/* After a signal, or without room for a descriptor, natively it would still be queued. */
	if (binding) {
		const struct address listener = binding_host_address(binding);

		connection.sock = take_fd(&sock);
		waiting_add(call->container, connection, &listener);
	}
	return r;
}

int tcp_accept_or_wait(struct call *call, int (*attempt)(struct call *call))
{
	if (call_accept_flags(call) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC))
		return -EINVAL;

	int r = attempt(call);

	if (r != CALL_PENDING)
		return r;
	if (!sock_blocks(call->sock))
		return -EAGAIN;
	return call_wait(call, (struct wait_spec){ .resume = attempt,
						   .events = EPOLLIN,
						   .timeout_result = -EAGAIN });
}

int tcp_accept_published(struct call *call)
{
	if (!container_traps_accept(call->container) || call->netns != NETNS_HOST ||
	    !published_find(call))
		return CALL_CONTINUE;
	return tcp_accept_or_wait(call, try_accept);
}
