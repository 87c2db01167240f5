/* SPDX-License-Identifier: MIT */
/*
 * A query, a newline and an answer, through the DNS relay to a mock on loopback. Each passes
 * unchanged, unless it is no DNS query, or no answer to this one. Then a sound one follows it,
 * and must be the first to arrive.
 */
#include "queries.h"

#include <poll.h>

#include "fuzz.h"

#define HEADER 12
#define QUERY_MAX 4096
#define IS_RESPONSE 0x80

static struct filter filter;
static struct queries queries;
static struct dns_listen_socket listener;
static int client, server;

static int bound(struct resolver *where)
{
	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	*where = (struct resolver){ .address.in = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } },
				    .length = sizeof(where->address.in) };
	assert(bind(sock, &where->address.any, where->length) == 0);
	assert(getsockname(sock, &where->address.any, &where->length) == 0);
	return sock;
}

void prepare(void)
{
	struct resolvers hosts = { .count = 1, .glibc_count = 1 };
	struct resolver inside, unused;

	server = bound(hosts.list);
	client = bound(&unused);
	assert(b4ns_policy_new((struct b4ns_policy **)&filter.rules) == 0);
	assert(queries_init(&queries, &filter) == 0);
	queries_set_resolvers(&queries, &hosts, &hosts);
	assert(queries_listen(&queries, &listener, bound(&inside)) == 0);
	assert(connect(client, &inside.address.any, inside.length) == 0);
}

/* Returns the sender. */
static struct sockaddr_in expect(int sock, const char *message, size_t size)
{
	struct pollfd fds[] = { { sock, POLLIN }, { queries.events, POLLIN } };
	cleanup_free char *got = malloc(size);
	struct sockaddr_in from;

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[0].revents)
		queries_dispatch(&queries);
	assert(recvfrom(sock, got, size, MSG_TRUNC, &from, &(socklen_t){ sizeof(from) }) ==
	       (ssize_t)size);
	assert(!memcmp(got, message, size));
	return from;
}

void fuzz(char *input, size_t size)
{
	const char *query = input, *answer = (char *)memchr(input, '\n', size) ?: input + size;
	size_t query_size = answer - query, answer_size = size - query_size;

	if (answer_size)
		answer++, answer_size--;
	send(client, query, query_size, 0);
	if (query_size < HEADER || query_size > QUERY_MAX || (query[2] & IS_RESPONSE))
		send(client, query = "a sound query", query_size = HEADER, 0);

	const struct sockaddr_in asker = expect(server, query, query_size);

	sendto(server, answer, answer_size, 0, &asker, sizeof(asker));
	if (answer_size < HEADER || memcmp(answer, query, 2) != 0)
		sendto(server, answer = query, answer_size = query_size, 0, &asker, sizeof(asker));
	expect(client, answer, answer_size);
}
