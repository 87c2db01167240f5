/* SPDX-License-Identifier: MIT */
/* The sockets on which DNS queries arrive, and the timeouts of those that are under way. */
#include "queries.h"

#include "base/clock.h"
#include "base/events.h"
#include "base/sock.h"
#include "base/tcp.h"
#include "query.h"

#define IDLE_SECONDS 10
#define SLOW_SECONDS 1 /* after which a server counts as silent */
#define EVENTS_PER_DISPATCH 32

/* Whether the client has sent a request, and the server has not even answered the SYN. */
static bool awaits_handshake(const struct query *query)
{
	return query_is_tcp(query) && query->may_fail_over && query->request_length > 0 &&
	       query->sent == 0;
}

static void check_timeouts(struct queries *all, struct query *query, int64_t now)
{
	int64_t idle_seconds = (now - query->last_active_ms) / 1000;

	if (idle_seconds >= IDLE_SECONDS)
		query_end(all, query);
	else if (idle_seconds == SLOW_SECONDS && !query_is_tcp(query))
		query_note_silence(all, query);
	else if (idle_seconds > SLOW_SECONDS && awaits_handshake(query))
		query_tcp_fail_over(all, query);
}

static void on_tick(struct queries *all, struct event_source *source)
{
	int64_t now = now_ms();
	bool any_left = false;

	(void)source;
	tick_consume(&all->tick);
	for (size_t i = 0; i < QUERIES_MAX; i++) {
		if (all->slots[i])
			check_timeouts(all, all->slots[i], now);
		if (all->slots[i])
			any_left = true;
	}
	tick_set_running(&all->tick, any_left);
}

int queries_init(struct queries *all, const struct filter *filter)
{
	all->filter = filter;
	all->timer_source.ready = on_tick;
	all->tick.fd = -1;
	all->events = events_open();
	if (all->events < 0)
		return all->events;

	int r = tick_open(&all->tick);

	if (r < 0)
		return r;
	return events_add(all->events, all->tick.fd, EPOLLIN, &all->timer_source);
}

void queries_dispatch(struct queries *all)
{
	struct epoll_event event;

	for (int i = 0; i < EVENTS_PER_DISPATCH && events_next(all->events, &event); i++) {
		struct event_source *source = event.data.ptr;

		source->ready(all, source);
	}
}

void queries_set_resolvers(struct queries *all, const struct resolvers *host,
			   const struct resolvers *container)
{
	if (!resolvers_equal(&all->upstream, host))
		all->silent.count = 0;
	all->upstream = *host;
	all->clients_have_upstream = resolvers_equal(host, container);
}

int queries_listen(struct queries *all, struct dns_listen_socket *listener, int sock)
{
	struct address local;

	listener->sock = sock;
	listener->type = sock_get(sock, SOL_SOCKET, SO_TYPE);

	int r = listener->type < 0 ? listener->type : sock_local(sock, &local);

	if (r < 0)
		return r;
	listener->ip = local.ip;
	listener->source.ready = listener->type == SOCK_STREAM ? query_tcp_begin : query_udp_begin;
	return events_add(all->events, listener->sock, EPOLLIN, &listener->source);
}

void queries_stop_listening(struct queries *all, struct dns_listen_socket *listener)
{
	for (size_t i = 0; i < QUERIES_MAX; i++) {
		struct query *query = all->slots[i];

		if (!query || query->listener != listener)
			continue;
		/* After an orderly close, TIME_WAIT would keep the port in use. */
		if (query_is_tcp(query))
			tcp_reset_on_close(query->client);
		query_end(all, query);
	}
	events_close_fd(all->events, &listener->sock);
}
