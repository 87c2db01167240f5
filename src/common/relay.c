/* SPDX-License-Identifier: MIT */
/*
 * An exchange is one UDP query or one TCP connection, with a host socket of its
 * own: each query leaves from a fresh random port, as a resolver library's
 * would. When all places are taken, the exchange that has been idle longest
 * makes room.
 */
#include "relay.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "cleanup.h"
#include "clock.h"
#include "ip.h"
#include "log.h"
#include "tcp.h"

#define EXCHANGES_MAX 256
#define IDLE_SECONDS 10
#define PATIENCE_SECONDS 1
#define QUERY_MAX 4096
#define EVENTS_PER_DISPATCH 32
#define DNS_HEADER_SIZE 12

/* What an epoll event points to: the first member of whatever owns the descriptor. */
struct source {
	void (*ready)(struct relay *relay, struct source *source);
};

struct listener {
	struct source source;
	int sock; /* -1 once it has yielded */
	int type;
	struct b4ns_endpoint local;
	struct resolvers upstreams;
	size_t current; /* of the upstreams: the one to ask */
};

struct exchange {
	struct source source;
	size_t place;
	int64_t last_active;
	int upstream;
	struct listener *listener;
	size_t asked; /* of the listener's upstreams */
	int client;   /* TCP only; the rest is UDP only */
	struct sockaddr_storage sender;
	socklen_t sender_length;
	size_t query_length;
	unsigned char query[];
};

struct relay {
	struct source source; /* the timer's */
	int timer;
	bool ticking;
	int epoll;
	struct listener listeners[RELAY_SOCKETS_MAX];
	size_t listener_count;
	struct exchange *exchanges[EXCHANGES_MAX];
};

static int watch(struct relay *relay, int fd, uint32_t events, struct source *source)
{
	struct epoll_event event = { events, { .ptr = source } };

	return or_errno(epoll_ctl(relay->epoll, EPOLL_CTL_ADD, fd, &event));
}

/* Closing alone would leave the registration while a fresh helper process has a copy. */
static void unwatch_and_close(struct relay *relay, int fd)
{
	if (fd >= 0) {
		epoll_ctl(relay->epoll, EPOLL_CTL_DEL, fd, NULL);
		close(fd);
	}
}

/* The timer runs only while there are exchanges, so an idle worker never wakes. */
static void set_ticking(struct relay *relay, bool ticking)
{
	const struct itimerspec period = { { .tv_sec = ticking }, { .tv_sec = ticking } };

	if (relay->ticking != ticking)
		timerfd_settime(relay->timer, 0, &period, NULL);
	relay->ticking = ticking;
}

static void exchange_end(struct relay *relay, struct exchange *exchange)
{
	relay->exchanges[exchange->place] = NULL;
	unwatch_and_close(relay, exchange->upstream);
	unwatch_and_close(relay, exchange->client);
	free(exchange);
}

static size_t make_room(struct relay *relay)
{
	size_t idlest = 0;

	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		if (!relay->exchanges[i])
			return i;
		if (relay->exchanges[i]->last_active < relay->exchanges[idlest]->last_active)
			idlest = i;
	}
	exchange_end(relay, relay->exchanges[idlest]);
	return idlest;
}

static struct exchange *exchange_new(struct relay *relay, struct listener *listener,
				     size_t query_length)
{
	struct exchange *exchange = malloc(sizeof(*exchange) + query_length);

	if (!exchange)
		return NULL;
	*exchange = (struct exchange){ .place = make_room(relay),
				       .last_active = now_ms(),
				       .upstream = -1,
				       .client = -1,
				       .listener = listener,
				       .asked = listener->current,
				       .query_length = query_length };
	relay->exchanges[exchange->place] = exchange;
	set_ticking(relay, true);
	return exchange;
}

static int dial(struct relay *relay, struct exchange *exchange, int type, uint32_t events)
{
	const struct resolver *resolver = &exchange->listener->upstreams.list[exchange->asked];

	exchange->upstream =
		socket(resolver->address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (exchange->upstream < 0 ||
	    (connect(exchange->upstream, &resolver->address.any, resolver->length) < 0 &&
	     errno != EINPROGRESS))
		return -errno;
	return watch(relay, exchange->upstream, events, &exchange->source);
}

/* A client that knows one address cannot try the host's next resolver, so its next query does. */
static void pass_over(const struct exchange *exchange)
{
	exchange->listener->current = (exchange->asked + 1) % exchange->listener->upstreams.count;
}

static void answer(struct relay *relay, struct exchange *exchange, const void *data, size_t length)
{
	sendto(exchange->listener->sock, data, length, 0, (struct sockaddr *)&exchange->sender,
	       exchange->sender_length);
	exchange_end(relay, exchange);
}

/* On the host, the client would see the error at once and try its next resolver. So it does here.
 */
static void answer_failure(struct relay *relay, struct exchange *exchange, int code)
{
	log_debug("cannot relay a DNS query: %s", strerror(-code));
	pass_over(exchange);
	exchange->query[2] |= 0x80; /* a response */
	exchange->query[3] = 0x82;  /* recursion available, SERVFAIL */
	answer(relay, exchange, exchange->query, exchange->query_length);
}

static void on_answer(struct relay *relay, struct source *source)
{
	struct exchange *exchange = (struct exchange *)source;
	unsigned char data[UINT16_MAX];
	int length = or_errno(recv(exchange->upstream, data, sizeof(data), 0));

	/* A datagram with another id is stray or forged, and the real answer may still come. */
	if (length >= DNS_HEADER_SIZE && !memcmp(data, exchange->query, 2))
		answer(relay, exchange, data, length);
	else if (length < 0 && length != -EAGAIN)
		answer_failure(relay, exchange, length);
}

static void on_query(struct relay *relay, struct source *source)
{
	struct listener *listener = (struct listener *)source;
	unsigned char query[QUERY_MAX];
	struct sockaddr_storage sender;
	socklen_t sender_length = sizeof(sender);
	ssize_t length = recvfrom(listener->sock, query, sizeof(query), MSG_TRUNC,
				  (struct sockaddr *)&sender, &sender_length);

	/* A response could be one of our own, sent back to us, and would go round for ever. */
	if (length < DNS_HEADER_SIZE || length > QUERY_MAX || (query[2] & 0x80))
		return;

	struct exchange *exchange = exchange_new(relay, listener, length);

	if (!exchange)
		return;
	exchange->source.ready = on_answer;
	exchange->sender = sender;
	exchange->sender_length = sender_length;
	memcpy(exchange->query, query, length);

	int r = dial(relay, exchange, SOCK_DGRAM, EPOLLIN);

	if (r == 0)
		r = or_errno(send(exchange->upstream, query, length, 0));
	if (r < 0)
		answer_failure(relay, exchange, r);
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

static void on_stream(struct relay *relay, struct source *source)
{
	struct exchange *exchange = (struct exchange *)source;
	int in = pump(exchange->upstream, exchange->client);
	int out = pump(exchange->client, exchange->upstream);

	/* A client may end its half and still await answers, but not so the resolver. */
	if (in == -EAGAIN && (out == -EAGAIN || out == 0))
		exchange->last_active = now_ms();
	else
		exchange_end(relay, exchange);
}

static void on_connection(struct relay *relay, struct source *source)
{
	const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLET;
	struct listener *listener = (struct listener *)source;
	cleanup_close int client = tcp_accept(listener->sock, NULL, NULL);
	struct exchange *exchange = client < 0 ? NULL : exchange_new(relay, listener, 0);

	if (!exchange)
		return;
	exchange->source.ready = on_stream;
	exchange->client = take_fd(&client);
	if (dial(relay, exchange, SOCK_STREAM, events) < 0 ||
	    watch(relay, exchange->client, events, &exchange->source) < 0)
		exchange_end(relay, exchange);
}

static void on_tick(struct relay *relay, struct source *source)
{
	int64_t now = now_ms();
	bool any_left = false;
	uint64_t ticks;

	(void)source;
	(void)!read(relay->timer, &ticks, sizeof(ticks));
	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		struct exchange *exchange = relay->exchanges[i];
		int64_t seconds = exchange ? (now - exchange->last_active) / 1000 : 0;

		if (seconds >= IDLE_SECONDS)
			exchange_end(relay, exchange);
		else if (seconds == PATIENCE_SECONDS && exchange->client < 0)
			pass_over(exchange);
		any_left |= relay->exchanges[i] != NULL;
	}
	set_ticking(relay, any_left);
}

int relay_new(struct relay **result)
{
	struct relay *relay = calloc(1, sizeof(*relay));

	if (!relay)
		return -ENOMEM;
	relay->source.ready = on_tick;
	relay->epoll = epoll_create1(EPOLL_CLOEXEC);
	relay->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

	int r = relay->epoll < 0 || relay->timer < 0
			? -errno
			: watch(relay, relay->timer, EPOLLIN, &relay->source);

	if (r < 0)
		relay_free(relay);
	else
		*result = relay;
	return r;
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	for (size_t i = 0; i < EXCHANGES_MAX; i++)
		if (relay->exchanges[i])
			exchange_end(relay, relay->exchanges[i]);
	for (size_t i = 0; i < relay->listener_count; i++)
		close_fd(&relay->listeners[i].sock);
	close_fd(&relay->timer);
	close_fd(&relay->epoll);
	free(relay);
}

int relay_serve(struct relay *relay, int sock, const struct resolvers *hosts)
{
	if (relay->listener_count == ARRAY_SIZE(relay->listeners)) {
		close(sock);
		return -ENOSPC;
	}

	struct listener *listener = &relay->listeners[relay->listener_count++];
	struct resolver *own = listener->upstreams.list;

	listener->sock = sock;
	listener->upstreams.count = 1;
	own->length = sizeof(own->address);
	if (getsockopt(sock, SOL_SOCKET, SO_TYPE, &listener->type, &(socklen_t){ sizeof(int) }) <
		    0 ||
	    getsockname(sock, &own->address.any, &own->length) < 0)
		return -errno;
	listener->local = own->address.any.sa_family == AF_INET
				  ? endpoint_make(AF_INET, &own->address.in.sin_addr, DNS_PORT)
				  : endpoint_make(AF_INET6, &own->address.in6.sin6_addr, DNS_PORT);

	bool is_hosts = !hosts;

	for (size_t i = 0; hosts && i < hosts->count; i++)
		is_hosts |= !memcmp(&hosts->list[i].address, &own->address, own->length);
	if (!is_hosts)
		listener->upstreams = *hosts;
	listener->source.ready = listener->type == SOCK_STREAM ? on_connection : on_query;
	return watch(relay, sock, EPOLLIN, &listener->source);
}

static bool is_in_the_way(const struct listener *listener, const struct b4ns_endpoint *local,
			  int type)
{
	if (listener->sock < 0 || listener->type != type || listener->local.port != local->port)
		return false;
	/* The IPv6 wildcard may be meant for both families. */
	if (endpoint_wildcard(local))
		return !endpoint_v4(local) || endpoint_v4(&listener->local);
	return endpoint_same_ip(local, &listener->local);
}

static void close_listener(struct relay *relay, struct listener *listener)
{
	for (size_t i = 0; i < EXCHANGES_MAX; i++) {
		struct exchange *exchange = relay->exchanges[i];

		if (!exchange || exchange->listener != listener)
			continue;
		/* A connection that is closed in order keeps the port for a while. */
		tcp_reset_on_close(exchange->client);
		exchange_end(relay, exchange);
	}
	unwatch_and_close(relay, take_fd(&listener->sock));
}

bool relay_yield(struct relay *relay, const struct b4ns_endpoint *local, int type, bool release)
{
	bool any = false;

	for (size_t i = 0; i < relay->listener_count; i++) {
		if (!is_in_the_way(&relay->listeners[i], local, type))
			continue;
		any = true;
		if (release)
			close_listener(relay, &relay->listeners[i]);
	}
	return any;
}

int relay_fd(const struct relay *relay)
{
	return relay->epoll;
}

/* One event at a time, because handling one can free the source of the next. */
void relay_dispatch(struct relay *relay)
{
	struct epoll_event event;

	for (int i = 0; i < EVENTS_PER_DISPATCH && epoll_wait(relay->epoll, &event, 1, 0) > 0;
	     i++) {
		struct source *source = event.data.ptr;

		source->ready(relay, source);
	}
}
