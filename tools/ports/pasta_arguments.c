/* SPDX-License-Identifier: MIT */
/*
 * Only an option that is listed here, and spelt out in full, lets the ports be taken. Any other may
 * change where an inbound connection ends, or where it seems to come from.
 */
#include "pasta_arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

enum option_kind {
	HARMLESS_FLAG,
	HARMLESS_VALUE,
	TCP_PORTS,
	UDP_PORTS,
	TCP_TO_HOST,
	NETNS,
	PID_FILE,
};

static const struct pasta_option {
	const char *name, *letter;
	enum option_kind kind;
} options[] = {
	{ "--tcp-ports", "-t", TCP_PORTS },
	{ "--udp-ports", "-u", UDP_PORTS },
	{ "--tcp-ns", "-T", TCP_TO_HOST },
	{ "--netns", NULL, NETNS },
	{ "--pid", "-P", PID_FILE },
	{ "--config-net", NULL, HARMLESS_FLAG },
	{ "--dhcp-dns", NULL, HARMLESS_FLAG },
	{ "--dhcp-search", NULL, HARMLESS_FLAG },
	{ "--no-dhcp", NULL, HARMLESS_FLAG },
	{ "--no-dhcpv6", NULL, HARMLESS_FLAG },
	{ "--no-icmp", NULL, HARMLESS_FLAG },
	{ "--no-map-gw", NULL, HARMLESS_FLAG },
	{ "--no-ndp", NULL, HARMLESS_FLAG },
	{ "--no-ra", NULL, HARMLESS_FLAG },
	{ "--no-udp", NULL, HARMLESS_FLAG },
	{ "--quiet", "-q", HARMLESS_FLAG },
	{ "--dns", "-D", HARMLESS_VALUE },
	{ "--dns-forward", NULL, HARMLESS_VALUE },
	{ "--dns-host", NULL, HARMLESS_VALUE },
	{ "--fqdn", NULL, HARMLESS_VALUE },
	{ "--hostname", "-H", HARMLESS_VALUE },
	{ "--log-file", "-l", HARMLESS_VALUE },
	{ "--log-size", NULL, HARMLESS_VALUE },
	{ "--mac-addr", "-M", HARMLESS_VALUE },
	{ "--map-guest-addr", NULL, HARMLESS_VALUE },
	{ "--map-host-loopback", NULL, HARMLESS_VALUE },
	{ "--mtu", "-m", HARMLESS_VALUE },
	{ "--ns-mac-addr", NULL, HARMLESS_VALUE },
	{ "--search", "-S", HARMLESS_VALUE },
	{ "--udp-ns", "-U", HARMLESS_VALUE },
};

/* Sets *value if the word is --NAME=VALUE. */
static const struct pasta_option *find_option(const char *word, const char **value)
{
	for (const struct pasta_option *row = options; row < options + ARRAY_SIZE(options); row++) {
		size_t length = strlen(row->name);

		if (!strcmp(word, row->name) || (row->letter && !strcmp(word, row->letter)))
			return row;
		if (row->kind != HARMLESS_FLAG && !strncmp(word, row->name, length) &&
		    word[length] == '=') {
			*value = word + length + 1;
			return row;
		}
	}
	return NULL;
}

/* Reads a port and the character after it. */
static bool take_port(const char **cursor, unsigned *port, char separator)
{
	char *end;

	if (!isdigit((unsigned char)**cursor))
		return false;

	unsigned long number = strtoul(*cursor, &end, 10);

	*port = number;
	*cursor = end + 1;
	return number <= UINT16_MAX && *end == separator;
}

static bool parse_host_ip(struct mapping *mapping, const char *text, size_t length)
{
	char copy[INET6_ADDRSTRLEN];

	if (length >= sizeof(copy))
		return false;
	snprintf(copy, sizeof(copy), "%.*s", (int)length, text);
	mapping->has_host_ip = true;
	/* To pasta, an IPv4-mapped address is an IPv6 one. */
	return ip_parse(&mapping->host_ip, copy) &&
	       ip_is_v4(&mapping->host_ip) == !strchr(copy, ':');
}

/* Podman writes [ADDRESS/]FIRST-LAST:FIRST-LAST. */
static bool add_tcp_ports(struct mappings *mappings, const char *text)
{
	const char *slash = strchr(text, '/');
	const char *cursor = slash ? slash + 1 : text;
	struct mapping mapping = { 0 };
	unsigned host_last, last;

	if (slash && !parse_host_ip(&mapping, text, slash - text))
		return false;
	if (!take_port(&cursor, &mapping.host_port, '-') || !take_port(&cursor, &host_last, ':') ||
	    !take_port(&cursor, &mapping.port, '-') || !take_port(&cursor, &last, '\0'))
		return false;
	mapping.count = host_last - mapping.host_port + 1;
	return last - mapping.port + 1 == mapping.count && mappings_add(mappings, &mapping);
}

static void apply_option(struct pasta_arguments *arguments, const struct pasta_option *option,
			 const char *value)
{
	struct mappings *mappings = &arguments->mappings;
	bool understood = true;

	switch (option->kind) {
	case TCP_PORTS:
		mappings->has_tcp |= strcmp(value, "none") != 0;
		understood = add_tcp_ports(mappings, value);
		break;
	case UDP_PORTS:
		mappings->has_udp |= strcmp(value, "none") != 0;
		break;
	case TCP_TO_HOST:
		/* pasta would find the server's host ports, and bind them in the container. */
		understood = strcmp(value, "auto") != 0;
		break;
	case NETNS:
		understood = !mappings->netns;
		mappings->netns = value;
		break;
	case PID_FILE:
		/* Whoever reads the file expects one process. */
		understood = false;
		arguments->pid_file = value;
		break;
	default:
		break;
	}
	if (!understood)
		mappings_object(mappings, "pasta has %s %.60s", option->name, value);
}

bool pasta_arguments_parse(struct pasta_arguments *arguments, const char *const *words)
{
	size_t count = 0;

	while (words[count])
		count++;
	/* Two more for -t none, and the final NULL. */
	*arguments = (struct pasta_arguments){ .without_tcp = calloc(count + 3, sizeof(char *)) };

	const char **kept = arguments->without_tcp;

	if (!kept)
		return false;
	*kept++ = "-t";
	*kept++ = "none";
	while (*words) {
		const char *const *first = words++;
		const char *value = NULL;
		const struct pasta_option *option = find_option(*first, &value);

		if (option && option->kind != HARMLESS_FLAG && !value && *words)
			value = *words++;
		if (option && value)
			apply_option(arguments, option, value);
		else if (!option || option->kind != HARMLESS_FLAG)
			mappings_object(&arguments->mappings, "pasta has %.60s", *first);
		if (option && option->kind == TCP_PORTS)
			continue;
		while (first < words)
			*kept++ = *first++;
	}
	return true;
}

void pasta_arguments_clear(struct pasta_arguments *arguments)
{
	mappings_clear(&arguments->mappings);
	free(take_pointer(arguments->without_tcp));
}
