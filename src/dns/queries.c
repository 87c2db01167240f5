/* SPDX-License-Identifier: MIT */
#include "queries.h"

#include <arpa/nameser.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/tcp.h"
#include "cli/log.h"

#define IDLE_SECONDS 10
#define PATIENCE_SECONDS 1
#define SILENT_FOR_MS 30000
#define QUERY_MAX 4096
#define EVENTS_PER_DISPATCH 32
#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)
#define DNS_HEADER_SIZE 12
#define TCP_PREFIX_SIZE 2 /* the length of the message that follows */

struct exchange {
	struct source source;
	size_t place;
	int64_t last_active;
	int upstream;
	struct inlet *inlet;
	struct resolver servers[RESOLVERS_MAX]; /* in the order in which to ask them */
	size_t server_count, asked;
	struct sockaddr_storage sender; /* UDP only */
	socklen_t sender_length;
	int client;    /* TCP only, as are the next two */
	bool on_trial; /* the next server may yet be needed, so query keeps the client's bytes */
	size_t sent;   /* of those, to this server */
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

static void choose_servers(const struct exchanges *all, struct exchange *exchange)
{
	const struct resolvers *hosts = &all->hosts;
	size_t *count = &exchange->server_count;
	size_t first = now_ms() < all->silent.until ? all->silent.count : 0;

	/* One link-local address may be listed on several interfaces. */
	for (size_t i = 0; all->clients_know_hosts && i < hosts->count; i++)
		if (!strcmp(hosts->list[i].name, exchange->inlet->name) && *count < RESOLVERS_MAX)
			exchange->servers[(*count)++] = hosts->list[i];
	if (*count)
		return;
	for (; *count < hosts->glibc_count; ++*count)
		exchange->servers[*count] = hosts->list[(first + *count) % hosts->glibc_count];
}

static struct exchange *exchange_new(struct exchanges *all, struct inlet *inlet, size_t room)
{
	struct exchange *exchange = malloc(sizeof(*exchange) + room);

	if (!exchange)
		return NULL;
	*exchange = (struct exchange){ .place = make_room(all),
				       .last_active = now_ms(),
				       .upstream = -1,
				       .client = -1,
				       .inlet = inlet };
	choose_servers(all, exchange);
	all->places[exchange->place] = exchange;
	set_ticking(all, true);
	return exchange;
}

static bool has_next(const struct exchange *exchange)
{
	return exchange->asked + 1 < exchange->server_count;
}

static int dial(struct exchanges *all, struct exchange *exchange)
{
	const struct resolver *server = &exchange->servers[exchange->asked];
	int type = exchange->inlet->type;

	unwatch_and_close(all, exchange->upstream);
	exchange->last_active = now_ms();
	exchange->on_trial = has_next(exchange);
	exchange->sent = 0;
	exchange->upstream =
		socket(server->address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (exchange->upstream < 0 ||
	    (connect(exchange->upstream, &server->address.any, server->length) < 0 &&
	     errno != EINPROGRESS))
		return -errno;
	if (type == SOCK_STREAM)
		return watch(all, exchange->upstream, STREAM_EVENTS, &exchange->source);
	if (send(exchange->upstream, exchange->query, exchange->query_length, 0) < 0)
		return -errno;
	return watch(all, exchange->upstream, EPOLLIN, &exchange->source);
}

/* Asks the server whose turn it is, or else the first after it that can be dialled. */
static int ask(struct exchanges *all, struct exchange *exchange)
{
	int r = dial(all, exchange);

	while (r < 0 && has_next(exchange)) {
		exchange->asked++;
		r = dial(all, exchange);
	}
	return r;
}

static int ask_next(struct exchanges *all, struct exchange *exchange)
{
	exchange->asked++;
	return ask(all, exchange);
}

/* The place of the server that is being asked among glibc's, or their count if it has none. */
static size_t rank(const struct exchanges *all, const struct exchange *exchange)
{
	const struct resolver *server = &exchange->servers[exchange->asked];
	size_t i = 0;

	while (i < all->hosts.glibc_count &&
	       memcmp(&all->hosts.list[i].address, &server->address, server->length) != 0)
		i++;
	return i;
}

/* How long to wait is the client's choice, so it is its next try that goes to the next server. */
static void note_silence(struct exchanges *all, const struct exchange *exchange)
{
	all->silent.count = rank(all, exchange) + 1;
	all->silent.until = now_ms() + SILENT_FOR_MS;
}

/* It was only slow, and may know names that the later servers do not. */
static void note_answer(struct exchanges *all, const struct exchange *exchange)
{
	all->silent.count = MIN(all->silent.count, rank(all, exchange));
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
	if (length == -EAGAIN ||
	    (length >= 0 && (length < DNS_HEADER_SIZE || memcmp(data, exchange->query, 2) != 0)))
		return;
	note_answer(all, exchange);
	if (length >= 0 && !(has_next(exchange) && is_rejection(data))) {
		answer(all, exchange, data, length);
		return;
	}

	int r = has_next(exchange) ? ask_next(all, exchange) : length;

	if (r < 0)
		answer_failure(all, exchange, r);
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
	exchange->query_length = length;
	memcpy(exchange->query, query, length);

	int r = ask(all, exchange);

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

/* Returns 0 once the server has all that was kept of the client's bytes. */
static int send_kept(struct exchange *exchange)
{
	while (exchange->sent < exchange->query_length) {
		ssize_t length = send(exchange->upstream, exchange->query + exchange->sent,
				      exchange->query_length - exchange->sent, MSG_NOSIGNAL);

		if (length < 0)
			return -errno;
		exchange->sent += length;
	}
	return 0;
}

/*
 * Passes the client's bytes on and keeps them. Returns 0 when the stream is this server's
 * for good, -EAGAIN while that is open, and any other error if the next is to be asked.
 */
static int try_server(struct exchange *exchange)
{
	unsigned char start[TCP_PREFIX_SIZE + DNS_HEADER_SIZE];
	int taken = 1;

	while (taken > 0 && exchange->query_length < QUERY_MAX) {
		taken = or_errno(recv(exchange->client, exchange->query + exchange->query_length,
				      QUERY_MAX - exchange->query_length, 0));
		exchange->query_length += MAX(taken, 0);
	}
	/* There is too much to keep, or the client has gone without a question. */
	if (taken > 0 || (taken != -EAGAIN && !exchange->query_length))
		return 0;

	int r = send_kept(exchange);

	if (r < 0)
		return r;
	if (taken != -EAGAIN)
		shutdown(exchange->upstream, SHUT_WR);
	r = or_errno(recv(exchange->upstream, start, sizeof(start), MSG_PEEK));
	if (r <= 0)
		return r ?: -ECONNRESET;
	if (r < (int)sizeof(start))
		return -EAGAIN;
	return is_rejection(start + TCP_PREFIX_SIZE) ? -ECONNREFUSED : 0;
}

static void pass_stream_on(struct exchanges *all, struct exchange *exchange)
{
	if (ask_next(all, exchange) < 0)
		exchange_end(all, exchange);
}

static void on_stream(struct exchanges *all, struct source *source)
{
	struct exchange *exchange = (struct exchange *)source;
	int r = exchange->on_trial ? try_server(exchange) : 0;

	if (r < 0) {
		if (r != -EAGAIN)
			pass_stream_on(all, exchange);
		return;
	}
	exchange->on_trial = false;

	int in = pump(exchange->upstream, exchange->client);
	int out = send_kept(exchange) ?: pump(exchange->client, exchange->upstream);

	/* A client may end its half and still await answers, but not so the resolver. */
	if (in == -EAGAIN && (out == -EAGAIN || out == 0))
		exchange->last_active = now_ms();
	else
		exchange_end(all, exchange);
}

static void on_connection(struct exchanges *all, struct source *source)
{
	struct inlet *inlet = (struct inlet *)source;
	cleanup_close int client = tcp_accept(inlet->sock, NULL, NULL);
	struct exchange *exchange = client < 0 ? NULL : exchange_new(all, inlet, QUERY_MAX);

	if (!exchange)
		return;
	exchange->source.ready = on_stream;
	exchange->client = take_fd(&client);
	if (ask(all, exchange) < 0 ||
	    watch(all, exchange->client, STREAM_EVENTS, &exchange->source) < 0)
		exchange_end(all, exchange);
}

/* Whether the client has asked, and the server has not even answered the SYN. */
static bool awaits_handshake(const struct exchange *exchange)
{
	return exchange->client >= 0 && exchange->on_trial && exchange->query_length &&
	       !exchange->sent;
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
			note_silence(all, exchange);
		else if (seconds > PATIENCE_SECONDS && awaits_handshake(exchange))
			pass_stream_on(all, exchange);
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
