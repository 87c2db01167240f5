/* SPDX-License-Identifier: MIT */
/*
 * bench-idlers ADDRESS PORT COUNT
 *
 * A web server's idle clients. Each makes one request, which shows that the server has accepted it,
 * and then keeps its connection. Prints "ready", and waits until its standard input ends. Fails if
 * the server has dropped any client by then.
 */
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "bench.h"

/* Below the shortest backlog on the way, pasta's 128: a dropped SYN would cost a second. */
#define BATCH 64

static const char request[] = "GET /idle HTTP/1.1\r\nHost: bench\r\n\r\n";
static const char status_line[] = "HTTP/1.1 204 ";

static int connect_and_ask(const union address *server)
{
	/* A reset at the end leaves no state in the kernel for the next sample. */
	const struct linger reset = { .l_onoff = 1 };
	const int fd = must(socket(AF_INET, SOCK_STREAM, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	must(connect(fd, &server->any, size_of(server)));
	must(send(fd, request, strlen(request), MSG_NOSIGNAL));
	return fd;
}

/* The answer has no body, and is small enough to come in one piece. */
static void await_answer(int fd)
{
	char answer[1024] = { 0 };

	must(recv(fd, answer, sizeof(answer) - 1, 0));
	if (strncmp(answer, status_line, strlen(status_line)) != 0)
		errx(1, "an idle client was answered with \"%s\"", answer);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: bench-idlers ADDRESS PORT COUNT");

	const union address server = address_of(argv[1], (int)strtol(argv[2], NULL, 10));
	const size_t count = strtoul(argv[3], NULL, 10);
	cleanup_free struct pollfd *clients = calloc(count, sizeof(*clients));

	if (!clients)
		err(1, "cannot hold %zu clients", count);
	allow_most_descriptors();
	for (size_t asked = 0, answered = 0; answered < count;) {
		for (; asked < count && asked < answered + BATCH; asked++) {
			clients[asked].fd = connect_and_ask(&server);
			clients[asked].events = POLLRDHUP;
		}
		for (; answered < asked; answered++)
			await_answer(clients[answered].fd);
	}
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;

	const int dropped = must(poll(clients, count, 0));

	if (dropped)
		errx(1, "the server dropped %d idle clients", dropped);
	return 0;
}
