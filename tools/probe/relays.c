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

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/sock.h"
#include "base/tcp.h"

#define CHUNK (128 * 1024)
#define CHUNKS_PER_TURN 4
#define EVENTS_PER_TURN 16
#define KEEPALIVE_SECONDS 60

/* Edge-triggered, because EPOLLHUP stays set while the data before it waits for the other side. */
#define SIDE_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct side {
	int sock;
	bool writable; /* false while it is connecting too, when shutdown would abort it */
	bool ended;    /* its end of file has been passed on */
	struct relay_pair *pair;
};

struct relay_pair {
	struct side inside, host;
	struct relay_pair *next;
	struct relay_pair **link; /* the pointer that points to this one */
};

static void close_pair(struct relays *relays, struct relay_pair *pair)
{
	/* The worker may not have closed its copies yet, which would keep the registrations. */
	events_close_fd(relays->events, &pair->inside.sock);
	events_close_fd(relays->events, &pair->host.sock);
	*pair->link = pair->next;
	if (pair->next)
		pair->next->link = pair->link;
	relays->count--;
	free(pair);
}

static void reset_pair(struct relays *relays, struct relay_pair *pair)
{
	tcp_reset_on_close(pair->inside.sock);
	tcp_reset_on_close(pair->host.sock);
	close_pair(relays, pair);
}

static int start_side(const struct relays *relays, struct side *side)
{
	static const struct {
		int level, name, value;
	} options[] = {
		/* The sender has already decided what goes into one segment. */
		{ .level = IPPROTO_TCP, .name = TCP_NODELAY, .value = 1 },
		/* Otherwise peeking and discarding would disagree about an urgent byte. */
		{ .level = SOL_SOCKET, .name = SO_OOBINLINE, .value = 1 },
		/* Otherwise a half-closed pair would wait for ever for a peer that has vanished. */
		{ .level = SOL_SOCKET, .name = SO_KEEPALIVE, .value = 1 },
		{ .level = IPPROTO_TCP, .name = TCP_KEEPIDLE, .value = KEEPALIVE_SECONDS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		int r = sock_set(side->sock, options[i].level, options[i].name, options[i].value);

		if (r < 0)
			return r;
	}
	return events_add(relays->events, side->sock, SIDE_EVENTS, side);
}

int relays_add(struct relays *relays, int inside, int host)
{
	struct relay_pair *pair = relays->count < RELAYS_MAX ? malloc(sizeof(*pair)) : NULL;

	if (!pair) {
		tcp_reset_on_close(inside);
		tcp_reset_on_close(host);
		close(inside);
		close(host);
		return -ENOBUFS;
	}
	*pair = (struct relay_pair){
		.inside = { .sock = inside, .pair = pair },
		.host = { .sock = host, .pair = pair },
		.next = relays->first,
		.link = &relays->first,
	};
	if (pair->next)
		pair->next->link = &pair->next;
	relays->first = pair;
	relays->count++;

	int r = start_side(relays, &pair->inside);

	if (r == 0)
		r = start_side(relays, &pair->host);
	if (r < 0)
		reset_pair(relays, pair);
	return r;
}

/* Returns 0 at the end of the file, 1 if there may be more to copy, or -EAGAIN or another errno. */
static int copy(const struct side *from, struct side *to)
{
	static char buffer[CHUNK];

	if (!to->writable)
		return -EAGAIN;
	for (int i = 0; i < CHUNKS_PER_TURN; i++) {
		int peeked = or_errno(recv(from->sock, buffer, sizeof(buffer), MSG_PEEK));

		if (peeked <= 0)
			return peeked;

		int sent = or_errno(send(to->sock, buffer, peeked, MSG_NOSIGNAL));

		if (sent == -EAGAIN)
			to->writable = false;
		if (sent < 0)
			return sent;
		/* On TCP, MSG_TRUNC discards without copying. */
		if (recv(from->sock, buffer, sent, MSG_TRUNC) != sent)
			return -EIO;
	}
	return 1;
}

static int forward(const struct relays *relays, struct side *from, struct side *to)
{
	if (from->ended)
		return 0;

	int r = copy(from, to);

	if (r == 0) {
		from->ended = true;
		return or_errno(shutdown(to->sock, SHUT_WR));
	}
	/* Others get their turn first. EPOLL_CTL_MOD raises a new edge for the rest. */
	if (r > 0)
		return events_modify(relays->events, from->sock, SIDE_EVENTS, from);
	return r == -EAGAIN ? 0 : r;
}

static void handle_event(struct relays *relays, struct side *side, uint32_t events)
{
	struct relay_pair *pair = side->pair;
	struct side *inside = &pair->inside;
	struct side *host = &pair->host;

	if (events & EPOLLOUT)
		side->writable = true;
	if (events & EPOLLERR || forward(relays, inside, host) < 0 ||
	    forward(relays, host, inside) < 0) {
		/*
		 * Pass on the data that came before the reset, but no end of file: once recv has
		 * returned the error, it returns 0 although the peer sent no FIN.
		 */
		copy(host, inside);
		copy(inside, host);
		reset_pair(relays, pair);
	} else if (inside->ended && host->ended) {
		close_pair(relays, pair);
	}
}

void relays_dispatch(struct relays *relays)
{
	struct epoll_event event;

	for (int i = 0; i < EVENTS_PER_TURN && events_next(relays->events, &event); i++)
		handle_event(relays, event.data.ptr, event.events);
}

static bool any_server_is_sending(const struct relays *relays)
{
	for (const struct relay_pair *pair = relays->first; pair; pair = pair->next)
		if (!pair->host.ended)
			return true;
	return false;
}

void relays_finish(struct relays *relays, int timeout_ms)
{
	const int64_t deadline = now_ms() + timeout_ms;
	struct pollfd ready = { .fd = relays->events, .events = POLLIN };

	while (any_server_is_sending(relays)) {
		int64_t left = deadline - now_ms();

		if (left <= 0)
			break;
		if (poll(&ready, 1, (int)left) > 0)
			relays_dispatch(relays);
	}
	/* A client must not take a reply that was cut off for a complete one. */
	while (relays->first) {
		if (relays->first->host.ended)
			close_pair(relays, relays->first);
		else
			reset_pair(relays, relays->first);
	}
}
