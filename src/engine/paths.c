/* SPDX-License-Identifier: MIT */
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
	*path = (struct b4ns_path){ kind, .why = why };
	return 0;
}

/* Addresses that mean something only on the engine's network. Returns whether `to` is one. */
static bool find_engines_own(const struct survey *survey, const struct address *to, bool dns,
			     struct b4ns_path *path)
{
	const struct forwarder *forwarder = &survey->forwarder;
	bool is_query = to->port == DNS_PORT;

	for (size_t i = 0; i < forwarder->translation_count; i++) {
		if (subnet_contains(&forwarder->translations[i].from, &to->ip)) {
			*path = (struct b4ns_path){ B4NS_PATH_INSIDE, true,
						    .why = "the engine's address for the host" };
			memcpy(path->translated, &forwarder->translations[i].to,
			       sizeof(path->translated));
			return true;
		}
	}
	for (size_t i = 0; i < forwarder->name_server_count; i++)
		if (ip_equal(&forwarder->name_servers[i], &to->ip))
			answer(path, is_query && dns ? B4NS_PATH_PRIVATE : B4NS_PATH_INSIDE,
			       "the engine's name server");
	for (size_t i = 0; i < survey->private_count; i++)
		if (subnet_contains(&survey->private[i], &to -> ip))
			answer(path, is_query && !dns ? B4NS_PATH_INSIDE : B4NS_PATH_PRIVATE,
			       "its own subnet");
	if (!path->kind && forwarder->has_subnet && subnet_contains(&forwarder->subnet, &to->ip))
		answer(path, B4NS_PATH_INSIDE, "the forwarder's subnet");
	return path->kind != B4NS_PATH_NONE;
}

static bool is_exit(const struct survey *survey, int link)
{
	for (size_t i = 0; i < survey->exit_count; i++)
		if (survey->exits[i] == link)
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
 * The kernel delivers or drops a probe within our send, unless it must first ask for the bridge's
 * link address. Only then is it worth waiting. To give up early leaves a connection unswitched.
 */
static enum syn_probe_result send_probe(struct paths *paths, const struct route *to_bridge,
					const struct address *to)
{
	const struct syn_probe probe = { ++paths->probe_serial, to_bridge->source, *to };
	int raw = paths->fds[ip_is_v4(&to->ip) ? SURVEY_RAW_IPV4 : SURVEY_RAW_IPV6];
	int trace = paths->fds[SURVEY_ENGINE_TRACE];
	bool resolving = true;

	if (syn_probe_send(&probe, raw, trace) < 0)
		return SYN_PROBE_UNSEEN;

	enum syn_probe_result result = syn_probe_await(&probe, trace, 0);

	for (int i = 0; result == SYN_PROBE_UNSEEN && resolving && i < PROBE_WAITS; i++) {
		resolving = route_is_resolving(paths->fds[SURVEY_ROUTES], to_bridge, &to->ip);
		result = syn_probe_await(&probe, trace, PROBE_WAIT_MS);
	}
	return result;
}

/* From the bridge to the forwarder. */
static int cross_engine(struct paths *paths, const struct route *to_bridge,
			const struct address *to, int type, struct b4ns_path *path)
{
	struct route route;
	int r = route_get(paths->fds[SURVEY_ENGINE_ROUTES], to, type, &route);

	if (r < 0)
		return r;
	if (route.type == RTN_UNREACHABLE)
		return answer(path, B4NS_PATH_CLOSED, "its engine has no route out");
	if (route.type != RTN_UNICAST || route.link != paths->survey.tap)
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
	const struct survey *survey = &paths->survey;
	struct route route;

	if (paths->left_alone)
		return answer(path, B4NS_PATH_INSIDE, paths->left_alone);
	if (ip_is_scoped(&to->ip))
		return answer(path, B4NS_PATH_INSIDE, "a local address");

	int r = route_get(paths->fds[SURVEY_ROUTES], to, type, &route);

	if (r < 0)
		return r;
	if (route.type == RTN_UNREACHABLE)
		return answer(path, B4NS_PATH_CLOSED, "its network has no route out");
	if (route.type != RTN_UNICAST || !is_exit(survey, route.link))
		return answer(path, B4NS_PATH_INSIDE, "its route leads into a tunnel");
	if (forwarder_drops(&survey->forwarder, to, type))
		return answer(path, B4NS_PATH_CLOSED, "its forwarder does not carry the protocol");
	if (survey->kind == NETWORK_BRIDGED)
		return cross_engine(paths, &route, to, type, path);
	return answer(path, B4NS_PATH_OUTSIDE, NULL);
}

int paths_find(struct paths *paths, const struct address *to, int type, struct b4ns_path *path)
{
	size_t slot = (ntohl(to->ip.s6_addr32[3]) * 31 + to->port) % ARRAY_SIZE(paths->cache);
	struct cached_path *cached = &paths->cache[slot];

	if (cached->generation == paths->generation && cached->type == type &&
	    address_equal(&cached->to, to)) {
		*path = cached->path;
		return 0;
	}
	*path = (struct b4ns_path){ B4NS_PATH_NONE };
	if (find_engines_own(&paths->survey, to, paths->dns, path))
		return 0;

	int r = follow_routes(paths, to, type, path);

	if (r == 0)
		*cached = (struct cached_path){ paths->generation, *to, type, *path };
	return r;
}

int paths_find_outside(struct paths *paths, int type, struct b4ns_path *path)
{
	struct b4ns_path ipv6;
	int r = paths_find(paths, &(struct address){ ip_far(true), HTTPS_PORT }, type, path);

	if (r < 0 || path->kind != B4NS_PATH_CLOSED)
		return r;
	r = paths_find(paths, &(struct address){ ip_far(false), HTTPS_PORT }, type, &ipv6);
	if (r == 0 && ipv6.kind != B4NS_PATH_CLOSED)
		*path = ipv6;
	return r;
}
