/* SPDX-License-Identifier: MIT */
/*
 * A relay has no buffer. It peeks at one socket, and then discards as much as
 * the other took, so what waits stays in the kernel and closes the sender's window.
 */
#include "relays.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/tcp.h"

#define CHUNK (128 * 1024)
#define CHUNKS_PER_TURN 4
#define EVENTS_PER_TURN 16
#define KEEPALIVE_SECONDS 60

struct side {
	int sock;
	bool writable; /* false while it connects, when a shutdown would abort it */
	bool ended;    /* its end of file has been passed on */
	struct relay_pair *pair;
};

struct relay_pair {
	struct side inside, host;
	struct relay_pair *next, **link;
};

static void close_socket(int sock, bool reset)
{
	if (reset)
		tcp_reset_on_close(sock);
	close(sock);
}

static void end(struct relays *relays, struct relay_pair *pair, bool reset)
{
	struct side *sides[] = { &pair->inside, &pair->host };

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		/* A copy that the worker has yet to close would keep the registration. */
		epoll_ctl(relays->events, EPOLL_CTL_DEL, sides[i]->sock, NULL);
		close_socket(sides[i]->sock, reset);
	}
	*pair->link = pair->next;
	if (pair->next)
		pair->next->link = pair->link;
	relays->count--;
	free(pair);
}

/* Edge-triggered, since a hang-up stays true while its data waits. A MOD makes a new edge. */
static int watch(const struct relays *relays, int operation, struct side *side)
{
	struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLET, { .ptr = side } };

	return or_errno(epoll_ctl(relays->events, operation, side->sock, &event));
}

static int start(const struct relays *relays, struct side *side)
{
	const int on = 1;

	/* The sender has made its segments. An urgent byte must count in peek and discard alike. */
	if (setsockopt(side->sock, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    setsockopt(side->sock, SOL_SOCKET, SO_OOBINLINE, &on, sizeof(on)) < 0)
		return -errno;
	/* A half-closed pair would otherwise wait for ever for a peer that has vanished. */
	if (setsockopt(side->sock, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
	    setsockopt(side->sock, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS },
		       sizeof(int)) < 0)
		return -errno;
	return watch(relays, EPOLL_CTL_ADD, side);
}

int relays_add(struct relays *relays, int inside, int host)
{
	struct relay_pair *pair = relays->count < RELAYS_MAX ? malloc(sizeof(*pair)) : NULL;

	if (!pair) {
		close_socket(inside, true);
		close_socket(host, true);
		return -ENOBUFS;
	}
	*pair = (struct relay_pair){
		{ inside, .pair = pair }, { host, .pair = pair }, relays->first, &relays->first
	};
	if (pair->next)
		pair->next->link = &pair->next;
	relays->first = pair;
	relays->count++;

	int r = start(relays, &pair->inside) ?: start(relays, &pair->host);
	if (r < 0)
		end(relays, pair, true);
	return r;
}

/* Returns 0 at the end of the file, -EAGAIN if either side must be waited for, or 1 for more. */
static int copy(const struct side *from, struct side *to)
{
	static char buffer[CHUNK];

	for (int i = 0; i < CHUNKS_PER_TURN; i++) {
		int n = to->writable ? or_errno(recv(from->sock, buffer, CHUNK, MSG_PEEK))
				     : -EAGAIN;
		if (n <= 0)
			return n;

		n = or_errno(send(to->sock, buffer, n, MSG_NOSIGNAL));
		to->writable = n != -EAGAIN;
		if (n < 0)
			return n;
		if (recv(from->sock, buffer, n, MSG_TRUNC) != n)
			return -EIO;
	}
	return 1;
}

static int forward(const struct relays *relays, struct side *from, struct side *to)
{
	int r = from->ended ? -EAGAIN : copy(from, to);

	if (r == 0) {
		from->ended = true;
		return or_errno(shutdown(to->sock, SHUT_WR));
	}
	if (r > 0)
		return watch(relays, EPOLL_CTL_MOD, from);
	return r == -EAGAIN ? 0 : r;
}

static void serve(struct relays *relays, struct side *side, uint32_t events)
{
	struct relay_pair *pair = side->pair;
	struct side *inside = &pair->inside, *host = &pair->host;

	side->writable |= !!(events & EPOLLOUT);
	if (events & EPOLLERR || forward(relays, inside, host) < 0 ||
	    forward(relays, host, inside) < 0) {
		/*
		 * What came before a reset goes before it. No end of file does: a socket
		 * reads as ended once it has told its error.
		 */
		copy(host, inside);
		copy(inside, host);
		end(relays, pair, true);
	} else if (inside->ended && host->ended) {
		end(relays, pair, false);
	}
}

void relays_dispatch(struct relays *relays)
{
	struct epoll_event event;

	/* One at a time, since an event may free the subject of the next. */
	for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(relays->events, &event, 1, 0) == 1; i++)
		serve(relays, event.data.ptr, event.events);
}

static bool delivering(const struct relays *relays)
{
	for (const struct relay_pair *pair = relays->first; pair; pair = pair->next)
		if (!pair->host.ended)
			return true;
	return false;
}

void relays_finish(struct relays *relays, int patience_ms)
{
	const int64_t deadline = now_ms() + patience_ms;

	for (int64_t left; delivering(relays) && (left = deadline - now_ms()) > 0;)
		if (poll(&(struct pollfd){ relays->events, POLLIN }, 1, (int)left) > 0)
			relays_dispatch(relays);
	while (relays->first)
		end(relays, relays->first, !relays->first->host.ended);
}
