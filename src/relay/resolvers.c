/* SPDX-License-Identifier: MIT */
/* Reads and parses resolv.conf. */
#include "resolvers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <net/if.h>
#include <netdb.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/procfs.h"
#include "cli/log.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define BLANKS " \t"
#define FILE_MAX 65536

struct in6_addr resolver_ip(const struct resolver *resolver)
{
	struct address address = { 0 };

	address_from_sockaddr(&address, &resolver->address.any);
	return address.ip;
}

bool resolver_equal(const struct resolver *a, const struct resolver *b)
{
	return a->length == b->length && memcmp(&a->address, &b->address, a->length) == 0;
}

bool resolver_is_at(const struct resolver *resolver, const struct in6_addr *ip)
{
	const struct in6_addr own = resolver_ip(resolver);

	return ip_equal(&own, ip);
}

/* Unlike ip_parse, this takes the forms of inet_aton, such as 127.1, as glibc's resolver does. */
static bool parse_ip(struct in6_addr *ip, const char *text)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;
	struct address address = { 0 };

	if (getaddrinfo(text, NULL, &hints, &found) != 0)
		return false;
	address_from_sockaddr(&address, found->ai_addr);
	freeaddrinfo(found);
	*ip = address.ip;
	return true;
}

static uint32_t parse_zone(const char *zone)
{
	uint32_t index = if_nametoindex(zone);

	return index ? index : (uint32_t)strtoul(zone, NULL, 10);
}

/* zone may be NULL. */
static struct resolver make_resolver(struct in6_addr ip, const char *zone)
{
	/* The kernel sends to loopback what is addressed to the wildcard. */
	if (ip_is_any(&ip))
		ip = ip_loopback(ip_is_v4(&ip));

	const struct address address = { .ip = ip, .port = DNS_PORT };
	const struct raw_address raw = address_to_raw(&address, ip_family(&ip));
	struct resolver resolver = { .length = raw.length, .loopback = ip_is_loopback(&ip) };

	memcpy(&resolver.address, &raw.any, raw.length);
	if (zone && IN6_IS_ADDR_LINKLOCAL(&ip))
		resolver.address.in6.sin6_scope_id = parse_zone(zone);
	inet_ntop(ip_family(&ip), ip_bytes(&ip), resolver.name, sizeof(resolver.name));
	return resolver;
}

/* Returns whether text is an address. Even a repeated one counts against RESOLVERS_MAX. */
static bool add(struct resolvers *resolvers, const char *text, size_t length)
{
	char address[INET6_ADDRSTRLEN + IF_NAMESIZE + 1] = "";
	char *zone = address;
	struct in6_addr ip;

	if (length >= sizeof(address))
		return false;
	memcpy(address, text, length);
	strsep(&zone, "%");
	if (!parse_ip(&ip, address))
		return false;
	/* Only the IPv6 notation can have a zone. */
	if (zone && !strchr(address, ':'))
		return false;

	const struct resolver resolver = make_resolver(ip, zone);

	for (size_t i = 0; i < resolvers->count; i++)
		if (resolver_equal(&resolvers->list[i], &resolver))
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

/* The text is not normalised: what glibc makes of a CR or a BOM decides which servers it asks. */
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

enum warnings {
	QUIET,
	WARN
};

static void parse_leniently(struct resolvers *resolvers, const char *line, enum warnings warnings)
{
	size_t listed = 0;

	for (unsigned n = 1; *line && listed < RESOLVERS_MAX; n++, line = next_line(line, "\r\n")) {
		const char *address = nameserver_of(line + strspn(line, BLANKS));

		if (!address)
			continue;

		size_t length = strcspn(address, BLANKS "\r\n#;");

		if (add(resolvers, address, length))
			listed++;
		else if (warnings == WARN)
			log_warning(RESOLV_CONF
				    ":%u: skipping '%.*s', which is no usable IP address",
				    n, (int)length, address);
	}
}

/* text is NULL if the file could not be read. */
static void parse(struct resolvers *resolvers, const char *text, enum warnings warnings)
{
	if (!text)
		text = "";
	resolvers->count = 0;
	parse_as_glibc(resolvers, text);
	parse_leniently(resolvers, text, warnings);
}

/* With O_PATH, as a real open could wait on a FIFO, or have a device act. */
static int find_resolv_conf(int root)
{
	const struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	if (root == AT_FDCWD)
		return or_errno(open(RESOLV_CONF, O_PATH | O_CLOEXEC));
	return or_errno(syscall(SYS_openat2, root, RESOLV_CONF, &how, sizeof(how)));
}

/* Sets *text, to be freed, to the start of the file, if that is regular and not empty. */
static int read_resolv_conf(int root, char **text)
{
	cleanup_close int found = find_resolv_conf(root);
	struct stat st;

	if (found < 0)
		return found;
	if (fstat(found, &st) < 0)
		return -errno;
	/* A file in /proc has no size, so it is not read either. */
	if (!S_ISREG(st.st_mode) || st.st_size == 0)
		return 0;

	size_t size = MIN(st.st_size, FILE_MAX) + 1;

	*text = malloc(size);
	if (!*text)
		return -ENOMEM;
	return file_read_head(AT_FDCWD, proc_fd_path(found).text, *text, size);
}

void resolvers_read(struct resolvers *resolvers)
{
	cleanup_free char *text = NULL;
	int r = read_resolv_conf(AT_FDCWD, &text);

	if (r < 0 && r != -ENOENT)
		log_warning("cannot read " RESOLV_CONF ": %s", strerror(-r));
	parse(resolvers, text, WARN);
}

void resolvers_read_under(struct resolvers *resolvers, int root)
{
	cleanup_free char *text = NULL;

	read_resolv_conf(root, &text);
	parse(resolvers, text, QUIET);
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

bool resolvers_have(const struct resolvers *resolvers, const struct in6_addr *ip)
{
	for (size_t i = 0; i < resolvers->count; i++)
		if (resolver_is_at(&resolvers->list[i], ip))
			return true;
	return false;
}

bool resolvers_equal(const struct resolvers *a, const struct resolvers *b)
{
	if (a->count != b->count || a->glibc_count != b->glibc_count)
		return false;
	for (size_t i = 0; i < a->count; i++) {
		const struct in6_addr ip = resolver_ip(&b->list[i]);

		if (!resolver_is_at(&a->list[i], &ip))
			return false;
	}
	return true;
}
