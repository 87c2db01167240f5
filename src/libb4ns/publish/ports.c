/* SPDX-License-Identifier: MIT */
#include "ports.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/sock.h"
#include "base/unix_path.h"

static int take_name(const struct publish *rule, const char *purpose)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	struct address_text what = address_format(&rule->host);

	if (rule->path) {
		uint64_t hash = 0; /* the path itself may not fit */

		for (const char *c = rule->path; *c; c++)
			hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
		snprintf(what.text, sizeof(what.text), "%" PRIx64, hash);
	}

	int length = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "b4ns/%s/%s%s",
			      rule->path  ? "unix"
			      : rule->udp ? "udp"
					  : "tcp",
			      what.text, purpose);
	cleanup_close int lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (lock < 0 || bind(lock, (struct sockaddr *)&name,
			     offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0)
		return -errno;
	return take_fd(&lock);
}

int port_lock(const struct publish *rule)
{
	return take_name(rule, "");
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

/* With `joins`, it may share the port with sockets that have SO_REUSEADDR and do not listen. */
static int occupy_at(const struct publish *rule, const struct address *address, bool joins)
{
	int domain = ip_is_v4(&address->ip) ? AF_INET : AF_INET6;
	cleanup_close int sock =
		or_errno(socket(domain, (rule->udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0));
	int r = sock;

	if (r >= 0 && domain == AF_INET6)
		r = sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, !rule->both_families);
	if (r >= 0 && joins)
		r = sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	if (r >= 0)
		r = sock_bind(sock, address, domain);
	if (r == -EADDRINUSE && !rule->udp && !joins)
		r = bind_past_time_wait(sock, rule, address, domain);
	return r < 0 ? r : take_fd(&sock);
}

/* Returns a socket that is bound to the rule's port. */
static int occupy(const struct publish *rule, bool joins)
{
	int r = occupy_at(rule, &rule->host, joins);

	return r == -EAFNOSUPPORT && rule->both_families
		       ? occupy_at(rule, &(struct address){ ip_any(true), rule->host.port }, joins)
		       : r;
}

int port_check_free(const struct publish *rule)
{
	if (rule->path)
		return path_clear(rule->path, -1);

	bool tcp = !rule->udp;
	if (tcp)
		port_set_open(rule, true);

	cleanup_close int sock = occupy(rule, tcp);
	if (tcp)
		port_set_open(rule, false);
	return sock < 0 ? sock : 0;
}

void port_close_if_abandoned(const struct publish *rule)
{
	bool open = sock_get(rule->reservation, SOL_SOCKET, SO_REUSEADDR) > 0;
	cleanup_close int lock = open ? port_lock(rule) : -1;

	if (lock >= 0)
		port_set_open(rule, false);
}

static int reserve(const struct publish *rule)
{
	if (!rule->udp && !rule->path)
		return occupy(rule, false);

	cleanup_close int name = take_name(rule, "/reserved");
	int r = name < 0 ? name : port_check_free(rule);
	return r < 0 ? r : take_fd(&name);
}

static int explain(const struct publish *rule, int code, struct b4ns_error *error)
{
	struct address shown = rule->host;
	const char *cause = strerror(-code);
	char low_port[96];

	if (rule->both_families)
		shown.ip = ip_any(true);
	snprintf(low_port, sizeof(low_port),
		 "permission denied (this port needs net.ipv4.ip_unprivileged_port_start=%u)",
		 shown.port);
	if (code == -EACCES && !rule->path)
		cause = low_port;
	else if (code == -EADDRINUSE)
		cause = rule->path ? "a live socket or another kind of file is there"
				   : "address already in use (stop what holds it, or choose "
				     "another host port)";
	else if (code == -EADDRNOTAVAIL)
		cause = "the host has no such address";
	return error_set(error, code, "cannot publish %s%s: %s",
			 rule->path ?: address_format(&shown).text, rule->udp ? "/udp" : "", cause);
}

int port_check_outbound(const struct b4ns_policy *policy, struct b4ns_error *error)
{
	for (int v4 = 0; v4 <= 1; v4++) {
		const struct in6_addr *ip = policy_outbound(policy, v4);
		cleanup_close int sock = ip ? occupy(&(struct publish){ { *ip } }, false) : -1;
		char text[INET6_ADDRSTRLEN];

		if (ip && sock < 0)
			return error_set(error, sock, "cannot use --outbound-addr %s: %s",
					 inet_ntop(v4 ? AF_INET : AF_INET6,
						   ip->s6_addr + (v4 ? 12 : 0), text, sizeof(text)),
					 sock == -EADDRNOTAVAIL ? "the host has no such address"
								: strerror(-sock));
	}
	return 0;
}

/* Not in the parser, where --udp may be yet to come. */
static int check_udp(const struct b4ns_policy *policy, struct b4ns_error *error)
{
	for (size_t i = 0; !policy->settings.udp && i < policy_published(policy); i++)
		if (policy->publishes[i].udp)
			return error_set(error, -EINVAL,
					 "cannot publish %u/udp without --udp: a UDP socket of the "
					 "host can reach the host's loopback",
					 policy->publishes[i].host.port);
	return 0;
}

int ports_reserve(struct b4ns_policy *policy, struct b4ns_error *error)
{
	if (check_udp(policy, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < policy_published(policy); i++) {
		struct publish *rule = &policy->publishes[i];
		int r = rule->reservation < 0 ? reserve(rule) : rule->reservation;

		if (r < 0)
			return explain(rule, r, error);
		rule->reservation = r;
	}
	return 0;
}

int b4ns_policy_reserve(struct b4ns_policy *policy, struct b4ns_error *error)
{
	return ports_reserve(policy, error) ?: port_check_outbound(policy, error);
}

void b4ns_policy_unreserve(struct b4ns_policy *policy)
{
	for (size_t i = 0; i < policy->publish_count; i++)
		close_fd(&policy->publishes[i].reservation);
}

static bool same_place(const struct publish *a, const struct publish *b)
{
	return address_equal(&a->host, &b->host) && a->both_families == b->both_families &&
	       a->udp == b->udp && strcmp(a->path ?: "", b->path ?: "") == 0;
}

int b4ns_policy_inherit(struct b4ns_policy *policy, const struct b4ns_policy *old,
			struct b4ns_error *error)
{
	if (policy_check_links(policy, old, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < policy->publish_count; i++) {
		struct publish *rule = &policy->publishes[i];

		for (size_t j = 0; rule->reservation < 0 && j < old->publish_count; j++) {
			if (old->publishes[j].reservation < 0 ||
			    !same_place(rule, &old->publishes[j]))
				continue;
			rule->reservation =
				fcntl(old->publishes[j].reservation, F_DUPFD_CLOEXEC, 0);
			if (rule->reservation < 0)
				return explain(rule, -errno, error);
		}
	}
	return 0;
}
