/* SPDX-License-Identifier: MIT */
#include "resolvers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cleanup.h"
#include "log.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define BLANKS " \t"
#define FILE_MAX 65536

static bool parse_address(struct resolver *resolver, const char *text)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;

	if (getaddrinfo(text, "53", &hints, &found) != 0)
		return false;
	*resolver = (struct resolver){ .length = found->ai_addrlen };
	memcpy(&resolver->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

/* Rewrites the address as the one that the kernel would really send to. */
static void normalise(struct resolver *resolver)
{
	struct sockaddr_in *in = &resolver->address.in;
	struct in6_addr *in6 = &resolver->address.in6.sin6_addr;

	if (in->sin_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(in6)) {
		struct in_addr mapped = { in6->s6_addr32[3] };

		*in = (struct sockaddr_in){ AF_INET, in->sin_port, mapped };
		resolver->length = sizeof(*in);
	}
	if (in->sin_family == AF_INET) {
		if (in->sin_addr.s_addr == htonl(INADDR_ANY))
			in->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		resolver->loopback = ntohl(in->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
		inet_ntop(AF_INET, &in->sin_addr, resolver->name, sizeof(resolver->name));
	} else {
		if (IN6_IS_ADDR_UNSPECIFIED(in6))
			*in6 = in6addr_loopback;
		resolver->loopback = IN6_IS_ADDR_LOOPBACK(in6);
		inet_ntop(AF_INET6, in6, resolver->name, sizeof(resolver->name));
	}
}

/* Returns whether text is an address, and so uses up one of the C library's three places. */
static bool add(struct resolvers *resolvers, const char *text)
{
	struct resolver resolver;

	if (!parse_address(&resolver, text))
		return false;
	normalise(&resolver);
	/* A link-local address needs its interface, and a container has none of the host's. */
	if (resolver.address.any.sa_family == AF_INET6 &&
	    IN6_IS_ADDR_LINKLOCAL(&resolver.address.in6.sin6_addr))
		return true;
	for (size_t i = 0; i < resolvers->count; i++)
		if (!strcmp(resolvers->list[i].name, resolver.name))
			return true;
	resolvers->list[resolvers->count++] = resolver;
	return true;
}

/* The argument of a nameserver line, without a %zone, or NULL for any other line. */
static const char *nameserver_of(char *line)
{
	line[strcspn(line, "#;%")] = '\0';

	const char *keyword = strtok_r(line, BLANKS, &line);

	if (!keyword || strcasecmp(keyword, "nameserver") != 0)
		return NULL;
	return strtok_r(NULL, BLANKS, &line) ?: "";
}

static void parse(struct resolvers *resolvers, char *text, bool warn)
{
	size_t listed = 0;

	resolvers->count = 0;
	for (unsigned n = 1; text && listed < RESOLVERS_MAX; n++) {
		size_t length = strcspn(text, "\r\n");
		bool crlf = text[length] == '\r' && text[length + 1] == '\n';
		const char *address = nameserver_of(strsep(&text, "\r\n"));

		if (crlf)
			text++;
		if (address && add(resolvers, address))
			listed++;
		else if (address && warn)
			log_warning(RESOLV_CONF ":%u: skipping '%s', which is no usable IP address",
				    n, address);
	}
	if (!listed)
		add(resolvers, "127.0.0.1");
}

/* Returns the start of a regular file, to be freed. Opening anything else could wait, or act. */
static char *read_text(int root)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	cleanup_close int found =
		root == AT_FDCWD ? open(RESOLV_CONF, (int)how.flags)
				 : (int)syscall(SYS_openat2, root, RESOLV_CONF, &how, sizeof(how));
	struct stat status;
	char path[32];

	if (found < 0 || fstat(found, &status) < 0)
		return NULL;

	/* A file of /proc has no size, so it is not read either. */
	size_t size = S_ISREG(status.st_mode) ? MIN(status.st_size, FILE_MAX) : 0;
	cleanup_free char *text = calloc(1, size + 1);

	if (text && size) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", found);

		cleanup_close int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (file < 0 || read(file, text, size) < 0)
			return NULL;
	}
	return take_pointer(text);
}

void resolvers_read(struct resolvers *resolvers)
{
	cleanup_free char *text = read_text(AT_FDCWD);

	if (!text && errno != ENOENT)
		log_warning("cannot read " RESOLV_CONF ": %m");
	parse(resolvers, text, true);
	if (!resolvers->count)
		log_warning("names will not resolve: link-local name servers cannot be relayed, so "
			    "add another to " RESOLV_CONF);
}

void resolvers_read_under(struct resolvers *resolvers, int root)
{
	cleanup_free char *text = read_text(root);

	parse(resolvers, text, false);
}
