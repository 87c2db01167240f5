/* SPDX-License-Identifier: MIT */
#include "values.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/policy_flags.h"
#include "base/unix_path.h"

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
	return strncasecmp(text, "unix:", 5) == 0 ? text + 5 : NULL;
}

const char *value_bool(const char *text, bool *value)
{
	return flag_parse_bool(text, value) < 0 ? "expected true or false" : NULL;
}

/* Negative unless it is a number from min to max. */
static int number(const char *text, unsigned min, unsigned max)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	return isdigit((unsigned char)*text) && !*end && value >= min && value <= max ? (int)value
										      : -1;
}

const char *value_ports(char *text, uint16_t *first, uint16_t *last)
{
	const char *upper = value_cut_last(text, '-');
	int low = number(value_trim(text), 1, UINT16_MAX);
	int high = upper && low > 0 ? number(upper, low, UINT16_MAX) : low;

	*first = low;
	*last = high;
	return high < 0 ? "a port is a number from 1 to 65535, or a rising range such as 8000-8009"
			: NULL;
}

/* What is between the brackets, or NULL. */
static char *unbracket(char *text)
{
	size_t length = strlen(text);

	if (text[0] != '[' || text[length - 1] != ']')
		return NULL;
	text[length - 1] = '\0';
	return value_trim(text + 1);
}

const char *value_ip(char *text, struct in6_addr *ip)
{
	const char *inner = unbracket(text = value_trim(text));

	if (!inner && strchr(text, ':'))
		return "an IPv6 address goes in brackets, as in [::1]:80";
	return ip_parse(ip, inner ?: text) ? NULL : "expected an IP address, as in 127.0.0.1:80";
}

const char *value_address(char *text, struct address *address)
{
	const char *port = value_cut_last(text, ':');
	int value = port ? number(port, 1, UINT16_MAX) : -1;

	address->port = value;
	return value < 0 ? "expected ADDR:PORT, with a port from 1 to 65535"
			 : value_ip(text, &address->ip);
}

const char *value_subnet(char *text, struct subnet *subnet)
{
	text = value_trim(text);
	text = unbracket(text) ?: text;

	const char *prefix = value_cut_last(text, '/');
	unsigned mapped_bits = strchr(text, ':') ? 0 : 96;
	text = value_trim(text);
	if (!ip_parse(&subnet->ip, unbracket(text) ?: text))
		return "expected an IP address, or a subnet such as 10.0.0.0/8";

	int bits = prefix ? number(prefix, 0, 128 - mapped_bits) : 128 - (int)mapped_bits;
	if (bits < 0)
		return "the prefix length is 0 to 32 for IPv4, and 0 to 128 for IPv6";
	subnet->bits = bits + mapped_bits;
	return ip_is_v4(&subnet->ip) && subnet->bits < 96
		       ? "an IPv4-mapped subnet has a prefix length of 96 or more"
		       : NULL;
}

const char *value_path(char *text, bool may_be_relative, char **path, bool *linked)
{
	char whole[sizeof("./") + sizeof(((struct sockaddr_un *)0)->sun_path)];
	const char *too_long = "a Unix socket's absolute path has at most 107 bytes";
	cleanup_free char *directory = NULL;

	text = value_trim(text);
	if (!*text || *text == '@' || text[strlen(text) - 1] == '/')
		return "expected the path of a socket file, which cannot be an abstract name";
	if (*text != '/' && !may_be_relative)
		return "in a file, a socket's path must be absolute";
	if (snprintf(whole, sizeof(whole), "%s%s", *text == '/' ? "" : "./", text) >=
	    (int)sizeof(whole))
		return too_long;

	char *rest = whole + strlen(whole);
	while (!directory && (rest = memrchr(whole, '/', rest - whole))) {
		*rest = '\0';
		directory = realpath(*whole ? whole : "/", NULL);
		*linked = directory && !path_leads_straight(*whole ? whole : "/", directory);
		*rest = '/';
		if (!directory && errno == ENOMEM)
			return value_no_memory;
	}
	if (!directory)
		return "the working directory is gone: give an absolute path";
	if (asprintf(path, "%s%s", directory[1] ? directory : "", rest) < 0) {
		*path = NULL;
		return value_no_memory;
	}

	return strlen(*path) < sizeof(whole) - sizeof("./") ? NULL : too_long;
}
