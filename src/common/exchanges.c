/* SPDX-License-Identifier: MIT */
#include "exchanges.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "cleanup.h"
#include "clock.h"
#include "log.h"
#include "tcp.h"

#define IDLE_SECONDS 10
#define PATIENCE_SECONDS 1
#define QUERY_MAX 4096
#define EVENTS_PER_DISPATCH 32
#define DNS_HEADER_SIZE 12

struct exchange {
	struct source source;
	size_t place;
	int64_t last_active;
	int upstream;
	struct inlet *inlet;
	size_t asked; /* of the inlet's upstreams */
	int client;   /* TCP only; the rest is UDP only */
	struct sockaddr_storage sender;
	socklen_t sender_length;
	size_t query_length;
	unsigned char query[];
};

static int watch(struct exchanges *all, int fd, uint32_t events, struct source *source)
{
	struct epoll_event event = { events, { .ptr = source } };

	return or_errno(epoll_ctl(all->epoll, EPOLL_CTL_ADD, fd, &event));
}

/* Closing alone would leave the registration while a fresh helper process has a copy. */
static void unwatch_and_close(struct exchanges *all, int fd)
{
	if (fd >= 0) {
		epoll_ctl(all->epoll, EPOLL_CTL_DEL, fd, NULL);
		close(fd);
	}
}

/* The timer runs only while there are exchanges, so an idle worker never wakes. */
static void set_ticking(struct exchanges *all, bool ticking)
{
	const struct itimerspec period = { { .tv_sec = ticking }, { .tv_sec = ticking } };

	if (all->ticking != ticking)
		timerfd_settime(all->timer, 0, &period, NULL);
	all->ticking = ticking;
}

static void exchange_end(struct exchanges *all, struct exchange *exchange)
{
	all->places[exchange->place] = NULL;
	unwatch_and_close(all, exchange->upstream);
	unwatch_and_close(all, exchange->client);
	free(exchange);
}

static size_t make_room(struct exchanges *all)
{
	size_t idlest = 0;

	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		if (!all->places[i])
			return i;
		if (all->places[i]->last_active < all->places[idlest]->last_active)
			idlest = i;
	}
	exchange_end(all, all->places[idlest]);
	return idlest;
}

static struct exchange *exchange_new(struct exchanges *all, struct inlet *inlet,
				     size_t query_length)
{
	struct exchange *exchange = malloc(sizeof(*exchange) + query_length);

	if (!exchange)
		return NULL;
	*exchange = (struct exchange){ .place = make_room(all),
				       .last_active = now_ms(),
				       .upstream = -1,
				       .client = -1,
				       .inlet = inlet,
				       .asked = inlet->current,
				       .query_length = query_length };
	all->places[exchange->place] = exchange;
	set_ticking(all, true);
	return exchange;
}

static int dial(struct exchanges *all, struct exchange *exchange, int type, uint32_t events)
{
	const struct resolver *resolver = &exchange->inlet->upstreams.list[exchange->asked];

	exchange->upstream =
		socket(resolver->address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (exchange->upstream < 0 ||
	    (connect(exchange->upstream, &resolver->address.any, resolver->length) < 0 &&
	     errno != EINPROGRESS))
		return -errno;
	return watch(all, exchange->upstream, events, &exchange->source);
}

/* A client that knows one address cannot try the host's next resolver, so its next query does. */
static void pass_over(const struct exchange *exchange)
{
	exchange->inlet->current = (exchange->asked + 1) % exchange->inlet->upstreams.count;
}

static void answer(struct exchanges *all, struct exchange *exchange, const void *data,
		   size_t length)
{
	sendto(exchange->inlet->sock, data, length, 0, (struct sockaddr *)&exchange->sender,
	       exchange->sender_length);
	exchange_end(all, exchange);
}

/* As on the host, the client sees the error at once, and tries its next resolver. */
static void answer_failure(struct exchanges *all, struct exchange *exchange, int code)
{
	log_debug("cannot relay a DNS query: %s", strerror(-code));
	pass_over(exchange);
	exchange->query[2] |= 0x80; /* a response */
	exchange->query[3] = 0x82;  /* recursion available, SERVFAIL */
	answer(all, exchange, exchange->query, exchange->query_length);
}

static void on_answer(struct exchanges *all, struct source *source)
{
	struct exchange *exchange = (struct exchange *)source;
	unsigned char data[UINT16_MAX];
	int length = or_errno(recv(exchange->upstream, data, sizeof(data), 0));

	/* A datagram with another id is stray or forged, and the real answer may still come. */
	if (length >= DNS_HEADER_SIZE && !memcmp(data, exchange->query, 2))
		answer(all, exchange, data, length);
	else if (length < 0 && length != -EAGAIN)
		answer_failure(all, exchange, length);
}

static void on_query(struct exchanges *all, struct source *source)
{
	struct inlet *inlet = (struct inlet *)source;
	unsigned char query[QUERY_MAX];
	struct sockaddr_storage sender;
	socklen_t sender_length = sizeof(sender);
	ssize_t length = recvfrom(inlet->sock, query, sizeof(query), MSG_TRUNC,
				  (struct sockaddr *)&sender, &sender_length);

	/* A response could be one of our own, sent back to us, and would go round for ever. */
	if (length < DNS_HEADER_SIZE || length > QUERY_MAX || (query[2] & 0x80))
		return;

	struct exchange *exchange = exchange_new(all, inlet, length);

	if (!exchange)
		return;
	exchange->source.ready = on_answer;
	exchange->sender = sender;
	exchange->sender_length = sender_length;
	memcpy(exchange->query, query, length);

	int r = dial(all, exchange, SOCK_DGRAM, EPOLLIN);

	if (r == 0)
		r = or_errno(send(exchange->upstream, query, length, 0));
	if (r < 0)
		answer_failure(all, exchange, r);
}

/*
 * Moves bytes until one side would block (-EAGAIN) or the stream ends (0). They
 * leave `from` only once `to` has taken them, so the relay needs no buffers.
 */
static int pump(int from, int to)
{
	for (;;) {
		char data[4096];
		ssize_t length = recv(from, data, sizeof(data), MSG_PEEK);

		if (length == 0) {
			shutdown(to, SHUT_WR);
			return 0;
		}
		if (length < 0 || (length = send(to, data, length, MSG_NOSIGNAL)) < 0 ||
		    recv(from, data, length, 0) < 0)
			return -errno;
	}
}

static void on_stream(struct exchanges *all, struct source *source)
{
	struct exchange *exchange = (struct exchange *)source;
	int in = pump(exchange->upstream, exchange->client);
	int out = pump(exchange->client, exchange->upstream);

	/* A client may end its half and still await answers, but not so the resolver. */
	if (in == -EAGAIN && (out == -EAGAIN || out == 0))
		exchange->last_active = now_ms();
	else
		exchange_end(all, exchange);
}

static void on_connection(struct exchanges *all, struct source *source)
{
	const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLET;
	struct inlet *inlet = (struct inlet *)source;
	cleanup_close int client = tcp_accept(inlet->sock, NULL, NULL);
	struct exchange *exchange = client < 0 ? NULL : exchange_new(all, inlet, 0);

	if (!exchange)
		return;
	exchange->source.ready = on_stream;
	exchange->client = take_fd(&client);
	if (dial(all, exchange, SOCK_STREAM, events) < 0 ||
	    watch(all, exchange->client, events, &exchange->source) < 0)
		exchange_end(all, exchange);
}

static void on_tick(struct exchanges *all, struct source *source)
{
	int64_t now = now_ms();
	bool any_left = false;
	uint64_t ticks;

	(void)source;
	(void)!read(all->timer, &ticks, sizeof(ticks));
	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		struct exchange *exchange = all->places[i];
		int64_t seconds = exchange ? (now - exchange->last_active) / 1000 : 0;

		if (seconds >= IDLE_SECONDS)
			exchange_end(all, exchange);
		else if (seconds == PATIENCE_SECONDS && exchange->client < 0)
			pass_over(exchange);
		any_left |= all->places[i] != NULL;
	}
	set_ticking(all, any_left);
}

int exchanges_init(struct exchanges *all)
{
	all->source.ready = on_tick;
	all->epoll = epoll_create1(EPOLL_CLOEXEC);
	all->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	return all->epoll < 0 || all->timer < 0 ? -errno
						: watch(all, all->timer, EPOLLIN, &all->source);
}

void exchanges_release(struct exchanges *all)
{
	for (size_t i = 0; i < EXCHANGES_MAX; i++)
		if (all->places[i])
			exchange_end(all, all->places[i]);
	close_fd(&all->timer);
	close_fd(&all->epoll);
}

/* One event at a time, because handling one can free the source of the next. */
void exchanges_dispatch(struct exchanges *all)
{
	struct epoll_event event;

	for (int i = 0; i < EVENTS_PER_DISPATCH && epoll_wait(all->epoll, &event, 1, 0) > 0; i++) {
		struct source *source = event.data.ptr;

		source->ready(all, source);
	}
}

int exchanges_open_inlet(struct exchanges *all, struct inlet *inlet)
{
	inlet->source.ready = inlet->type == SOCK_STREAM ? on_connection : on_query;
	return watch(all, inlet->sock, EPOLLIN, &inlet->source);
}

void exchanges_close_inlet(struct exchanges *all, struct inlet *inlet)
{
	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		struct exchange *exchange = all->places[i];

		if (!exchange || exchange->inlet != inlet)
			continue;
		/* A connection that is closed in order keeps the port for a while. */
		tcp_reset_on_close(exchange->client);
		exchange_end(all, exchange);
	}
	unwatch_and_close(all, take_fd(&inlet->sock));
}
