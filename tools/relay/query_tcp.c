/* SPDX-License-Identifier: MIT */
/* A DNS query over TCP: a connection, each message of which passes the filter. */
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/tcp.h"
#include "message.h"
#include "query.h"

#define TCP_PREFIX_SIZE 2 /* RFC 1035, 4.2.2: the length of the message that follows */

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
static int tcp_refuse(const struct query *query, const unsigned char *refusal, size_t size)
{
	if (query->answer_left > 0 ||
	    send(query->client, refusal, size, MSG_NOSIGNAL) != (ssize_t)size)
		return -ENOBUFS;
	return 0;
}

/* Passes or refuses the next message in the request, which is whole. */
static int tcp_check_message(const struct queries *all, struct query *query)
{
	unsigned char *prefix = query->request + query->checked;
	const size_t received = tcp_message_length(prefix);
	size_t length = received;
	const bool may_leave =
		query_filter(all, prefix + TCP_PREFIX_SIZE, &length, IPPROTO_TCP, &query->sender);
	const size_t size = TCP_PREFIX_SIZE + length;

	prefix[0] = length >> 8;
	prefix[1] = length;
	remove_from_request(query, query->checked + size, received - length);
	if (may_leave) {
		query->checked += size;
		return 0;
	}

	int r = tcp_refuse(query, prefix, size);

	remove_from_request(query, query->checked, size);
	return r;
}

static int tcp_check_request(const struct queries *all, struct query *query)
{
	if (!all->filter->lookups)
		query->checked = query->request_length;
	while (query->checked + TCP_PREFIX_SIZE <= query->request_length) {
		const size_t length = tcp_message_length(query->request + query->checked);
		const size_t size = TCP_PREFIX_SIZE + length;

		if (length < DNS_HEADER_SIZE || size > QUERY_BYTES_MAX)
			return -EMSGSIZE;
		if (query->checked + size > query->request_length)
			break;

		int r = tcp_check_message(all, query);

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
	return answer_is_rejection(start + TCP_PREFIX_SIZE) ? -ECONNREFUSED : 0;
}

void query_tcp_fail_over(struct queries *all, struct query *query)
{
	if (query_ask_next(all, query) < 0)
		query_end(all, query);
}

static void on_tcp_ready(struct queries *all, struct event_source *source)
{
	struct query *query = (struct query *)source;
	int r = query->may_fail_over ? tcp_try_server(all, query) : 0;

	if (r == -EAGAIN)
		return;
	if (r < 0) {
		query_tcp_fail_over(all, query);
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

void query_tcp_begin(struct queries *all, struct event_source *source)
{
	struct dns_listen_socket *listener = (struct dns_listen_socket *)source;
	struct raw_address sender = { .length = sizeof(sender.storage) };
	cleanup_close int client = tcp_accept(listener->sock, &sender.any, &sender.length);

	if (client < 0)
		return;

	struct query *query = query_new(all, listener, &sender, on_tcp_ready, QUERY_BYTES_MAX);

	if (!query)
		return;
	query->client = take_fd(&client);
	if (query_ask(all, query) < 0 ||
	    events_add(all->events, query->client, STREAM_EVENTS, &query->source) < 0)
		query_end(all, query);
}
