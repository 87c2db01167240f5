/* SPDX-License-Identifier: MIT */
/*
 * The program that runs under each contender. It warms up, runs one load against bench-server for
 * a given time, and prints one number: Gbit/s for a stream, microseconds a step, or a count each
 * second. The loads in this file stay one process, which is all that the yardsticks serve.
 */
#include "load.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

#define WARM_UP_SHARE 0.25
#define PACED_BITS_PER_SECOND 1e9
#define SHORTCUT_TIMEOUT_SECONDS 3

union address greeter;

static const char *server;
static int echo_fd;
static char chunk[CHUNK_SIZE];
static uint64_t own_network; /* set once every connection has to take a shortcut */

int new_socket(void)
{
	return must(socket(greeter.any.sa_family, SOCK_STREAM, 0));
}

static uint64_t network_of(int fd)
{
	uint64_t cookie;

	must(getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof(cookie) }));
	return cookie;
}

void connect_to(int fd, const union address *to)
{
	must(connect(fd, &to->any, size_of(to)));
	if (own_network && network_of(fd) == own_network)
		errx(1, "a connection took no shortcut");
}

static int open_connection(enum service service)
{
	union address to = address_of(server, FIRST_PORT + (int)service);
	int fd = new_socket();

	connect_to(fd, &to);
	return fd;
}

static void receive(int fd, void *buffer, ssize_t size)
{
	if (must(recv(fd, buffer, size, MSG_WAITALL)) != size)
		errx(1, "the server closed the connection without an answer");
}

void receive_byte(int fd)
{
	char byte;

	receive(fd, &byte, 1);
}

static void open_echo(void)
{
	echo_fd = open_connection(SERVICE_ECHO);
	if (greeter.any.sa_family != AF_UNIX)
		must(setsockopt(echo_fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
}

/* Until the worker knows the server, a SYN may go unanswered, so wait only a millisecond. */
static bool reaches_by_shortcut(enum service service)
{
	union address to = address_of(server, FIRST_PORT + (int)service);
	cleanup_close int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	struct pollfd state = { .fd = fd, .events = POLLOUT };

	own_network = network_of(fd);
	if (connect(fd, &to.any, size_of(&to)) < 0 && errno != EINPROGRESS)
		return false;
	if (network_of(fd) == own_network)
		return false;
	must(poll(&state, 1, 1));
	return state.revents == POLLOUT;
}

static void await_shortcut(enum service service)
{
	double start = now();

	while (!reaches_by_shortcut(service)) {
		if (now() - start > SHORTCUT_TIMEOUT_SECONDS)
			errx(1, "no shortcut within %d s", SHORTCUT_TIMEOUT_SECONDS);
		usleep(1000);
	}
}

static void await_greeter(void)
{
	puts("connecting");
	fflush(stdout);
	await_shortcut(SERVICE_GREET);
}

/* The server binds this port last. Once the worker knows it, its tables stop changing. */
static void await_sink(void)
{
	await_shortcut(SERVICE_SINK);
}

static void step_round_trip(void)
{
	char byte = '?';

	must(send(echo_fd, &byte, 1, 0));
	receive(echo_fd, &byte, 1);
}

static void step_file(void)
{
	cleanup_close int fd = must(open("/dev/null", O_RDONLY));

	must(fcntl(fd, F_SETFD, FD_CLOEXEC));
}

void fetch_greeting(const union address *from)
{
	cleanup_close int fd = new_socket();

	connect_to(fd, from);
	receive_byte(fd);
}

void step_connect(void)
{
	fetch_greeting(&greeter);
}

double time_steps(const struct load *load, double seconds)
{
	/* Reading the clock once a batch keeps its cost out of the shortest step. */
	const int batch = 8;
	double start = now(), elapsed;
	long steps = 0;

	do {
		for (int i = 0; i < batch; i++, steps++)
			load->step();
		elapsed = now() - start;
	} while (elapsed < seconds);
	return elapsed * 1e6 / (double)steps;
}

static double steps_a_second(const struct load *load, double seconds)
{
	return 1e6 / time_steps(load, seconds);
}

/* Returns once the server has counted every byte, so that no buffer on the way adds speed. */
static void end_stream(int fd, uint64_t sent)
{
	uint64_t received;

	must(shutdown(fd, SHUT_WR));
	receive(fd, &received, sizeof(received));
	if (received != sent)
		errx(1, "sent %ju bytes, but %ju arrived", (uintmax_t)sent, (uintmax_t)received);
	close(fd);
}

static double gigabits_since(double start, uint64_t bytes)
{
	return (double)bytes * 8 / 1e9 / (now() - start);
}

/* The streams take turns, a chunk each. */
static double time_streams(const struct load *load, double seconds)
{
	uint64_t sent[MOST_STREAMS] = { 0 }, total = 0;
	const int count = load->streams;
	int fds[MOST_STREAMS];
	double start;

	for (int i = 0; i < count; i++)
		fds[i] = open_connection(SERVICE_SINK);
	start = now();
	do
		for (int i = 0; i < count; i++)
			sent[i] += must(send(fds[i], chunk, sizeof(chunk), 0));
	while (now() - start < seconds);
	for (int i = 0; i < count; i++) {
		end_stream(fds[i], sent[i]);
		total += sent[i];
	}
	return gigabits_since(start, total);
}

/* Stops early when standard input ends, so that whoever watches the CPU says for how long. */
static double pace_stream(const struct load *load, double seconds)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct timespec pause;
	int fd = open_connection(SERVICE_SINK);
	double start = now();
	uint64_t sent = 0;

	(void)load;
	puts("pacing");
	fflush(stdout);
	do {
		double ahead;

		sent += must(send(fd, chunk, sizeof(chunk), 0));
		ahead = (double)sent * 8 / PACED_BITS_PER_SECOND - (now() - start);
		pause = (struct timespec){ .tv_nsec = ahead > 0 ? (long)(ahead * 1e9) : 0 };
	} while (must(ppoll(&input, 1, &pause, NULL)) == 0 && now() - start < seconds);
	end_stream(fd, sent);
	return gigabits_since(start, sent);
}

/* The clock is the same in every container, so this compares with what bench-server prints. */
static double clock_after_step(const struct load *load, double seconds)
{
	(void)seconds;
	load->step();
	return now();
}

static const struct load loads[] = {
	{ "streams-1", .measure = time_streams, .streams = 1 },
	{ "streams-2", .measure = time_streams, .streams = 2 },
	{ "streams-4", .measure = time_streams, .streams = 4 },
	{ "streams-8", .measure = time_streams, .streams = MOST_STREAMS },
	{ "paced", .measure = pace_stream, .no_warm_up = true },
	{ "round-trip", .measure = time_steps, .step = step_round_trip, .prepare = open_echo },
	{ "round-trips", .measure = steps_a_second, .step = step_round_trip, .prepare = open_echo },
	{ "file", .measure = time_steps, .step = step_file },
	{ "connect", .measure = time_steps, .step = step_connect },
	{ "shortcut-streams-1", .measure = time_streams, .prepare = await_sink, .streams = 1 },
	{ "shortcut-connect", .measure = time_steps, .step = step_connect, .prepare = await_sink },
	{ "shortcut-clock", .measure = clock_after_step, .step = step_connect,
	  .prepare = await_greeter, .no_warm_up = true },
	{ 0 },
};

/* Stays alive, for memory to be measured, until a client comes to the port. */
static void listen_for_one_client(int port)
{
	cleanup_close int listener = listen_on(ipv4_address("0.0.0.0", port));

	puts("listening");
	fflush(stdout);
	close(must(accept(listener, NULL, NULL)));
}

static const struct load *find_load(const char *name)
{
	const struct load *const tables[] = { loads, crowded_loads, datagram_loads, inside_loads,
					      name_loads };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct load *load = tables[i]; load->name; load++)
			if (strcmp(load->name, name) == 0)
				return load;
	errx(2, "no such load: %s", name);
}

int main(int argc, char **argv)
{
	if (argc != 4 && argc != 5)
		errx(2, "usage: bench-load LOAD SERVER SECONDS [PORT]");

	const struct load *load = find_load(argv[1]);
	const double seconds = strtod(argv[3], NULL);

	server = argv[2];
	greeter = address_of(server, FIRST_PORT + SERVICE_GREET);
	memset(chunk, 'x', sizeof(chunk));

	if (load->prepare)
		load->prepare();
	if (!load->no_warm_up)
		load->measure(load, seconds * WARM_UP_SHARE);
	printf("%.15g\n", load->measure(load, seconds));
	if (argc == 5)
		listen_for_one_client((int)strtol(argv[4], NULL, 10));
	return 0;
}
