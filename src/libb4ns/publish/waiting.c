/* SPDX-License-Identifier: MIT */
/* The list of waiting connections, and their dummies. */
#include "waiting.h"

#include <string.h>
#include <sys/resource.h>

#include "base/events.h"
#include "base/sock.h"
#include "base/tcp.h"
#include "published.h"

struct waiting_connection {
	struct waiting_connection *next;
	struct connection connection;
	int dummy;
	struct address from, to; /* of the dummy */
};

int connection_accept(int listener, int flags, struct connection *connection)
{
	struct raw_address peer = { .length = sizeof(peer.storage) };

	connection->sock = accept4(listener, &peer.any, &peer.length, flags | SOCK_CLOEXEC);
	if (connection->sock < 0)
		return -errno;
	address_from_raw(&connection->peer, &peer, peer.any.sa_family);
	return 0;
}

/* Returns the connection. */
static struct connection remove_entry(struct waiting_connections *waiting,
				      struct waiting_connection **link)
{
	cleanup_free struct waiting_connection *entry = *link;

	*link = entry->next;
	if (!entry->next)
		waiting->end = link;
	waiting->count--;
	events_close_fd(waiting->events, &entry->dummy);
	return entry->connection;
}

/*
 * What can fail comes before the connect, or the program would accept a dummy that we had closed.
 */
static int connect_dummy(int events, struct waiting_connection *entry)
{
	int domain = ip_family(&entry->to.ip);
	const struct raw_address to = address_to_raw(&entry->to, domain);
	cleanup_close int sock = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return -errno;
	/* It then leaves nothing in TIME_WAIT. */
	tcp_reset_on_close(sock);

	/* Data or an end of file means that somebody has accepted the dummy without us. */
	int r = events_add(events, sock, EPOLLIN, entry);

	if (r < 0)
		return r;
	if (connect(sock, &to.any, to.length) < 0 && errno != EINPROGRESS)
		return -errno;
	/* Under TCP_DEFER_ACCEPT, data ends the handshake. Without any, a timer does. */
	send(sock, "", 1, MSG_NOSIGNAL);
	r = sock_local(sock, &entry->from);
	return r < 0 ? r : take_fd(&sock);
}

/* Clients must not use up the descriptors that the container's calls need. Each takes two. */
static bool is_full(const struct waiting_connections *waiting)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return waiting->count >= WAITING_MAX || waiting->count >= limit.rlim_cur / 4;
}

static int add(struct container *container, struct connection connection,
	       const struct address *listener)
{
	struct waiting_connections *waiting = &container->published->waiting;

	if (is_full(waiting))
		return container_at_limit(container, (int)waiting->count,
					  "connections that wait for accept");

	int r = events_open_nested(&waiting->events, container->events, waiting);
	if (r < 0)
		return r;

	cleanup_free struct waiting_connection *entry = malloc(sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	*entry = (struct waiting_connection){ .connection = connection, .to = *listener };

	entry->dummy = connect_dummy(waiting->events, entry);
	if (entry->dummy < 0)
		return entry->dummy;
	if (!waiting->first)
		waiting->end = &waiting->first;
	*waiting->end = take_pointer(entry);
	waiting->end = &(*waiting->end)->next;
	waiting->count++;
	return 0;
}

void waiting_add(struct container *container, struct connection connection,
		 const struct address *listener)
{
	int r = add(container, connection, listener);

	if (r == 0)
		return;
	container_log(container, LOG_INFO, "reset the connection from %s: %s",
		      address_format(&connection.peer).text, strerror(-r));
	tcp_reset(connection.sock);
}

bool waiting_take(struct waiting_connections *waiting, const struct connection *accepted,
		  struct connection *real)
{
	struct address local;

	for (struct waiting_connection **link = &waiting->first; *link; link = &(*link)->next) {
		/* A client may have a dummy's source port too, towards another address. */
		if (address_equal(&(*link)->from, &accepted->peer) &&
		    sock_local(accepted->sock, &local) == 0 &&
		    address_equal(&(*link)->to, &local)) {
			*real = remove_entry(waiting, link);
			return true;
		}
	}
	return false;
}

void waiting_dispatch(struct waiting_connections *waiting)
{
	struct epoll_event event;

	while (events_next(waiting->events, &event)) {
		struct waiting_connection **link = &waiting->first;

		while (*link && *link != event.data.ptr)
			link = &(*link)->next;
		if (!*link)
			return;
		tcp_reset(remove_entry(waiting, link).sock);
	}
}

void waiting_free(struct waiting_connections *waiting)
{
	while (waiting->first)
		tcp_reset(remove_entry(waiting, &waiting->first).sock);
	close_fd(&waiting->events);
}
