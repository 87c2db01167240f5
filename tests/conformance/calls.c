/* SPDX-License-Identifier: MIT */
/*
 * calls single|threaded ADDRESS PORT OWN_PORT
 *
 * Makes the socket calls whose arguments a 32-bit program lays out differently, through the C
 * library, and prints what it sees. ADDRESS:PORT reads to the end and answers with a line; one
 * client is awaited on OWN_PORT.
 */
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../bench/bench.h"
#include "base/cleanup.h"

#define SHOW(call) show(#call, call)

struct name {
	struct sockaddr_storage address;
	socklen_t length;
};

static struct sockaddr_in remote;
static char data[4 << 20]; /* more than a socket's buffer holds */

static void show(const char *what, long result)
{
	printf("%s: %ld %s\n", what, result, result < 0 ? strerrorname_np(errno) : "");
}

static void show_name(const char *what, const void *address, socklen_t length)
{
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		errx(1, "%s: not an address", what);
	printf("%s: %s %s\n", what, host, port);
}

static struct name name_of(int fd)
{
	struct name name = { .length = sizeof(name.address) };

	must(getsockname(fd, (void *)&name.address, &name.length));
	return name;
}

static void show_reply(int fd)
{
	char line[64];

	must(shutdown(fd, SHUT_WR));
	printf("reply: %.*s\n", (int)must(recv(fd, line, sizeof(line), MSG_WAITALL)), line);
	close(fd);
}

static int connect_to_server(int fd)
{
	must(connect(fd, (void *)&remote, sizeof(remote)));
	return fd;
}

static void options_and_names(void)
{
	static const struct option {
		int level, name;
		socklen_t length;
		union {
			int number;
			struct timeval time;
			struct linger linger;
		} value;
	} options[] = {
		{ SOL_SOCKET, SO_RCVTIMEO, sizeof(struct timeval), { .time = { 0, 200000 } } },
		{ SOL_SOCKET, SO_SNDTIMEO, sizeof(struct timeval), { .time = { 30, 500000 } } },
		{ SOL_SOCKET, SO_LINGER, sizeof(struct linger), { .linger = { 1, 7 } } },
		{ SOL_SOCKET, SO_RCVBUF, sizeof(int), { 30000 } },
		{ IPPROTO_IP, IP_TTL, sizeof(int), { 9 } },
		{ IPPROTO_TCP, TCP_NODELAY, sizeof(int), { 1 } },
		{ IPPROTO_TCP, TCP_USER_TIMEOUT, sizeof(int), { 40000 } },
	};
	int fd = must(socket(AF_INET, SOCK_STREAM, 0));

	for (const struct option *o = options; o < options + ARRAY_SIZE(options); o++)
		must(setsockopt(fd, o->level, o->name, &o->value, o->length));
	connect_to_server(fd);
	for (const struct option *o = options; o < options + ARRAY_SIZE(options); o++) {
		unsigned words[4] = { 0 };
		socklen_t length = sizeof(words);

		must(getsockopt(fd, o->level, o->name, words, &length));
		printf("option %d: %u %u of %u\n", o->name, words[0], words[1], length);
		SHOW(setsockopt(fd, o->level, o->name, &o->value, o->length));
		SHOW(setsockopt(fd, o->level, o->name, &o->value, o->length - 1));
	}
	SHOW(recv(fd, data, 1, 0)); /* until the timeout */

	struct sockaddr_in peer = { 0 };
	socklen_t length = 4;
	SHOW(getpeername(fd, (void *)&peer, &length));
	show_name("truncated peer", &peer, length);
	SHOW(getpeername(fd, (void *)&peer, &length));
	show_name("peer", &peer, length);
	SHOW(name_of(fd).length);
	close(fd);
}

static void publish(int port)
{
	int listener = listen_on(ipv4_address("0.0.0.0", port));
	struct name own = name_of(listener);
	int fd = must(accept(listener, NULL, NULL));

	show_name("listener", &own.address, own.length);
	SHOW(sendto(fd, "hello", 5, 0, NULL, 0));
	show_reply(fd);
}

static void resolve(const char *host)
{
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM };

	if (getaddrinfo(host, "80", &hints, &found))
		errx(1, "cannot resolve %s", host);
	for (const struct addrinfo *a = found; a; a = a->ai_next)
		show_name(host, a->ai_addr, a->ai_addrlen);
	freeaddrinfo(found);
}

/* Each sends the first size bytes of the data in one call. */
static long by_sendto(int fd, struct name *to, size_t size)
{
	return sendto(fd, data, size, 0, to ? (void *)&to->address : NULL, to ? to->length : 0);
}

static long by_sendmsg(int fd, struct name *to, size_t size)
{
	struct iovec parts[] = { { data, 3 }, { NULL, 0 }, { data + 3, size - 3 } };

	return sendmsg(fd, &(struct msghdr){ to, to ? to->length : 0, parts, 3 }, 0);
}

static long by_sendmmsg(int fd, struct name *to, size_t size)
{
	struct iovec parts[] = { { data, size / 2 }, { data + size / 2, size / 2 } };
	struct mmsghdr two[] = { { { to, to ? to->length : 0, &parts[0], 1 } },
				 { { to, to ? to->length : 0, &parts[1], 1 } } };

	return sendmmsg(fd, two, 2, 0) < 0 ? -1 : (long)(two[0].msg_len + two[1].msg_len);
}

static const struct sender {
	const char *name;
	long (*send)(int fd, struct name *to, size_t size);
} senders[] = { { "sendto", by_sendto }, { "sendmsg", by_sendmsg }, { "sendmmsg", by_sendmmsg } };

static int bound(int family, int type)
{
	int fd = must(socket(family, type, 0));
	struct sockaddr_in loopback = ipv4_address("127.0.0.1", 0);
	struct sockaddr_un path = { AF_UNIX, "a-name-of-some-length" };

	unlink(path.sun_path);
	must(family == AF_UNIX ? bind(fd, (void *)&path, sizeof(path))
			       : bind(fd, (void *)&loopback, sizeof(loopback)));
	return fd;
}

static void receive(int fd, size_t size)
{
	static char got[sizeof(data)];

	for (size_t total = 0, n = 1; n && total < size; total += n)
		n = must(read(fd, got + total, size - total));
	SHOW(memcmp(got, data, size) == 0);
	memset(got, 0, size);
}

static void stream(const struct sender *sender, int family)
{
	int listener = bound(family, SOCK_STREAM), fd = must(socket(family, SOCK_STREAM, 0));
	struct name name = name_of(listener);

	must(listen(listener, 1));
	must(connect(fd, (void *)&name.address, name.length));
	if (must(fork()) == 0) {
		close(fd);
		usleep(20000); /* let the sender block */
		receive(must(accept(listener, NULL, NULL)), sizeof(data));
		_exit(0);
	}
	long sent = sender->send(fd, NULL, sizeof(data));
	int error = errno;
	must(shutdown(fd, SHUT_WR));
	must(wait(NULL));
	errno = error;
	show("stream", sent);
	close(fd);
	close(listener);
}

static void datagram(const struct sender *sender, int family)
{
	int server = bound(family, SOCK_DGRAM), fd = must(socket(family, SOCK_DGRAM, 0));
	struct name name = name_of(server);

	SHOW(sender->send(fd, NULL, 100));
	SHOW(sender->send(fd, &name, sizeof(data)));
	receive(server, must(sender->send(fd, &name, 60000)));
	must(connect(fd, (void *)&name.address, name.length));
	receive(server, must(sender->send(fd, NULL, 100)));
	close(fd);
	close(server);
}

static void pass_descriptors(void)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = { 0 };
	struct msghdr message = {
		NULL, 0, &(struct iovec){ data, 1 }, 1, control, sizeof(control)
	};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	int pair[2], passed[] = { connect_to_server(must(socket(AF_INET, SOCK_STREAM, 0))), -1 };

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	*header = (struct cmsghdr){ CMSG_LEN(sizeof(passed)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), passed, sizeof(passed));
	SHOW(sendmsg(pair[0], &message, 0));
	passed[1] = STDOUT_FILENO;
	memcpy(CMSG_DATA(header), passed, sizeof(passed));
	must(sendmsg(pair[0], &message, 0));

	must(recvmsg(pair[1], &message, 0));
	memcpy(passed, CMSG_DATA(header), sizeof(passed));
	dprintf(passed[1], "written to a passed descriptor\n");
	SHOW(write(passed[0], "hello", 5));
	show_reply(passed[0]);
	close(pair[1]);
	SHOW(sendto(pair[0], data, 1, MSG_NOSIGNAL, NULL, 0));
}

static volatile sig_atomic_t broken_pipes;

static void count_broken_pipe(int number)
{
	(void)number;
	broken_pipes++;
}

static void send_in_vain(void)
{
	cleanup_close int fd = connect_to_server(must(socket(AF_INET, SOCK_STREAM, 0)));

	signal(SIGPIPE, count_broken_pipe);
	SHOW(sendmmsg(fd, NULL, 0, 0));
	must(shutdown(fd, SHUT_WR));
	SHOW(sendto(fd, data, 1, 0, NULL, 0));
	/* Under b4ns the signal follows the result. */
	for (int i = 0; !broken_pipes && i < 1000; i++)
		usleep(10000);
	SHOW(broken_pipes);
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 5)
		errx(2, "usage: calls single|threaded ADDRESS PORT OWN_PORT");
	if (strcmp(argv[1], "threaded") == 0 && (errno = pthread_create(&thread, NULL, idle, NULL)))
		err(1, "pthread_create");
	remote = ipv4_address(argv[2], (int)strtol(argv[3], NULL, 10));
	setlinebuf(stdout);
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)(i % 251);

	resolve("localhost"); /* with no host socket yet, and again with some */
	publish((int)strtol(argv[4], NULL, 10));
	resolve("localhost");
	options_and_names();
	pass_descriptors();
	send_in_vain();
	for (const struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders);
	     sender++) {
		int fd = connect_to_server(must(socket(AF_INET, SOCK_STREAM, 0)));

		show(sender->name, sender->send(fd, NULL, sizeof(data)));
		show_reply(fd);
		stream(sender, AF_INET);
		stream(sender, AF_UNIX);
		datagram(sender, AF_INET);
		datagram(sender, AF_UNIX);
	}
	return 0;
}
