/* SPDX-License-Identifier: MIT */
/* A list of mappings, its text, and a probe of its host ports. */
#include "mappings.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define FREE_TIMEOUT_MS 1000
#define FREE_RETRY_MS 5

void mappings_object(struct mappings *mappings, const char *format, ...)
{
	va_list args;

	if (mappings->obstacle[0])
		return;
	va_start(args, format);
	vsnprintf(mappings->obstacle, sizeof(mappings->obstacle), format, args);
	va_end(args);
}

static bool is_port_range(unsigned first, unsigned count)
{
	return first >= 1 && first <= UINT16_MAX && count >= 1 && count <= UINT16_MAX - first + 1;
}

bool mappings_add(struct mappings *mappings, const struct mapping *mapping)
{
	if (!is_port_range(mapping->host_port, mapping->count) ||
	    !is_port_range(mapping->port, mapping->count))
		return false;

	struct mapping *grown = reallocarray(mappings->tcp, mappings->count + 1, sizeof(*grown));

	if (!grown)
		return false;
	mappings->tcp = grown;
	grown[mappings->count++] = *mapping;
	return true;
}

static void print_range(FILE *out, unsigned first, unsigned count)
{
	fprintf(out, "%u", first);
	if (count > 1)
		fprintf(out, "-%u", first + count - 1);
}

static void print_mapping(FILE *out, const struct mapping *mapping)
{
	if (mapping->has_host_ip)
		fprintf(out, ip_is_v4(&mapping->host_ip) ? "%s:" : "[%s]:",
			ip_format(&mapping->host_ip).text);
	print_range(out, mapping->host_port, mapping->count);
	fputc(':', out);
	print_range(out, mapping->port, mapping->count);
	if (mapping->any_family)
		fputs("/any", out);
	fputc('\0', out);
}

char *mappings_format(const struct mappings *mappings, size_t *length)
{
	cleanup_free char *text = NULL;
	FILE *out = open_memstream(&text, length);

	if (!out)
		return NULL;
	/* The program's own socket listens on a port's first, and Podman's order varies. */
	for (size_t i = 0; i < mappings->count; i++)
		if (!mappings->tcp[i].has_host_ip)
			print_mapping(out, &mappings->tcp[i]);
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->tcp[i].has_host_ip)
			print_mapping(out, &mappings->tcp[i]);

	bool failed = ferror(out);

	return fclose(out) != 0 || failed ? NULL : take_pointer(text);
}

/* It binds as the forwarders do, but never listens. */
static bool is_in_use(const struct in6_addr *ip, unsigned port)
{
	const struct address address = { .ip = *ip, .port = port };
	const struct raw_address raw = address_to_raw(&address, ip_family(ip));
	cleanup_close int sock = socket(ip_family(ip), SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (sock < 0)
		return false;
	setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (!ip_is_v4(ip))
		setsockopt(sock, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	return bind(sock, &raw.any, raw.length) < 0 && errno == EADDRINUSE;
}

static bool host_port_is_in_use(const struct mapping *mapping, unsigned port)
{
	const struct in6_addr any4 = ip_any(true), any6 = ip_any(false);

	if (mapping->has_host_ip)
		return is_in_use(&mapping->host_ip, port);
	return is_in_use(&any4, port) || is_in_use(&any6, port);
}

void mappings_await_free(const struct mappings *mappings)
{
	const int64_t deadline = now_ms() + FREE_TIMEOUT_MS;

	for (size_t i = 0; i < mappings->count; i++) {
		const struct mapping *mapping = &mappings->tcp[i];

		for (unsigned offset = 0; offset < mapping->count; offset++)
			while (now_ms() < deadline &&
			       host_port_is_in_use(mapping, mapping->host_port + offset))
				poll(NULL, 0, FREE_RETRY_MS);
	}
}

void mappings_clear(struct mappings *mappings)
{
	free(mappings->tcp);
	*mappings = (struct mappings){ 0 };
}
