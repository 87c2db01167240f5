/* SPDX-License-Identifier: MIT */
/*
 * storm-server ADDRESS PORT
 *
 * Sends each connection's token, a uint32_t, back and closes it. When its input ends it prints
 * how many connections it accepted, and how many different tokens they brought.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../bench/bench.h"

static bool seen[1 << 20];
static unsigned accepted, tokens;

static void watch(int epoll, int fd)
{
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }));
}

static void answer(int fd)
{
	uint32_t token;

	if (read(fd, &token, sizeof(token)) == sizeof(token) && token < sizeof(seen)) {
		tokens += !seen[token];
		seen[token] = true;
		must(send(fd, &token, sizeof(token), MSG_NOSIGNAL));
	}
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: storm-server ADDRESS PORT");

	int listener = listen_on(ipv4_address(argv[1], (int)strtol(argv[2], NULL, 10)));
	int epoll = must(epoll_create1(0));

	watch(epoll, listener);
	watch(epoll, STDIN_FILENO);
	/* Once the input has ended, take what is still queued: a stray connection counts too. */
	struct epoll_event event;
	for (int timeout = -1; must(epoll_wait(epoll, &event, 1, timeout));) {
		if (event.data.fd == STDIN_FILENO) {
			must(epoll_ctl(epoll, EPOLL_CTL_DEL, STDIN_FILENO, NULL));
			timeout = 0;
		} else if (event.data.fd == listener) {
			watch(epoll, must(accept(listener, NULL, NULL)));
			accepted++;
		} else {
			answer(event.data.fd);
		}
	}
	printf("{\"accepted\": %u, \"tokens\": %u}\n", accepted, tokens);
	return 0;
}
