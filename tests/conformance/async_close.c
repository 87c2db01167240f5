/* SPDX-License-Identifier: MIT */
/*
 * async_close IPV4 PORT TRIES MICROSECONDS
 *
 * One thread connects a socket while another, up to MICROSECONDS later, puts /dev/null behind its
 * number, as Java closes a socket that is in use. Prints how often the number ended up a socket,
 * and how often the connect came first.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static int sock, null;
static long tries, spread;

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *close_each(void *unused)
{
	for (long i = 0; i < tries; i++) {
		pthread_barrier_wait(&barrier);
		for (long end = now_ns() + spread * 1000 * i / tries; now_ns() < end;)
			continue;
		if (dup2(null, sock) != sock)
			err(1, "dup2");
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

int main(int argc, char **argv)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	int sockets = 0, connects = 0;
	pthread_t closer;

	if (argc != 5 || inet_pton(AF_INET, argv[1], &peer.sin_addr) != 1)
		errx(2, "usage: async_close IPV4 PORT TRIES MICROSECONDS");
	peer.sin_port = htons(strtol(argv[2], NULL, 10));
	tries = strtol(argv[3], NULL, 10);
	spread = strtol(argv[4], NULL, 10);
	null = open("/dev/null", O_RDWR);
	pthread_barrier_init(&barrier, NULL, 2);
	if (null < 0 || pthread_create(&closer, NULL, close_each, NULL) != 0)
		errx(1, "cannot start");

	for (long i = 0; i < tries; i++) {
		struct stat st;

		sock = socket(AF_INET, SOCK_STREAM, 0);
		pthread_barrier_wait(&barrier);
		if (connect(sock, (struct sockaddr *)&peer, sizeof(peer)) == 0 ||
		    errno == ECONNREFUSED)
			connects++;
		else if (errno != ENOTSOCK)
			err(1, "connect");
		pthread_barrier_wait(&barrier);
		if (fstat(sock, &st) < 0)
			err(1, "fstat");
		sockets += S_ISSOCK(st.st_mode);
		close(sock);
	}
	printf("%d %d\n", sockets, connects);
	return 0;
}
