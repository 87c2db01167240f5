/* SPDX-License-Identifier: MIT */
/* Reservations and locks of published ports, and the public functions that make and keep them. */
#include "ports.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/sock.h"
#include "base/unix_path.h"

/* Binds an abstract name that stands for the rule's port or path, and returns the socket. */
static int bind_abstract_name(const struct publish *rule, const char *suffix)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	char *text = name.sun_path + 1;
	size_t room = sizeof(name.sun_path) - 1;

	if (rule->path) /* which itself may not fit */
		snprintf(text, room, "b4ns/unix/%" PRIx64 "%s",
			 digest_add(0, rule->path, strlen(rule->path)), suffix);
	else
		snprintf(text, room, "b4ns/%s/%s%s", rule->udp ? "udp" : "tcp",
			 address_format(&rule->host).text, suffix);

	socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text);
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (sock < 0 || bind(sock, (struct sockaddr *)&name, length) < 0)
		return -errno;
	return take_fd(&sock);
}

int port_lock(const struct publish *rule)
{
	return bind_abstract_name(rule, "");
}

int port_allow_bind(const struct publish *rule)
{
	return sock_set(rule->reservation, SOL_SOCKET, SO_REUSEADDR, 1);
}

void port_forbid_bind(const struct publish *rule)
{
	sock_set(rule->reservation, SOL_SOCKET, SO_REUSEADDR, 0);
}

/*
 * Connections of an earlier run may linger on the port, and only SO_REUSEADDR
 * gets past them. But a bind with it can skip the kernel's conflict check, and
 * lets later ones skip it too (fastreuse). listen checks in full and clears that.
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

enum sharing {
	EXCLUSIVE,
	SHARED, /* with sockets that have SO_REUSEADDR and do not listen */
};

static int new_bound_socket_at(const struct publish *rule, const struct address *address,
			       enum sharing sharing)
{
	int domain = ip_family(&address->ip);
	int type = rule->udp ? SOCK_DGRAM : SOCK_STREAM;
	cleanup_close int sock = or_errno(socket(domain, type | SOCK_CLOEXEC, 0));

	if (sock < 0)
		return sock;
	if (domain == AF_INET6 &&
	    sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, !rule->both_families) < 0)
		return -errno;
	if (sharing == SHARED && sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1) < 0)
		return -errno;

	int r = sock_bind(sock, address, domain);
	if (r == -EADDRINUSE && !rule->udp && sharing == EXCLUSIVE)
		r = bind_past_time_wait(sock, rule, address, domain);
	return r < 0 ? r : take_fd(&sock);
}

/* A socket that is bound to the rule's port: for IPv4 alone, if the host has no IPv6. */
static int new_bound_socket(const struct publish *rule, enum sharing sharing)
{
	const struct address ipv4 = { .ip = ip_any(true), .port = rule->host.port };
	int sock = new_bound_socket_at(rule, &rule->host, sharing);

	if (sock == -EAFNOSUPPORT && rule->both_families)
		return new_bound_socket_at(rule, &ipv4, sharing);
	return sock;
}

int port_check_free(const struct publish *rule)
{
	cleanup_close int sock = -1;

	if (rule->path)
		return path_clear(rule->path, -1);
	if (rule->udp) {
		sock = new_bound_socket(rule, EXCLUSIVE);
	} else {
		port_allow_bind(rule);
		sock = new_bound_socket(rule, SHARED);
		port_forbid_bind(rule);
	}
	return sock < 0 ? sock : 0;
}

static int bind_and_listen(int sock, const struct address *address, int domain)
{
	int r = sock_bind(sock, address, domain);

	return r < 0 ? r : or_errno(listen(sock, SOMAXCONN));
}

int port_listen(const struct publish *rule, bool v4, int domain)
{
	const struct address address = { .ip = rule->both_families ? ip_any(v4) : rule->host.ip,
					 .port = rule->host.port };
	cleanup_close int sock = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0 || sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    (domain == AF_INET6 && sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, !v4) < 0))
		return -errno;
	port_allow_bind(rule);

	int r = bind_and_listen(sock, &address, domain);

	port_forbid_bind(rule);
	return r < 0 ? r : take_fd(&sock);
}

void port_forbid_bind_if_abandoned(const struct publish *rule)
{
	if (sock_get(rule->reservation, SOL_SOCKET, SO_REUSEADDR) <= 0)
		return;

	cleanup_close int lock = port_lock(rule);
	if (lock >= 0)
		port_forbid_bind(rule);
}

/* Returns the reservation's descriptor. */
static int reserve(const struct publish *rule)
{
	if (!rule->udp && !rule->path)
		return new_bound_socket(rule, EXCLUSIVE);

	cleanup_close int name = bind_abstract_name(rule, "/reserved");
	if (name < 0)
		return name;

	int r = port_check_free(rule);
	return r < 0 ? r : take_fd(&name);
}

static int cannot_publish(const struct publish *rule, int code, struct b4ns_error *error)
{
	struct address host = rule->host;
	const char *cause = strerror(-code);
	char low_port[96];

	if (rule->path)
		return error_set(error, code, "cannot publish %s: %s", rule->path,
				 code == -EADDRINUSE
					 ? "a live socket or another kind of file is there"
					 : cause);
	if (code == -EACCES) {
		snprintf(low_port, sizeof(low_port),
			 "permission denied (this port needs "
			 "net.ipv4.ip_unprivileged_port_start=%u)",
			 host.port);
		cause = low_port;
	} else if (code == -EADDRINUSE) {
		cause = "address already in use (stop what holds it, or choose another host port)";
	} else if (code == -EADDRNOTAVAIL) {
		cause = "the host has no such address";
	}
	if (rule->both_families)
		host.ip = ip_any(true);
	return error_set(error, code, "cannot publish %s%s: %s", address_format(&host).text,
			 rule->udp ? "/udp" : "", cause);
}

static int check_outbound_address(const struct in6_addr *ip, struct b4ns_error *error)
{
	const struct publish any_port = { .host.ip = *ip };
	cleanup_close int sock = new_bound_socket(&any_port, EXCLUSIVE);

	if (sock >= 0)
		return 0;
	return error_set(error, sock, "cannot use outbound-addr %s: %s", ip_format(ip).text,
			 sock == -EADDRNOTAVAIL ? "the host has no such address" : strerror(-sock));
}

int ports_check_outbound(const struct b4ns_policy *policy, struct b4ns_error *error)
{
	for (int v4 = 0; v4 <= 1; v4++) {
		const struct in6_addr *ip = policy_outbound(policy, v4);
		int r = ip ? check_outbound_address(ip, error) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

int ports_reserve(struct b4ns_policy *policy, struct b4ns_error *error)
{
	for (size_t i = 0; i < policy_publish_count(policy); i++) {
		struct publish *rule = &policy->publishes[i];

		if (rule->reservation >= 0 || publish_is_relayed(policy, rule))
			continue;

		int r = reserve(rule);
		if (r < 0)
			return cannot_publish(rule, r, error);
		rule->reservation = r;
	}
	return 0;
}

int b4ns_policy_reserve(struct b4ns_policy *policy, struct b4ns_error *error)
{
	int r = ports_reserve(policy, error);

	if (r < 0)
		return r;
	return ports_check_outbound(policy, error);
}

void b4ns_policy_unreserve(struct b4ns_policy *policy)
{
	for (size_t i = 0; i < policy->publish_count; i++)
		close_fd(&policy->publishes[i].reservation);
}

static bool same_host_end(const struct publish *a, const struct publish *b)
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

		if (publish_is_relayed(policy, rule))
			continue;
		for (size_t j = 0; rule->reservation < 0 && j < old->publish_count; j++) {
			if (old->publishes[j].reservation < 0 ||
			    !same_host_end(rule, &old->publishes[j]))
				continue;
			rule->reservation =
				fcntl(old->publishes[j].reservation, F_DUPFD_CLOEXEC, 0);
			if (rule->reservation < 0)
				return cannot_publish(rule, -errno, error);
		}
	}
	return 0;
}
