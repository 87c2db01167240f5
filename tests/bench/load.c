/* SPDX-License-Identifier: MIT */
/*
 * The program that runs under each contender. It warms up, runs one load against bench-server for
 * a given time, and prints one number: Gbit/s for a stream, microseconds a step for the rest.
 * It stays one process with one thread, which is all that a yardstick has to serve.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "bench.h"
#include "cleanup.h"

#define CROWD_SIZE 1000
#define WARM_UP_SHARE 0.25

static const char *server;
static struct sockaddr_in greeter;
static int echo_fd, epoll_fd;

static int new_socket(void)
{
	return must(socket(AF_INET, SOCK_STREAM, 0));
}

static int dial(enum service service)
{
	struct sockaddr_in to = ipv4_address(server, FIRST_PORT + (int)service);
	int fd = new_socket();

	must(connect(fd, (struct sockaddr *)&to, sizeof(to)));
	return fd;
}

static void receive(int fd, void *buffer, ssize_t size)
{
	if (must(recv(fd, buffer, size, MSG_WAITALL)) != size)
		errx(1, "the server closed the connection without an answer");
}

static void watch(int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.fd = fd };

	must(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

static void open_echo(void)
{
	echo_fd = dial(SERVICE_ECHO);
	must(setsockopt(echo_fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
}

/* A busy server's descriptor table: idle TCP sockets, each of them in one epoll set. */
static void open_crowd(void)
{
	struct epoll_event events[CROWD_SIZE];
	struct rlimit limit;

	must(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &limit));
	epoll_fd = must(epoll_create1(0));
	for (int i = 0; i < CROWD_SIZE; i++)
		watch(new_socket());
	/* An unconnected socket reports one hang-up; collecting those leaves the set quiet. */
	if (must(epoll_wait(epoll_fd, events, CROWD_SIZE, 0)) != CROWD_SIZE)
		errx(1, "the epoll set does not hold all %d sockets", CROWD_SIZE);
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

static void step_connect(void)
{
	cleanup_close int fd = new_socket();
	char byte;

	must(connect(fd, (struct sockaddr *)&greeter, sizeof(greeter)));
	receive(fd, &byte, 1);
}

/* As nginx dials an upstream: non-blocking, and in the epoll set before connect. */
static void step_connect_watched(void)
{
	cleanup_close int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	struct epoll_event event = { 0 };
	char byte;

	watch(fd);
	if (connect(fd, (struct sockaddr *)&greeter, sizeof(greeter)) < 0 && errno != EINPROGRESS)
		err(1, "connect");
	while (event.data.fd != fd || !(event.events & EPOLLIN))
		if (must(epoll_wait(epoll_fd, &event, 1, 1000)) == 0)
			errx(1, "no epoll event within a second of connect");
	receive(fd, &byte, 1);
}

static double time_steps(void (*step)(void), double seconds)
{
	/* Reading the clock once a batch keeps its cost out of the shortest step. */
	const int batch = 8;
	double start = now(), elapsed;
	long steps = 0;

	do {
		for (int i = 0; i < batch; i++, steps++)
			step();
		elapsed = now() - start;
	} while (elapsed < seconds);
	return elapsed * 1e6 / (double)steps;
}

/* The clock stops when the server has counted every byte, so no buffer on the way adds speed. */
static double time_stream(void (*step)(void), double seconds)
{
	static char chunk[CHUNK_SIZE];
	cleanup_close int fd = dial(SERVICE_SINK);
	uint64_t sent = 0, received;
	double start;

	(void)step;
	memset(chunk, 'x', sizeof(chunk));
	start = now();
	do
		sent += must(send(fd, chunk, sizeof(chunk), 0));
	while (now() - start < seconds);
	must(shutdown(fd, SHUT_WR));
	receive(fd, &received, sizeof(received));
	if (received != sent)
		errx(1, "sent %ju bytes, but %ju arrived", (uintmax_t)sent, (uintmax_t)received);
	return (double)sent * 8 / 1e9 / (now() - start);
}

static const struct load {
	const char *name;
	double (*measure)(void (*step)(void), double seconds);
	void (*step)(void);
	void (*prepare)(void);
} loads[] = {
	{ "stream", time_stream },
	{ "round-trip", time_steps, step_round_trip, open_echo },
	{ "file", time_steps, step_file },
	{ "connect", time_steps, step_connect },
	{ "connect-crowded", time_steps, step_connect, open_crowd },
	{ "connect-watched", time_steps, step_connect_watched, open_crowd },
};

/* Stays alive, for memory to be measured, until a client comes to the port. */
static void hold(int port)
{
	cleanup_close int listener = listen_on(ipv4_address("0.0.0.0", port));

	puts("listening");
	fflush(stdout);
	close(must(accept(listener, NULL, NULL)));
}

int main(int argc, char **argv)
{
	if (argc != 4 && argc != 5)
		errx(2, "usage: bench-load LOAD SERVER SECONDS [PORT]");
	server = argv[2];
	greeter = ipv4_address(server, FIRST_PORT + SERVICE_GREET);

	for (const struct load *load = loads; load < loads + ARRAY_SIZE(loads); load++) {
		double seconds = strtod(argv[3], NULL);

		if (strcmp(load->name, argv[1]) != 0)
			continue;
		if (load->prepare)
			load->prepare();
		load->measure(load->step, seconds * WARM_UP_SHARE);
		printf("%g\n", load->measure(load->step, seconds));
		if (argc == 5)
			hold((int)strtol(argv[4], NULL, 10));
		return 0;
	}
	errx(2, "no such load: %s", argv[1]);
}
