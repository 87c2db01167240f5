/* SPDX-License-Identifier: MIT */
/* Forwards DNS queries over UDP and TCP, and fails over between servers as glibc does. */
#include "queries.h"

#include <arpa/nameser.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/sock.h"
#include "base/tcp.h"
#include "message.h"
#include "reports.h"

#define IDLE_SECONDS 10
#define SLOW_SECONDS 1 /* after which a server counts as silent */
#define SILENT_FOR_MS 30000
#define QUERY_BYTES_MAX 4096
#define EVENTS_PER_DISPATCH 32
#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

/* RFC 1035, 4.1.1 and 4.2.2. */
#define DNS_ID_SIZE 2
#define TCP_PREFIX_SIZE 2 /* the length of the message that follows */

struct query {
	struct event_source source;
	size_t slot;
	int64_t last_active_ms;
	struct dns_listen_socket *listener;

	struct resolver servers[RESOLVERS_MAX]; /* in the order in which to ask them */
	size_t server_count;
	size_t current; /* the index of the one that is being asked */
	int upstream;	/* the socket to it */
	struct raw_address sender;

	/* TCP only. */
	int client;
	bool may_fail_over; /* so `request` keeps the client's bytes for the next server */
	size_t checked;	    /* how many of them have passed the filter */
	size_t sent;	    /* how many of those the current server has */
	size_t answer_left; /* of a message that has passed the filter, the bytes still to copy */

	size_t request_length;
	unsigned char request[];
};

static bool is_tcp(const struct query *query)
{
	return query->listener->type == SOCK_STREAM;
}

static void query_end(struct queries *all, struct query *query)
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

static struct query *query_new(struct queries *all, struct dns_listen_socket *listener,
			       size_t request_size)
{
	struct query *query = malloc(sizeof(*query) + request_size);

	if (!query)
		return NULL;
	*query = (struct query){
		.slot = claim_slot(all),
		.last_active_ms = now_ms(),
		.listener = listener,
		.upstream = -1,
		.client = -1,
	};
	choose_servers(all, query);
	all->slots[query->slot] = query;
	tick_set_running(&all->tick, true);
	return query;
}

static bool has_next_server(const struct query *query)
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
	query->may_fail_over = has_next_server(query);
	query->sent = 0;

	query->upstream = socket(server->address.any.sa_family, type, 0);
	if (query->upstream < 0)
		return -errno;
	/* An answer is checked before any of it is read, so the longest must fit. */
	if (is_tcp(query))
		sock_set(query->upstream, SOL_SOCKET, SO_RCVBUF, 2 * UINT16_MAX);
	if (connect(query->upstream, &server->address.any, server->length) < 0 &&
	    errno != EINPROGRESS)
		return -errno;
	if (is_tcp(query))
		return events_add(all->events, query->upstream, STREAM_EVENTS, &query->source);
	if (send(query->upstream, query->request, query->request_length, 0) < 0)
		return -errno;
	return events_add(all->events, query->upstream, EPOLLIN, &query->source);
}

/* Asks the current server, or else the first after it that can be connected to. */
static int ask(struct queries *all, struct query *query)
{
	int r = connect_upstream(all, query);

	while (r < 0 && has_next_server(query)) {
		query->current++;
		r = connect_upstream(all, query);
	}
	return r;
}

static int ask_next(struct queries *all, struct query *query)
{
	query->current++;
	return ask(all, query);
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
static void note_silence(struct queries *all, const struct query *query)
{
	all->silent.count = upstream_index(all, query) + 1;
	all->silent.until_ms = now_ms() + SILENT_FOR_MS;
}

/* A slow server gets its position back, as it may know names that the later ones do not. */
static void note_answer(struct queries *all, const struct query *query)
{
	size_t index = upstream_index(all, query);

	all->silent.count = MIN(all->silent.count, index);
}

/* After these answers, glibc asks its next server. */
static bool is_rejection(const unsigned char *message)
{
	HEADER header;

	memcpy(&header, message, sizeof(header));
	if (header.rcode == NOERROR)
		return !header.ancount && !header.arcount && !header.aa && !header.ra;
	return header.rcode == SERVFAIL || header.rcode == NOTIMP || header.rcode == REFUSED;
}

static void udp_answer(struct queries *all, struct query *query, const void *data, size_t length)
{
	sendto(query->listener->sock, data, length, 0, &query->sender.any, query->sender.length);
	query_end(all, query);
}

/* SERVFAIL sends the client to its next server at once, as the error would on the host. */
static void udp_answer_servfail(struct queries *all, struct query *query, int error)
{
	report_log(LOG_DEBUG, "cannot relay a DNS query: %s", strerror(-error));
	udp_answer(all, query, query->request,
		   query_turn_down(query->request, query->request_length, SERVFAIL));
}

static bool answers(const struct query *query, const unsigned char *message, int length)
{
	return length >= DNS_HEADER_SIZE && memcmp(message, query->request, DNS_ID_SIZE) == 0;
}

static void on_udp_answer(struct queries *all, struct event_source *source)
{
	struct query *query = (struct query *)source;
	unsigned char message[UINT16_MAX];
	int length = or_errno(recv(query->upstream, message, sizeof(message), 0));

	if (length == -EAGAIN)
		return;
	/* Such a datagram is stray or forged, and the real answer may still come. */
	if (length >= 0 && !answers(query, message, length))
		return;
	note_answer(all, query);

	if (has_next_server(query) && (length < 0 || is_rejection(message))) {
		int r = ask_next(all, query);

		if (r < 0)
			udp_answer_servfail(all, query, r);
	} else if (length < 0) {
		udp_answer_servfail(all, query, length);
	} else if (!filter_answer(all->filter, message, length, query->request,
				  query->request_length)) {
		udp_answer_servfail(all, query, -ENOBUFS);
	} else {
		udp_answer(all, query, message, length);
	}
}

static size_t filter_request(const struct queries *all, unsigned char *message, size_t length,
			     int protocol, const struct raw_address *sender)
{
	struct address client = { 0 };

	address_from_sockaddr(&client, &sender->any);
	return filter_query(all->filter, message, length, protocol, &client);
}

static void on_udp_request(struct queries *all, struct event_source *source)
{
	struct dns_listen_socket *listener = (struct dns_listen_socket *)source;
	unsigned char request[QUERY_BYTES_MAX];
	struct raw_address sender = { .length = sizeof(sender.storage) };
	ssize_t length = recvfrom(listener->sock, request, sizeof(request), MSG_TRUNC, &sender.any,
				  &sender.length);

	if (length < DNS_HEADER_SIZE || length > QUERY_BYTES_MAX)
		return;
	/* A response could be one of our own, sent back to us, and would loop for ever. */
	if (message_is_response(request))
		return;

	size_t refusal = filter_request(all, request, length, IPPROTO_UDP, &sender);

	if (refusal > 0) {
		sendto(listener->sock, request, refusal, 0, &sender.any, sender.length);
		return;
	}

	struct query *query = query_new(all, listener, length);

	if (!query)
		return;
	query->source.ready = on_udp_answer;
	query->sender = sender;
	query->request_length = length;
	memcpy(query->request, request, length);

	int r = ask(all, query);

	if (r < 0)
		udp_answer_servfail(all, query, r);
}

static size_t tcp_message_length(const unsigned char *prefix)
{
	return prefix[0] << 8 | prefix[1];
}

/* Returns `length`, 0 at EOF, or -EAGAIN while only a part has come. */
static int peek_whole(int sock, void *data, size_t length)
{
	int peeked = or_errno(recv(sock, data, length, MSG_PEEK));

	return peeked > 0 && (size_t)peeked < length ? -EAGAIN : peeked;
}

/* Returns the size of the server's next message with its prefix, or as peek_whole does. */
static int tcp_check_answer(const struct queries *all, const struct query *query)
{
	unsigned char data[TCP_PREFIX_SIZE + UINT16_MAX];
	int r = peek_whole(query->upstream, data, TCP_PREFIX_SIZE);

	if (r <= 0)
		return r;

	const size_t length = tcp_message_length(data);

	r = peek_whole(query->upstream, data, TCP_PREFIX_SIZE + length);
	if (r > 0 && !filter_answer(all->filter, data + TCP_PREFIX_SIZE, length, NULL, 0))
		return -ENOBUFS;
	return r;
}

/*
 * Copies until one side would block (-EAGAIN) or the stream ends (0). Bytes are removed from the
 * server's socket only once the client's has taken them, so answers need no buffer.
 */
static int tcp_forward_answers(const struct queries *all, struct query *query)
{
	for (;;) {
		char data[4096];

		if (query->answer_left == 0) {
			int size = all->filter->lookups ? tcp_check_answer(all, query) : INT_MAX;

			if (size <= 0)
				return size;
			query->answer_left = size;
		}

		int peeked = or_errno(recv(query->upstream, data,
					   MIN(sizeof(data), query->answer_left), MSG_PEEK));

		if (peeked <= 0)
			return peeked;

		ssize_t sent = send(query->client, data, peeked, MSG_NOSIGNAL);

		if (sent < 0 || recv(query->upstream, data, sent, 0) < 0)
			return -errno;
		query->answer_left -= sent;
	}
}

static void remove_from_request(struct query *query, size_t start, size_t count)
{
	query->request_length -= count;
	memmove(query->request + start, query->request + start + count,
		query->request_length - start);
}

/* A client that has stopped reading within an answer, or has no room, loses its connection. */
static int tcp_refuse(const struct query *query, unsigned char *prefix, size_t length)
{
	const ssize_t size = (ssize_t)(TCP_PREFIX_SIZE + length);

	prefix[0] = length >> 8;
	prefix[1] = length;
	if (query->answer_left > 0 || send(query->client, prefix, size, MSG_NOSIGNAL) != size)
		return -ENOBUFS;
	return 0;
}

/* Passes or refuses each whole message in the request. */
static int tcp_check_request(const struct queries *all, struct query *query)
{
	if (!all->filter->lookups)
		query->checked = query->request_length;
	while (query->checked + TCP_PREFIX_SIZE <= query->request_length) {
		unsigned char *prefix = query->request + query->checked;
		const size_t length = tcp_message_length(prefix), size = TCP_PREFIX_SIZE + length;

		if (length < DNS_HEADER_SIZE || size > QUERY_BYTES_MAX)
			return -EMSGSIZE;
		if (query->checked + size > query->request_length)
			break;

		size_t refusal = filter_request(all, prefix + TCP_PREFIX_SIZE, length, IPPROTO_TCP,
						&query->sender);

		if (refusal == 0) {
			query->checked += size;
			continue;
		}

		int r = tcp_refuse(query, prefix, refusal);

		remove_from_request(query, query->checked, size);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Appends the client's bytes to the request. Returns 0 at EOF, 1 if it is full, or the errno. */
static int tcp_buffer_request(const struct queries *all, struct query *query)
{
	for (;;) {
		int r = tcp_check_request(all, query);

		if (r < 0)
			return r;
		if (query->request_length == QUERY_BYTES_MAX)
			return 1;
		r = or_errno(recv(query->client, query->request + query->request_length,
				  QUERY_BYTES_MAX - query->request_length, 0));
		if (r <= 0)
			return r;
		query->request_length += r;
	}
}

/* Returns 0 once the server has all of the request that may leave. */
static int tcp_send_buffered(struct query *query)
{
	while (query->sent < query->checked) {
		ssize_t length = send(query->upstream, query->request + query->sent,
				      query->checked - query->sent, MSG_NOSIGNAL);

		if (length < 0)
			return -errno;
		query->sent += length;
	}
	return 0;
}

/* Copies until one side would block (-EAGAIN) or the stream ends (0). */
static int tcp_forward_requests(const struct queries *all, struct query *query)
{
	for (;;) {
		int buffered = tcp_buffer_request(all, query);

		if (buffered < 0 && buffered != -EAGAIN)
			return buffered;

		int r = tcp_send_buffered(query);

		if (r < 0)
			return r;
		remove_from_request(query, 0, query->sent);
		query->checked = query->sent = 0;
		if (buffered == 0)
			shutdown(query->upstream, SHUT_WR);
		if (buffered <= 0)
			return buffered;
	}
}

/*
 * Sends the request, and peeks at the answer. Returns 0 once the connection stays with this server,
 * -EAGAIN while that is undecided, and any other error if the next server is to be asked.
 */
static int tcp_try_server(const struct queries *all, struct query *query)
{
	unsigned char start[TCP_PREFIX_SIZE + DNS_HEADER_SIZE];
	int buffered = tcp_buffer_request(all, query);
	bool client_done = buffered != -EAGAIN;

	/* The request is too long to replay or is refused, or the client has left without one. */
	if (buffered > 0 || buffered == -EMSGSIZE || (client_done && query->request_length == 0))
		return 0;

	int r = tcp_send_buffered(query);

	if (r < 0)
		return r;
	if (client_done)
		shutdown(query->upstream, SHUT_WR);

	ssize_t length = recv(query->upstream, start, sizeof(start), MSG_PEEK);

	if (length < 0)
		return -errno;
	if (length == 0)
		return -ECONNRESET;
	if (length < (ssize_t)sizeof(start))
		return -EAGAIN;
	return is_rejection(start + TCP_PREFIX_SIZE) ? -ECONNREFUSED : 0;
}

static void tcp_fail_over(struct queries *all, struct query *query)
{
	if (ask_next(all, query) < 0)
		query_end(all, query);
}

static void on_tcp_ready(struct queries *all, struct event_source *source)
{
	struct query *query = (struct query *)source;
	int r = query->may_fail_over ? tcp_try_server(all, query) : 0;

	if (r == -EAGAIN)
		return;
	if (r < 0) {
		tcp_fail_over(all, query);
		return;
	}
	query->may_fail_over = false;

	int to_client = tcp_forward_answers(all, query);
	int to_server = tcp_forward_requests(all, query);

	/*
	 * A client may shut down its sending side and still await answers. The server's EOF is
	 * final.
	 */
	if (to_client == -EAGAIN && (to_server == -EAGAIN || to_server == 0))
		query->last_active_ms = now_ms();
	else
		query_end(all, query);
}

static void on_tcp_connection(struct queries *all, struct event_source *source)
{
	struct dns_listen_socket *listener = (struct dns_listen_socket *)source;
	struct raw_address sender = { .length = sizeof(sender.storage) };
	cleanup_close int client = tcp_accept(listener->sock, &sender.any, &sender.length);

	if (client < 0)
		return;

	struct query *query = query_new(all, listener, QUERY_BYTES_MAX);

	if (!query)
		return;
	query->source.ready = on_tcp_ready;
	query->sender = sender;
	query->client = take_fd(&client);
	if (ask(all, query) < 0 ||
	    events_add(all->events, query->client, STREAM_EVENTS, &query->source) < 0)
		query_end(all, query);
}

/* Whether the client has sent a request, and the server has not even answered the SYN. */
static bool awaits_handshake(const struct query *query)
{
	return is_tcp(query) && query->may_fail_over && query->request_length > 0 &&
	       query->sent == 0;
}

static void check_timeouts(struct queries *all, struct query *query, int64_t now)
{
	int64_t idle_seconds = (now - query->last_active_ms) / 1000;

	if (idle_seconds >= IDLE_SECONDS)
		query_end(all, query);
	else if (idle_seconds == SLOW_SECONDS && !is_tcp(query))
		note_silence(all, query);
	else if (idle_seconds > SLOW_SECONDS && awaits_handshake(query))
		tcp_fail_over(all, query);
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
	listener->source.ready = listener->type == SOCK_STREAM ? on_tcp_connection : on_udp_request;
	return events_add(all->events, listener->sock, EPOLLIN, &listener->source);
}

void queries_stop_listening(struct queries *all, struct dns_listen_socket *listener)
{
	for (size_t i = 0; i < QUERIES_MAX; i++) {
		struct query *query = all->slots[i];

		if (!query || query->listener != listener)
			continue;
		/* After an orderly close, TIME_WAIT would keep the port in use. */
		if (is_tcp(query))
			tcp_reset_on_close(query->client);
		query_end(all, query);
	}
	events_close_fd(all->events, &listener->sock);
}
