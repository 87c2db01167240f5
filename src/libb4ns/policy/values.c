/* SPDX-License-Identifier: MIT */
/* Numbers, ports, addresses, subnets and socket paths, as people type them. */
#include "values.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/policy_flags.h"
#include "base/unix_path.h"

#define SUN_PATH_SIZE sizeof((struct sockaddr_un){ 0 }.sun_path)

const char value_no_memory[] = "out of memory";

char *value_trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

char *value_cut_last(char *text, char separator)
{
	char *at = strrchr(text, separator);

	if (!at)
		return NULL;
	*at = '\0';
	return value_trim(at + 1);
}

char *value_after_unix(char *text)
{
	return strncasecmp(text, "unix:", strlen("unix:")) == 0 ? text + strlen("unix:") : NULL;
}

const char *value_bool(const char *text, bool *value)
{
	return flag_parse_bool(text, value) < 0 ? "expected true or false" : NULL;
}

/* A decimal number from min to max, or -1. */
static int parse_number(const char *text, unsigned min, unsigned max)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	/* strtoul would take a sign, too. */
	if (!isdigit((unsigned char)*text) || *end || value < min || value > max)
		return -1;
	return (int)value;
}

const char *value_ports(char *text, uint16_t *first, uint16_t *last)
{
	const char *upper = value_cut_last(text, '-');
	int low = parse_number(value_trim(text), 1, UINT16_MAX);
	int high = upper ? parse_number(upper, 1, UINT16_MAX) : low;

	if (low < 0 || high < low)
		return "a port is a number from 1 to 65535, or a rising range such as 8000-8009";
	*first = low;
	*last = high;
	return NULL;
}

/* Trims the text, and removes a pair of brackets around it. */
static char *unbracket(char *text)
{
	text = value_trim(text);

	size_t length = strlen(text);

	if (text[0] != '[' || text[length - 1] != ']')
		return text;
	text[length - 1] = '\0';
	return value_trim(text + 1);
}

const char *value_ip(char *text, struct in6_addr *ip)
{
	text = value_trim(text);

	const char *inner = unbracket(text);

	if (inner == text && strchr(text, ':'))
		return "an IPv6 address goes in brackets, as in [::1]:80";
	if (!ip_parse(ip, inner))
		return "expected an IP address, as in 127.0.0.1:80";
	return NULL;
}

const char *value_address(char *text, struct address *address)
{
	const char *digits = value_cut_last(text, ':');
	int port = digits ? parse_number(digits, 1, UINT16_MAX) : -1;

	if (port < 0)
		return "expected ADDR:PORT, with a port from 1 to 65535";
	address->port = port;
	return value_ip(text, &address->ip);
}

const char *value_subnet(char *text, struct subnet *subnet)
{
	/* The brackets may hold the prefix length, or the address alone. */
	text = unbracket(text);

	const char *prefix = value_cut_last(text, '/');
	int max_bits = strchr(text, ':') ? 128 : 32;

	if (!ip_parse(&subnet->ip, unbracket(text)))
		return "expected an IP address, or a subnet such as 10.0.0.0/8";

	int bits = prefix ? parse_number(prefix, 0, max_bits) : max_bits;

	if (bits < 0)
		return "the prefix length is 0 to 32 for IPv4, and 0 to 128 for IPv6";
	subnet->bits = 128 - max_bits + bits;
	if (ip_is_v4(&subnet->ip) && subnet->bits < IPV4_PREFIX_BITS)
		return "an IPv4-mapped subnet has a prefix length of 96 or more";
	return NULL;
}

/* Resolves the longest leading directory that exists, and appends the rest as it is. */
static const char *resolve_directory(char *given, char **path, bool *linked)
{
	char *slash = given + strlen(given);

	while ((slash = memrchr(given, '/', slash - given))) {
		*slash = '\0';

		const char *directory = slash == given ? "/" : given;
		cleanup_free char *resolved = realpath(directory, NULL);

		if (!resolved && errno == ENOMEM)
			return value_no_memory;
		if (!resolved) {
			*slash = '/';
			continue;
		}
		*linked = !path_leads_straight(directory, resolved);
		if (asprintf(path, "%s/%s", resolved[1] ? resolved : "", slash + 1) < 0) {
			*path = NULL;
			return value_no_memory;
		}
		return NULL;
	}
	return "the working directory is gone: give an absolute path";
}

const char *value_path(char *text, enum path_rule rule, char **path, bool *linked)
{
	static const char too_long[] = "a Unix socket's absolute path has at most 107 bytes";
	char given[sizeof("./") + SUN_PATH_SIZE];
	cleanup_free char *absolute = NULL;

	text = value_trim(text);
	if (!*text || *text == '@' || text[strlen(text) - 1] == '/')
		return "expected the path of a socket file, which cannot be an abstract name";
	if (*text != '/' && rule == PATH_MUST_BE_ABSOLUTE)
		return "in a file, a socket's path must be absolute";

	size_t length = snprintf(given, sizeof(given), "%s%s", *text == '/' ? "" : "./", text);

	if (length >= sizeof(given))
		return too_long;

	const char *problem = resolve_directory(given, &absolute, linked);

	if (problem)
		return problem;
	if (strlen(absolute) >= SUN_PATH_SIZE)
		return too_long;
	*path = take_pointer(absolute);
	return NULL;
}
