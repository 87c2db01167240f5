/* SPDX-License-Identifier: MIT */
/* What the benchmark's programs share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <time.h>

/* Each service listens on FIRST_PORT plus its number, so no request has to name it. */
enum service {
	SERVICE_GREET, /* sends one byte and closes */
	SERVICE_ECHO,  /* sends back each byte */
	SERVICE_SINK,  /* reads to the end, then sends the count as a uint64_t */
	SERVICE_COUNT,
};

/*
 * FIRST_PORT is also a UDP port, which counts datagrams. One whose first byte is not 0 is
 * answered with the count so far, as a uint64_t.
 */
#define FIRST_PORT 7100
#define SMALL_DATAGRAM 64
#define LARGE_DATAGRAM 1400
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

static inline void allow_most_descriptors(void)
{
	struct rlimit limit;

	must(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &limit));
}

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_un un;
};

static inline struct sockaddr_in ipv4_address(const char *text, int port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		errx(2, "not an IPv4 address: %s", text);
	return address;
}

/* text is an IPv4 address, or the absolute path of a directory with a Unix socket for each port. */
static inline union address address_of(const char *text, int port)
{
	union address address = { .un.sun_family = AF_UNIX };

	if (text[0] == '/')
		snprintf(address.un.sun_path, sizeof(address.un.sun_path), "%s/%d", text, port);
	else
		address.in = ipv4_address(text, port);
	return address;
}

static inline socklen_t size_of(const union address *address)
{
	return address->any.sa_family == AF_UNIX ? sizeof(address->un) : sizeof(address->in);
}

static inline int listen_at(union address address)
{
	int fd = must(socket(address.any.sa_family, SOCK_STREAM, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	must(bind(fd, &address.any, size_of(&address)));
	must(listen(fd, SOMAXCONN));
	return fd;
}

static inline int listen_on(struct sockaddr_in address)
{
	return listen_at((union address){ .in = address });
}
