/* SPDX-License-Identifier: MIT */
/*
 * storm-client blocking|nonblocking ADDRESS PORT CONNECTIONS
 *
 * Connects from 256 threads, while the first thread signals one of them every millisecond. Each
 * connection must echo its own token, and any failure ends the program. Prints how many signals
 * were sent, how many handlers ran, and how many of those ran within a connect.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../bench/bench.h"

#define THREADS 256

static struct sockaddr_in server;
static bool blocking;
static unsigned connections;
static atomic_uint started, finished, handled, in_connect;
static _Thread_local volatile sig_atomic_t connecting;
static pthread_barrier_t all_threads;

static void on_signal(int number)
{
	(void)number;
	handled++;
	in_connect += connecting;
}

/* SA_RESTART does not apply to poll. */
static void await(int fd, short events)
{
	if (!blocking)
		must(TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, events }, 1, -1)));
}

static void exchange(uint32_t token)
{
	int fd = must(socket(AF_INET, SOCK_STREAM | (blocking ? 0 : SOCK_NONBLOCK), 0));
	uint32_t echo;
	int error;

	connecting = true;
	int r = connect(fd, (struct sockaddr *)&server, sizeof(server));
	connecting = false;
	if (r < 0 && (blocking || errno != EINPROGRESS))
		err(1, "connect %u", token);
	await(fd, POLLOUT);
	must(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }));
	if (error)
		errx(1, "connection %u: %s", token, strerror(error));

	must(write(fd, &token, sizeof(token)));
	await(fd, POLLIN);
	if (must(read(fd, &echo, sizeof(echo))) != sizeof(echo) || echo != token)
		errx(1, "connection %u did not echo its token", token);
	/* The server closes first, so that TIME_WAIT holds none of our ports. */
	await(fd, POLLIN);
	if (must(read(fd, &echo, sizeof(echo))) != 0)
		errx(1, "connection %u carried another's token too", token);
	must(close(fd));
}

static void *work(void *unused)
{
	pthread_barrier_wait(&all_threads);
	for (unsigned token; (token = started++) < connections; finished++)
		exchange(token);
	pthread_barrier_wait(&all_threads); /* stay, as a target for signals */
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	unsigned sent = 0;

	if (argc != 5)
		errx(2, "usage: storm-client blocking|nonblocking ADDRESS PORT CONNECTIONS");
	blocking = strcmp(argv[1], "blocking") == 0;
	server = ipv4_address(argv[2], (int)strtol(argv[3], NULL, 10));
	connections = strtoul(argv[4], NULL, 10);

	/* A real-time signal is queued, so none is lost while its thread cannot take it. */
	must(sigaction(SIGRTMIN,
		       &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
		       NULL));
	pthread_barrier_init(&all_threads, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		if ((errno = pthread_create(&threads[i], NULL, work, NULL)))
			err(1, "pthread_create");

	double start = now();
	pthread_barrier_wait(&all_threads);
	do {
		usleep(1000);
		/* Make up for the ticks that a busy machine slept through. */
		for (double due = (now() - start) * 1000; sent < due; sent++)
			if ((errno = pthread_kill(threads[sent % THREADS], SIGRTMIN)))
				err(1, "pthread_kill");
	} while (finished < connections);
	pthread_barrier_wait(&all_threads);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	printf("{\"sent\": %u, \"handled\": %u, \"in_connect\": %u}\n", sent, handled, in_connect);
	return 0;
}
