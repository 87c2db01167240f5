/* SPDX-License-Identifier: MIT */
/*
 * greet ADDRESS PORT [undumpable]
 *
 * Connects and sends "hello", or prints the errno's name and fails. It is linked statically, so
 * nothing could be preloaded into it.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: greet ADDRESS PORT [undumpable]");
	if (argc > 3 && prctl(PR_SET_DUMPABLE, 0) < 0)
		err(2, "prctl");

	in_port_t port = htons(strtoul(argv[2], NULL, 10));
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} to = { .in6 = { .sin6_family = AF_INET6, .sin6_port = port } };

	if (inet_pton(AF_INET6, argv[1], &to.in6.sin6_addr) != 1)
		to.in = (struct sockaddr_in){ AF_INET, port, { inet_addr(argv[1]) } };

	int fd = socket(to.any.sa_family, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, &to.any, sizeof(to)) < 0 || write(fd, "hello", 5) != 5) {
		printf("%s", strerrorname_np(errno));
		return 1;
	}
	return 0;
}
