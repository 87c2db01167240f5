/* SPDX-License-Identifier: MIT */
#include "resolvers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "cli/log.h"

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

static uint32_t parse_zone(const char *zone)
{
	return if_nametoindex(zone) ?: (uint32_t)strtoul(zone, NULL, 10);
}

/* Returns whether text is an address, and so uses up one of the C library's three places. */
static bool add(struct resolvers *resolvers, const char *text, size_t length)
{
	char address[INET6_ADDRSTRLEN + IF_NAMESIZE + 1] = "", *zone = address;
	struct resolver resolver;
	struct sockaddr_in6 *in6 = &resolver.address.in6;

	if (length >= sizeof(address))
		return false;
	memcpy(address, text, length);
	if (!parse_address(&resolver, strsep(&zone, "%")))
		return false;
	if (zone && in6->sin6_family != AF_INET6)
		return false;
	if (zone && IN6_IS_ADDR_LINKLOCAL(&in6->sin6_addr))
		in6->sin6_scope_id = parse_zone(zone);
	normalise(&resolver);
	for (size_t i = 0; i < resolvers->count; i++)
		if (!memcmp(&resolvers->list[i].address, &resolver.address, resolver.length))
			return true;
	resolvers->list[resolvers->count++] = resolver;
	return true;
}

/* What follows the keyword that starts the line, or NULL for any other line. */
static const char *nameserver_of(const char *line)
{
	static const char keyword[] = "nameserver";

	if (strncmp(line, keyword, strlen(keyword)) != 0)
		return NULL;
	line += strlen(keyword);

	size_t blanks = strspn(line, BLANKS);

	return blanks ? line + blanks : NULL;
}

static const char *next_line(const char *line, const char *endings)
{
	line += strcspn(line, endings);
	if (line[0] == '\r' && line[1] == '\n')
		line++;
	return *line ? line + 1 : line;
}

static void parse_as_glibc(struct resolvers *resolvers, const char *line)
{
	static const char fallback[] = "127.0.0.1";

	for (size_t listed = 0; *line && listed < RESOLVERS_MAX; line = next_line(line, "\n")) {
		const char *address = nameserver_of(line);

		if (address && add(resolvers, address, strcspn(address, BLANKS "\n")))
			listed++;
	}
	if (!resolvers->count)
		add(resolvers, fallback, strlen(fallback));
	resolvers->glibc_count = resolvers->count;
}

static void parse_leniently(struct resolvers *resolvers, const char *line, bool warn)
{
	size_t listed = 0;

	for (unsigned n = 1; *line && listed < RESOLVERS_MAX; n++, line = next_line(line, "\r\n")) {
		const char *address = nameserver_of(line + strspn(line, BLANKS));

		if (!address)
			continue;

		size_t length = strcspn(address, BLANKS "\r\n#;");

		if (add(resolvers, address, length))
			listed++;
		else if (warn)
			log_warning(RESOLV_CONF
				    ":%u: skipping '%.*s', which is no usable IP address",
				    n, (int)length, address);
	}
}

static void parse(struct resolvers *resolvers, const char *text, bool warn)
{
	resolvers->count = 0;
	parse_as_glibc(resolvers, text ?: "");
	parse_leniently(resolvers, text ?: "", warn);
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
}

void resolvers_read_under(struct resolvers *resolvers, int root)
{
	cleanup_free char *text = read_text(root);

	parse(resolvers, text, false);
}

bool resolvers_changed(struct stat *last)
{
	const struct stat before = *last;

	if (stat(RESOLV_CONF, last) < 0)
		*last = (struct stat){ 0 };
	return before.st_dev != last->st_dev || before.st_ino != last->st_ino ||
	       before.st_size != last->st_size || before.st_ctim.tv_sec != last->st_ctim.tv_sec ||
	       before.st_ctim.tv_nsec != last->st_ctim.tv_nsec;
}

bool resolvers_have(const struct resolvers *resolvers, const char *name)
{
	for (size_t i = 0; i < resolvers->count; i++)
		if (!strcmp(resolvers->list[i].name, name))
			return true;
	return false;
}

bool resolvers_equal(const struct resolvers *a, const struct resolvers *b)
{
	if (a->count != b->count || a->glibc_count != b->glibc_count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (strcmp(a->list[i].name, b->list[i].name) != 0)
			return false;
	return true;
}
