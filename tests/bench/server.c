/* SPDX-License-Identifier: MIT */
/*
 * The remote end of the loads. Prints the clock as it was before the first listen, then "ready",
 * and serves until its standard input ends.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "bench.h"

/*
 * MSG_MORE holds the byte back until close, so it travels with the FIN. The client is then always
 * the second to close, and uses up no port in TIME_WAIT.
 */
static void greet(int fd)
{
	send(fd, "!", 1, MSG_MORE);
}

static void echo(int fd)
{
	char byte;

	while (recv(fd, &byte, 1, 0) == 1 && send(fd, &byte, 1, 0) == 1)
		continue;
}

static void sink(int fd)
{
	static char chunk[CHUNK_SIZE]; /* never read, so the threads can share it */
	uint64_t total = 0;

	for (ssize_t size; (size = recv(fd, chunk, sizeof(chunk), 0)) > 0;)
		total += size;
	send(fd, &total, sizeof(total), 0);
}

static struct listener {
	void (*serve)(int fd);
	int threads;
	int fd;
} listeners[SERVICE_COUNT] = {
	[SERVICE_GREET] = { .serve = greet, .threads = 1 },
	[SERVICE_ECHO] = { .serve = echo, .threads = 1 },
	[SERVICE_SINK] = { .serve = sink, .threads = MOST_STREAMS },
};

static void *accept_clients(void *data)
{
	const struct listener *listener = data;

	for (;;) {
		int fd = must(accept(listener->fd, NULL, NULL));

		listener->serve(fd);
		close(fd);
	}
	return NULL;
}

static void *count_datagrams(void *data)
{
	const int fd = *(int *)data;
	char datagram[LARGE_DATAGRAM];
	union address from;

	for (uint64_t count = 1;; count++) {
		socklen_t size = sizeof(from);

		must(recvfrom(fd, datagram, sizeof(datagram), 0, &from.any, &size));
		if (datagram[0])
			sendto(fd, &count, sizeof(count), 0, &from.any, size);
	}
	return NULL;
}

static void start_thread(void *(*run)(void *), void *data)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, run, data);
	if (errno)
		err(1, "cannot start a thread");
}

static void serve_datagrams(union address address)
{
	static int fd;

	if (address.any.sa_family == AF_UNIX)
		return;
	fd = must(socket(AF_INET, SOCK_DGRAM, 0));
	must(bind(fd, &address.any, size_of(&address)));
	start_thread(count_datagrams, &fd);
}

int main(int argc, char **argv)
{
	double start = now();

	if (argc != 2)
		errx(2, "usage: bench-server ADDRESS");
	signal(SIGPIPE, SIG_IGN);
	serve_datagrams(address_of(argv[1], FIRST_PORT));
	for (int i = 0; i < SERVICE_COUNT; i++) {
		listeners[i].fd = listen_at(address_of(argv[1], FIRST_PORT + i));
		for (int started = 0; started < listeners[i].threads; started++)
			start_thread(accept_clients, &listeners[i]);
	}
	printf("%.6f\nready\n", start);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
