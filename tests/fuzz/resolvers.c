/* SPDX-License-Identifier: MIT */
/* A container's resolv.conf: distinct addresses at port 53. CRLF hides only from glibc. */
#include "relay/resolvers.h"

#include <sys/stat.h>

#include "fuzz.h"

static struct resolvers read_from(const char *text, size_t size)
{
	cleanup_close int root = open(".", O_PATH);
	struct resolvers resolvers;

	mkdir("etc", 0700);
	put_file("etc/resolv.conf", text, size);
	resolvers_read_under(&resolvers, root);
	return resolvers;
}

void fuzz(char *input, size_t size)
{
	cleanup_free char *crlf = with_crlf(input);
	const struct resolvers plain = read_from(input, size);
	const struct resolvers other = read_from(crlf, strlen(crlf));

	assert(plain.glibc_count >= 1 && plain.glibc_count <= RESOLVERS_MAX);
	assert(plain.count >= plain.glibc_count && plain.count <= RESOLVERS_LISTED);
	for (size_t i = 0; i < plain.count; i++) {
		const struct resolver *resolver = &plain.list[i];
		const char *name = resolver->name;
		const struct in6_addr ip = resolver_ip(resolver);

		assert(i < plain.glibc_count || resolvers_have(&other, &ip));
		assert(resolver->address.in.sin_port == htons(DNS_PORT));
		assert(strcmp(name, "0.0.0.0") != 0 && strcmp(name, "::") != 0);
		assert(resolver->loopback == (!strncmp(name, "127.", 4) || !strcmp(name, "::1")));
		for (size_t j = 0; j < i; j++)
			assert(memcmp(&resolver->address, &plain.list[j].address,
				      resolver->length) != 0);
	}
}
