/* SPDX-License-Identifier: MIT */
/* Gives a query its slot, and fails over between servers as glibc does. */
#include "query.h"

#include <arpa/nameser.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/sock.h"

#define SILENT_FOR_MS 30000

bool query_is_tcp(const struct query *query)
{
	return query->listener->type == SOCK_STREAM;
}

void query_end(struct queries *all, struct query *query)
{
	all->slots[query->slot] = NULL;
	events_close_fd(all->events, &query->upstream);
	events_close_fd(all->events, &query->client);
	free(query);
}

static size_t claim_slot(struct queries *all)
{
	size_t idlest = 0;

	for (size_t i = 0; i < QUERIES_MAX; i++) {
		if (!all->slots[i])
			return i;
		if (all->slots[i]->last_active_ms < all->slots[idlest]->last_active_ms)
			idlest = i;
	}
	query_end(all, all->slots[idlest]);
	return idlest;
}

/* There may be several: one link-local address can be listed with several interfaces. */
static void choose_addressed_servers(const struct resolvers *upstream, struct query *query)
{
	for (size_t i = 0; i < upstream->count && query->server_count < RESOLVERS_MAX; i++)
		if (resolver_is_at(&upstream->list[i], &query->listener->ip))
			query->servers[query->server_count++] = upstream->list[i];
}

static void choose_servers(const struct queries *all, struct query *query)
{
	const struct resolvers *upstream = &all->upstream;

	if (all->clients_have_upstream)
		choose_addressed_servers(upstream, query);
	if (query->server_count > 0)
		return;

	size_t first = now_ms() < all->silent.until_ms ? all->silent.count : 0;

	query->server_count = upstream->glibc_count;
	for (size_t i = 0; i < upstream->glibc_count; i++)
		query->servers[i] = upstream->list[(first + i) % upstream->glibc_count];
}

struct query *query_new(struct queries *all, struct dns_listen_socket *listener,
			const struct raw_address *sender, event_handler *ready, size_t request_size)
{
	struct query *query = malloc(sizeof(*query) + request_size);

	if (!query)
		return NULL;
	*query = (struct query){
		.source.ready = ready,
		.slot = claim_slot(all),
		.last_active_ms = now_ms(),
		.listener = listener,
		.upstream = -1,
		.sender = *sender,
		.client = -1,
	};
	choose_servers(all, query);
	all->slots[query->slot] = query;
	tick_set_running(&all->tick, true);
	return query;
}

bool query_has_next_server(const struct query *query)
{
	return query->current + 1 < query->server_count;
}

/* For UDP, this also sends the request. */
static int connect_upstream(struct queries *all, struct query *query)
{
	const struct resolver *server = &query->servers[query->current];
	int type = query->listener->type | SOCK_NONBLOCK | SOCK_CLOEXEC;

	events_close_fd(all->events, &query->upstream);
	query->last_active_ms = now_ms();
	query->may_fail_over = query_has_next_server(query);
	query->sent = 0;

	query->upstream = socket(server->address.any.sa_family, type, 0);
	if (query->upstream < 0)
		return -errno;
	/* An answer is checked before any of it is read, so the longest must fit. */
	if (query_is_tcp(query))
		sock_set(query->upstream, SOL_SOCKET, SO_RCVBUF, 2 * UINT16_MAX);
	if (connect(query->upstream, &server->address.any, server->length) < 0 &&
	    errno != EINPROGRESS)
		return -errno;
	if (query_is_tcp(query))
		return events_add(all->events, query->upstream, STREAM_EVENTS, &query->source);
	if (send(query->upstream, query->request, query->request_length, 0) < 0)
		return -errno;
	return events_add(all->events, query->upstream, EPOLLIN, &query->source);
}

int query_ask(struct queries *all, struct query *query)
{
	int r = connect_upstream(all, query);

	while (r < 0 && query_has_next_server(query)) {
		query->current++;
		r = connect_upstream(all, query);
	}
	return r;
}

int query_ask_next(struct queries *all, struct query *query)
{
	query->current++;
	return query_ask(all, query);
}

/* The index of the current server among those that glibc asks, or their count if it is not one. */
static size_t upstream_index(const struct queries *all, const struct query *query)
{
	const struct resolver *server = &query->servers[query->current];
	size_t i = 0;

	while (i < all->upstream.glibc_count && !resolver_equal(&all->upstream.list[i], server))
		i++;
	return i;
}

/*
 * The client chooses its own timeout, so this query stays with the silent server. The client's
 * retry then goes to the next one.
 */
void query_note_silence(struct queries *all, const struct query *query)
{
	all->silent.count = upstream_index(all, query) + 1;
	all->silent.until_ms = now_ms() + SILENT_FOR_MS;
}

/* A slow server gets its position back, as it may know names that the later ones do not. */
void query_note_answer(struct queries *all, const struct query *query)
{
	size_t index = upstream_index(all, query);

	all->silent.count = MIN(all->silent.count, index);
}

bool answer_is_rejection(const unsigned char *message)
{
	HEADER header;

	memcpy(&header, message, sizeof(header));
	if (header.rcode == NOERROR)
		return !header.ancount && !header.arcount && !header.aa && !header.ra;
	return header.rcode == SERVFAIL || header.rcode == NOTIMP || header.rcode == REFUSED;
}

bool query_filter(const struct queries *all, unsigned char *message, size_t *length, int protocol,
		  const struct raw_address *sender)
{
	struct address client = { 0 };

	address_from_sockaddr(&client, &sender->any);
	return filter_query(all->filter, message, length, protocol, &client);
}
