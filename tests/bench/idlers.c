/* SPDX-License-Identifier: MIT */
/*
 * bench-idlers ADDRESS PORT COUNT
 *
 * A web server's idle clients. Prints "idling" once the server has accepted them all, and waits
 * until its standard input ends. Fails if the server has dropped any client by then.
 */
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "bench.h"

/* Well below nginx's backlog of 511: a dropped SYN would cost a second. */
#define BATCH 64

static const char request[] = "GET /idle HTTP/1.1\r\nHost: bench\r\n\r\n";
static const char status_line[] = "HTTP/1.1 204 ";

static int connect_client(const union address *server)
{
	/* A reset at the end leaves no state in the kernel for the next sample. */
	const struct linger reset = { .l_onoff = 1 };
	const int fd = must(socket(AF_INET, SOCK_STREAM, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	must(connect(fd, &server->any, size_of(server)));
	return fd;
}

/* The server accepts in order, so an answer to this client shows that it has the earlier ones. */
static void await_acceptance(int fd)
{
	char answer[1024] = { 0 };

	must(send(fd, request, strlen(request), MSG_NOSIGNAL));
	/* The answer has no body, and is small enough to come in one piece. */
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
	for (size_t i = 0; i < count; i++) {
		clients[i] = (struct pollfd){ .fd = connect_client(&server), .events = POLLRDHUP };
		if ((i + 1) % BATCH == 0 || i + 1 == count)
			await_acceptance(clients[i].fd);
	}
	puts("idling");
	fflush(stdout);
	while (getchar() != EOF)
		continue;

	const int dropped = must(poll(clients, count, 0));

	if (dropped)
		errx(1, "the server dropped %d idle clients", dropped);
	return 0;
}
