/* SPDX-License-Identifier: MIT */
/* Follows a packet's way: the container's routes, the engine's bridge if any, the forwarder. */
#include "paths.h"

#include <linux/rtnetlink.h>
#include <string.h>

#include "base/cleanup.h"
#include "route.h"
#include "syn_probe.h"

#define HTTPS_PORT 443
#define PROBE_WAIT_MS 5
#define PROBE_WAITS 200

static int answer(struct b4ns_path *path, int kind, const char *why)
{
	*path = (struct b4ns_path){ .kind = kind, .why = why };
	return 0;
}

static const struct translation *find_translation(const struct forwarder *forwarder,
						  const struct in6_addr *ip)
{
	for (size_t i = 0; i < forwarder->translation_count; i++)
		if (subnet_contains(&forwarder->translations[i].from, ip))
			return &forwarder->translations[i];
	return NULL;
}

static bool is_name_server(const struct forwarder *forwarder, const struct in6_addr *ip)
{
	for (size_t i = 0; i < forwarder->name_server_count; i++)
		if (ip_equal(&forwarder->name_servers[i], ip))
			return true;
	return false;
}

/*
 * Answers for the addresses that mean something only on the engine's network, and returns false for
 * any other. B4NS_PATH_PRIVATE is exempt from the denial that an --allow implies, and
 * add_implied_denial in b4ns-network's firewall.c must agree with it.
 */
static bool find_internal_path(const struct paths *paths, const struct address *to,
			       struct b4ns_path *path)
{
	const struct forwarder *forwarder = &paths->network.forwarder;
	const struct translation *translation = find_translation(forwarder, &to->ip);
	bool is_query = to->port == DNS_PORT;

	if (translation) {
		answer(path, B4NS_PATH_INSIDE, "the engine's address for the host");
		path->is_host = true;
		memcpy(path->translated, &translation->to, sizeof(path->translated));
		return true;
	}
	if (network_is_private(&paths->network, &to->ip)) {
		answer(path, is_query && !paths->dns ? B4NS_PATH_INSIDE : B4NS_PATH_PRIVATE,
		       "its own subnet");
		return true;
	}
	if (is_name_server(forwarder, &to->ip)) {
		answer(path, is_query && paths->dns ? B4NS_PATH_PRIVATE : B4NS_PATH_INSIDE,
		       "the engine's name server");
		return true;
	}
	if (forwarder->has_subnet && subnet_contains(&forwarder->subnet, &to->ip)) {
		answer(path, B4NS_PATH_INSIDE, "the forwarder's subnet");
		return true;
	}
	return false;
}

static bool is_uplink(const struct network_info *network, int link)
{
	for (size_t i = 0; i < network->uplink_count; i++)
		if (network->uplinks[i] == link)
			return true;
	return false;
}

static bool forwarder_drops(const struct forwarder *forwarder, const struct address *to, int type)
{
	if (type == SOCK_STREAM ? forwarder->no_tcp : forwarder->no_udp)
		return true;
	return ip_is_v4(&to->ip) ? forwarder->no_ipv4 : forwarder->no_ipv6;
}

/*
 * The kernel delivers or drops a probe before sendto returns, unless it must first resolve the
 * bridge's link address. So we wait only during that. Giving up early would leave the connection
 * unswitched.
 */
static enum syn_probe_result send_probe(struct paths *paths, const struct route *to_bridge,
					const struct address *to)
{
	const struct syn_probe probe = {
		.serial = ++paths->probe_serial,
		.source = to_bridge->source,
		.to = *to,
	};
	int raw = paths->fds[ip_is_v4(&to->ip) ? NETWORK_FD_RAW_IPV4 : NETWORK_FD_RAW_IPV6];
	int trace = paths->fds[NETWORK_FD_ENGINE_TRACE];
	bool resolving = true;

	if (syn_probe_send(&probe, raw, trace) < 0)
		return SYN_PROBE_UNSEEN;

	enum syn_probe_result result = syn_probe_await(&probe, trace, 0);

	for (int i = 0; result == SYN_PROBE_UNSEEN && resolving && i < PROBE_WAITS; i++) {
		struct next_hop bridge =
			route_next_hop(paths->fds[NETWORK_FD_ROUTES], to_bridge, &to->ip);

		resolving = bridge.state == NUD_INCOMPLETE;
		result = syn_probe_await(&probe, trace, PROBE_WAIT_MS);
	}
	return result;
}

/* The part of the way that is in the engine's namespace, from the bridge to the forwarder. */
static int follow_engine_routes(struct paths *paths, const struct route *to_bridge,
				const struct address *to, int type, struct b4ns_path *path)
{
	struct route route;
	int r = route_get(paths->fds[NETWORK_FD_ENGINE_ROUTES], to, type, &route);

	if (r < 0)
		return r;
	if (route.type == RTN_UNREACHABLE)
		return answer(path, B4NS_PATH_CLOSED, "its engine has no route out");
	if (route.type != RTN_UNICAST || route.link != paths->network.tap)
		return answer(path, B4NS_PATH_INSIDE, "another network of its engine");

	enum syn_probe_result result = send_probe(paths, to_bridge, to);

	if (result == SYN_PROBE_DIVERTED)
		return answer(path, B4NS_PATH_INSIDE,
			      "its engine redirects or does not masquerade it");
	if (result == SYN_PROBE_UNSEEN)
		return answer(path, B4NS_PATH_CLOSED, "its engine's firewall does not let it out");
	return answer(path, B4NS_PATH_OUTSIDE, NULL);
}

static int follow_routes(struct paths *paths, const struct address *to, int type,
			 struct b4ns_path *path)
{
	const struct network_info *network = &paths->network;
	struct route route;

	if (paths->left_alone)
		return answer(path, B4NS_PATH_INSIDE, paths->left_alone);
	if (ip_is_scoped(&to->ip))
		return answer(path, B4NS_PATH_INSIDE, "a local address");

	int r = route_get(paths->fds[NETWORK_FD_ROUTES], to, type, &route);

	if (r < 0)
		return r;
	if (route.type == RTN_UNREACHABLE)
		return answer(path, B4NS_PATH_CLOSED, "its network has no route out");
	if (route.type != RTN_UNICAST || !is_uplink(network, route.link))
		return answer(path, B4NS_PATH_INSIDE, "its route leads into a tunnel");
	if (forwarder_drops(&network->forwarder, to, type))
		return answer(path, B4NS_PATH_CLOSED, "its forwarder does not carry the protocol");
	if (network->kind == NETWORK_BRIDGED)
		return follow_engine_routes(paths, &route, to, type, path);
	return answer(path, B4NS_PATH_OUTSIDE, NULL);
}

/* The cache is direct-mapped, by the last 32 bits of the address and the port. */
static struct cached_path *cache_slot(struct paths *paths, const struct address *to)
{
	uint32_t hash = ntohl(to->ip.s6_addr32[3]) * 31 + to->port;

	return &paths->cache[hash % ARRAY_SIZE(paths->cache)];
}

int paths_find(struct paths *paths, const struct address *to, int type, struct b4ns_path *path)
{
	struct cached_path *cached = cache_slot(paths, to);

	if (cached->generation == paths->generation && cached->type == type &&
	    address_equal(&cached->to, to)) {
		*path = cached->path;
		return 0;
	}
	*path = (struct b4ns_path){ .kind = B4NS_PATH_NONE };
	if (find_internal_path(paths, to, path))
		return 0;

	int r = follow_routes(paths, to, type, path);

	if (r < 0)
		return r;
	*cached = (struct cached_path){
		.generation = paths->generation,
		.to = *to,
		.type = type,
		.path = *path,
	};
	return 0;
}

int paths_find_outside(struct paths *paths, int type, struct b4ns_path *path)
{
	const struct address far_ipv4 = { .ip = ip_far(true), .port = HTTPS_PORT };
	const struct address far_ipv6 = { .ip = ip_far(false), .port = HTTPS_PORT };
	struct b4ns_path ipv6_path;
	int r = paths_find(paths, &far_ipv4, type, path);

	if (r < 0 || path->kind != B4NS_PATH_CLOSED)
		return r;
	r = paths_find(paths, &far_ipv6, type, &ipv6_path);
	if (r < 0)
		return r;
	if (ipv6_path.kind != B4NS_PATH_CLOSED)
		*path = ipv6_path;
	return 0;
}
