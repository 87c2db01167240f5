/* SPDX-License-Identifier: MIT */
/* The loads that reach the server by name, directly or through a forward proxy on loopback. */
#include <netdb.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "load.h"

/* As in names.py and applications.py. */
#define NAME "packages.bench.example"
#define HTTP_PORT 7201
#define PROXY_PORT 7210
#define SMALL_KIB 1
#define LARGE_KIB 4096

static bool is_proxied;
static int download_fd;

static void step_lookup(void)
{
	struct addrinfo *found;
	int r = getaddrinfo(NAME, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);

	if (r != 0)
		errx(1, "cannot look up " NAME ": %s", gai_strerror(r));
	if (found->ai_family != AF_INET ||
	    ((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr != greeter.in.sin_addr.s_addr)
		errx(1, NAME " is not the server");
	freeaddrinfo(found);
}

static size_t receive_some(int fd, char *buffer, size_t size)
{
	ssize_t length = must(recv(fd, buffer, size, 0));

	if (length == 0)
		errx(1, "the answer was cut short");
	return length;
}

/* Sends an HTTP request, and reads an answer that must have status 200 and a body of that size. */
static void exchange(int fd, const char *request, size_t body_size)
{
	static char buffer[CHUNK_SIZE];
	const char *head_end;
	size_t length = 0;

	must(send(fd, request, strlen(request), 0));
	do
		length += receive_some(fd, buffer + length, sizeof(buffer) - length);
	while (!(head_end = memmem(buffer, length, "\r\n\r\n", 4)));
	if (memcmp(buffer + strlen("HTTP/1.1"), " 200 ", 5) != 0)
		errx(1, "the answer is %.*s", (int)strcspn(buffer, "\r"), buffer);
	for (size_t total = head_end + 4 - buffer + body_size; length < total;)
		length += receive_some(fd, buffer, MIN(sizeof(buffer), total - length));
}

static void fetch(int fd, int kib)
{
	char request[128];

	snprintf(request, sizeof(request), "GET /%d HTTP/1.1\r\nHost: " NAME "\r\n\r\n", kib);
	exchange(fd, request, (size_t)kib * 1024);
}

/* A proxy makes the lookup itself. It is asked for a tunnel, as for HTTPS. */
static int open_by_name(void)
{
	union address to = greeter;
	char request[128];
	int fd = new_socket();

	if (!is_proxied) {
		step_lookup();
		to.in.sin_port = htons(HTTP_PORT);
		connect_to(fd, &to);
		return fd;
	}
	to = address_of("127.0.0.1", PROXY_PORT);
	connect_to(fd, &to);
	snprintf(request, sizeof(request), "CONNECT " NAME ":%d HTTP/1.1\r\n\r\n", HTTP_PORT);
	exchange(fd, request, 0);
	return fd;
}

static void use_proxy(void)
{
	is_proxied = true;
}

static void step_request(void)
{
	cleanup_close int fd = open_by_name();

	fetch(fd, SMALL_KIB);
}

static void step_download(void)
{
	fetch(download_fd, LARGE_KIB);
}

static double time_download(const struct load *load, double seconds)
{
	download_fd = open_by_name();

	const double microseconds = time_steps(load, seconds);

	close(download_fd);
	return LARGE_KIB * 1024.0 * 8 / 1e3 / microseconds;
}

const struct load name_loads[] = {
	{ "lookup", .measure = time_steps, .step = step_lookup },
	{ "named-connect", .measure = time_steps, .step = step_connect, .prepare = step_lookup },
	{ "download", .measure = time_download, .step = step_download },
	{ "requests", .measure = time_steps, .step = step_request },
	{ "proxied-download", .measure = time_download, .step = step_download,
	  .prepare = use_proxy },
	{ "proxied-requests", .measure = time_steps, .step = step_request, .prepare = use_proxy },
	{ 0 },
};
