/* SPDX-License-Identifier: MIT */
#include "ports.h"

#include <stdio.h>
#include <string.h>

#include "cleanup.h"
#include "error.h"
#include "sock.h"

int port_lock(const struct publish *rule)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int length = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "b4ns/tcp/%s",
			      address_format(&rule->host).text);
	cleanup_close int lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (lock < 0 || bind(lock, (struct sockaddr *)&name,
			     offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0)
		return -errno;
	return take_fd(&lock);
}

int port_set_open(const struct publish *rule, bool open)
{
	return sock_set(rule->reservation, SOL_SOCKET, SO_REUSEADDR, open);
}

/*
 * Connections of an earlier run may linger on the port, and only SO_REUSEADDR
 * gets past them. But a bind with it can skip the kernel's conflict check, and
 * lets later ones skip it too. listen checks in full and ends that shortcut.
 */
static int bind_past_time_wait(int sock, const struct publish *rule, const struct address *address,
			       int domain)
{
	cleanup_close int lock = port_lock(rule);

	if (lock < 0)
		return lock;
	if (sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    sock_bind(sock, address, domain) < 0 || listen(sock, 0) < 0 ||
	    shutdown(sock, SHUT_RD) < 0)
		return -errno;
	return sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 0);
}

static int reserve(const struct publish *rule, const struct address *address)
{
	int domain = ip_is_v4(&address->ip) ? AF_INET : AF_INET6;
	cleanup_close int sock = or_errno(socket(domain, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP));
	int r = sock;

	if (r >= 0 && domain == AF_INET6)
		r = sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, !rule->both_families);
	if (r >= 0)
		r = sock_bind(sock, address, domain);
	if (r == -EADDRINUSE)
		r = bind_past_time_wait(sock, rule, address, domain);
	return r < 0 ? r : take_fd(&sock);
}

static int explain(const struct publish *rule, int code, struct b4ns_error *error)
{
	struct address shown = rule->host;

	if (rule->both_families)
		shown.ip = ip_any(true);

	const struct address_text name = address_format(&shown);
	switch (code) {
	case -EACCES:
		return error_set(error, code,
				 "cannot publish %s: permission denied (this port needs "
				 "net.ipv4.ip_unprivileged_port_start=%u)",
				 name.text, shown.port);
	case -EADDRINUSE:
		return error_set(
			error, code,
			"cannot publish %s: address already in use (stop what holds it, or "
			"choose another host port)",
			name.text);
	case -EADDRNOTAVAIL:
		return error_set(error, code, "cannot publish %s: the host has no such address",
				 name.text);
	default:
		return error_set(error, code, "cannot publish %s: %s", name.text, strerror(-code));
	}
}

int b4ns_policy_reserve(struct b4ns_policy *policy, struct b4ns_error *error)
{
	for (size_t i = 0; !policy->ignore_bind && i < policy->publish_count; i++) {
		struct publish *rule = &policy->publishes[i];

		if (rule->reservation >= 0)
			continue;

		int r = reserve(rule, &rule->host);
		if (r == -EAFNOSUPPORT && rule->both_families)
			r = reserve(rule, &(struct address){ ip_any(true), rule->host.port });
		if (r < 0)
			return explain(rule, r, error);
		rule->reservation = r;
	}
	return 0;
}
