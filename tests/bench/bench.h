/* SPDX-License-Identifier: MIT */
/* What the benchmark's programs share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <time.h>

/* Each service listens on FIRST_PORT plus its number, so no request has to name it. */
enum service {
	SERVICE_GREET, /* sends one byte and closes */
	SERVICE_ECHO,  /* sends back each byte */
	SERVICE_SINK,  /* reads to the end, then sends the count as a uint64_t */
	SERVICE_COUNT,
};

#define FIRST_PORT 7100
#define CHUNK_SIZE (128 * 1024)
#define MOST_STREAMS 8

/* A benchmark that meets an error has no result, so every failed call ends the program. */
#define must(call)                                                                                 \
	({                                                                                         \
		__typeof__(call) result_ = (call);                                                 \
		if (result_ < 0)                                                                   \
			err(1, "%s", #call);                                                       \
		result_;                                                                           \
	})

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline struct sockaddr_in ipv4_address(const char *text, int port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		errx(2, "not an IPv4 address: %s", text);
	return address;
}

static inline int listen_on(struct sockaddr_in address)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	must(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	must(listen(fd, SOMAXCONN));
	return fd;
}
