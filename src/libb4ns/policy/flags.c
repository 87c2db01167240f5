/* SPDX-License-Identifier: MIT */
/* From the text of a policy flag to rules. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/policy_flags.h"
#include "config.h"
#include "policy.h"
#include "values.h"

#define VALUE_MAX (256 * 1024UL)

struct parse {
	struct b4ns_policy *policy;
	bool in_file;
	struct address service; /* of the route that this value is listing; port 0 before it */
};

/* A parser returns NULL, or what is wrong with the item, which it may have cut up. */
typedef const char *parser(struct parse *parse, char *item);

/* Evaluates to NULL, or the problem. */
#define append(array, count, element)                                                              \
	({                                                                                         \
		__typeof__(array) grown = reallocarray(array, (count) + 1, sizeof(*grown));        \
		if (grown)                                                                         \
			((array) = grown)[(count)++] = (element);                                  \
		grown ? NULL : value_no_memory;                                                     \
	})

static const char *add_publish(struct b4ns_policy *policy, struct publish *rule)
{
	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *old = &policy->publishes[i];
		bool same_path = old->path && rule->path && !strcmp(old->path, rule->path);
		bool on_ports = !old->path && !rule->path;

		if (old->udp != rule->udp || (!old->both_families && !rule->both_families &&
					      ip_is_v4(&old->host.ip) != ip_is_v4(&rule->host.ip)))
			continue;
		if (old->port == rule->port &&
		    (same_path || (on_ports && address_equal(&old->host, &rule->host) &&
				   old->both_families == rule->both_families)))
			return NULL;
		if (old->port == rule->port)
			return "the container port is already published, and one socket listens "
			       "in one place";
		if (same_path)
			return "the path is already published";
		if (on_ports && old->host.port == rule->host.port &&
		    (ip_is_any(&old->host.ip) || ip_is_any(&rule->host.ip) ||
		     ip_equal(&old->host.ip, &rule->host.ip)))
			return "the host port is already published";
	}
	if (policy->publish_count == POLICY_PUBLISH_MAX)
		return "more than 4096 published ports";

	const char *problem = append(policy->publishes, policy->publish_count, *rule);
	rule->path = problem ? rule->path : NULL;
	return problem;
}

static const char *publish_on_path(struct parse *parse, struct publish *rule, char *path,
				   uint16_t last)
{
	const char *problem =
		rule->udp || last != rule->port
			? "a Unix socket stands for one TCP port"
			: value_path(path, !parse->in_file, &rule->path, &rule->linked);

	problem = problem ?: add_publish(parse->policy, rule);
	free(rule->path);
	return problem;
}

static bool is_in_range(const struct publish *old, const struct publish *first, uint16_t last)
{
	return !old->path && old->udp == first->udp && old->port >= first->port &&
	       old->port <= last && old->host.port - old->port == first->host.port - first->port &&
	       old->both_families == first->both_families &&
	       ip_equal(&old->host.ip, &first->host.ip);
}

/* One pass finds the ports that are repeated, where add_publish would make one for each. */
static const char *add_range(struct b4ns_policy *policy, const struct publish *first, uint16_t last)
{
	uint64_t repeated[(UINT16_MAX + 1) / 64] = { 0 };

	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *old = &policy->publishes[i];

		if (is_in_range(old, first, last))
			repeated[old->port / 64] |= UINT64_C(1) << old->port % 64;
	}
	for (unsigned port = first->port; port <= last; port++) {
		if (repeated[port / 64] & UINT64_C(1) << port % 64)
			continue;

		struct publish rule = *first;

		rule.port = port;
		rule.host.port += port - first->port;

		const char *problem = add_publish(policy, &rule);
		if (problem)
			return problem;
	}
	return NULL;
}

static const char *publish_on_ports(struct parse *parse, struct publish *rule, char *host,
				    uint16_t last)
{
	char *ports = value_cut_last(host, ':');
	uint16_t host_last;
	const char *problem = value_ports(ports ?: host, &rule->host.port, &host_last);

	if (!problem && last - rule->port != host_last - rule->host.port)
		return "the two port ranges differ in length";
	if (!problem && ports)
		problem = value_ip(host, &rule->host.ip);
	if (!problem && ip_is_scoped(&rule->host.ip) && !ip_is_any(&rule->host.ip) &&
	    !ip_is_loopback(&rule->host.ip))
		return "a link-local or multicast host address cannot be published";
	rule->both_families = !ports;
	return problem ?: add_range(parse->policy, rule, last);
}

static const char *parse_publish(struct parse *parse, char *item)
{
	struct publish rule = { .both_families = true, .reservation = -1 };
	char *path = value_after_unix(item), *ports = value_cut_last(path ?: item, ':');
	const char *protocol = ports ? value_cut_last(ports, '/') : NULL;
	uint16_t last;

	if (!ports)
		return "expected [HOST_IP:]HOST_PORT:PORT, as in 8080:80, or unix:PATH:PORT";
	rule.udp = protocol && strcasecmp(protocol, "udp") == 0;
	if (protocol && !rule.udp && strcasecmp(protocol, "tcp") != 0)
		return "only TCP and UDP ports can be published";
	return value_ports(ports, &rule.port, &last)
		       ?: (path ? publish_on_path : publish_on_ports)(parse, &rule, path ?: item,
								      last);
}

static const char *parse_ignore(struct parse *parse, char *item)
{
	struct b4ns_policy *policy = parse->policy;
	struct subnet subnet;

	if (strcasecmp(item, "auto") == 0) {
		policy->settings.ignore_auto = true;
		return NULL;
	}
	if (policy->ignored_count == POLICY_IGNORE_MAX)
		return "more than 4096 ignored subnets";
	return value_subnet(item, &subnet) ?: append(policy->ignored, policy->ignored_count, subnet);
}

static const char *add_egress(struct egress *egress, struct egress_rule rule, struct subnet subnet)
{
	if (egress->count == EGRESS_MAX)
		return "more than 65536 egress rules";
	rule.subnet = subnet;
	rule.text = strdup(rule.text);
	return !rule.text || egress_add(egress, rule) < 0 ? value_no_memory : NULL;
}

static const char *parse_egress(struct egress *egress, char *item, bool allow)
{
	struct egress_rule rule = { .last_port = UINT16_MAX, .allow = allow };
	struct subnet subnet = { .bits = EGRESS_HOST };
	const char *colon = strrchr(item, ':'), *bracket = strrchr(item, ']'), *problem = NULL;
	const char *address_end = bracket ?: strchr(item, '/');

	if (asprintf(&rule.text, "--%s %s", allow ? "allow" : "deny", item) < 0)
		return value_no_memory;

	cleanup_free char *text = rule.text;

	/* The last colon of a bare IPv6 address is its own. */
	if (colon && (address_end ? colon > address_end : colon == strchr(item, ':')))
		problem = value_ports(value_cut_last(item, ':'), &rule.first_port, &rule.last_port);
	if (problem)
		return problem;
	item = value_trim(item);
	if (strcasecmp(item, "any") == 0)
		return add_egress(egress, rule, (struct subnet){ ip_any(true), IPV4_PREFIX_BITS })
			       ?: add_egress(egress, rule, (struct subnet){ ip_any(false), 0 });
	if (strcasecmp(item, "host") != 0)
		problem = value_subnet(item, &subnet);
	return problem ?: add_egress(egress, rule, subnet);
}

static const char *parse_allow(struct parse *parse, char *item)
{
	return parse_egress(&parse->policy->egress, item, true);
}

static const char *parse_deny(struct parse *parse, char *item)
{
	return parse_egress(&parse->policy->egress, item, false);
}

static const char *parse_routed_address(char *text, struct address *address)
{
	const char *problem = value_address(text, address);

	return !problem && ip_is_scoped(&address->ip) && !ip_is_loopback(&address->ip)
		       ? "a route cannot have a wildcard, link-local or multicast address"
		       : problem;
}

static const char *parse_route(struct parse *parse, char *item)
{
	struct b4ns_policy *policy = parse->policy;
	char *equals = value_after_unix(item) ? NULL : strchr(item, '=');
	const char *problem = NULL;

	if (equals) {
		*equals = '\0';
		problem = parse_routed_address(item, &parse->service);
		item = value_trim(equals + 1);
	}
	if (problem || !parse->service.port || !*item)
		return problem ?: "expected ADDR:PORT=TARGET, as in 10.96.0.1:80=127.0.0.1:8080";
	if (policy->target_count == POLICY_TARGETS_MAX)
		return "more than 4096 route targets";

	struct target target = { parse->service };
	char *path = value_after_unix(item);
	problem = path ? value_path(path, !parse->in_file, &target.path, &target.linked)
		       : parse_routed_address(item, &target.to);
	problem = problem ?: append(policy->targets, policy->target_count, target);
	if (problem)
		free(target.path);
	return problem;
}

static const char *parse_outbound_addr(struct parse *parse, char *item)
{
	struct subnet given;

	if (strchr(item, '/') || value_subnet(item, &given) || ip_is_scoped(&given.ip))
		return "expected an address of the host that is not loopback or link-local";

	struct in6_addr *outbound = &parse->policy->settings.outbound[ip_is_v4(&given.ip)];
	if (!ip_is_any(outbound) && !ip_equal(outbound, &given.ip))
		return "there is already another for this IP version";
	*outbound = given.ip;
	return NULL;
}

static const char *parse_ignore_bind(struct parse *parse, char *item)
{
	return value_bool(item, &parse->policy->settings.ignore_bind);
}

static const char *parse_udp(struct parse *parse, char *item)
{
	return value_bool(item, &parse->policy->settings.udp);
}

#define FLAG_ROW(id, name_, letter, value_name, help)                                              \
	{ .name = (name_), .is_bool = (value_name) == NULL, .parse = parse_##id },

static const struct flag {
	const char *name;
	bool is_bool;
	parser *parse;
} flags[] = { POLICY_FLAGS(FLAG_ROW) };

static const char *check_promises(const struct b4ns_policy *policy)
{
	return policy->settings.udp && b4ns_policy_restricts(policy)
		       ? "a UDP socket of the host can send anywhere, so --allow and --deny would "
			 "not hold: leave out the rules, or --udp"
		       : NULL;
}

static int parse_list(struct parse *parse, const struct flag *flag, const char *value,
		      struct b4ns_error *error)
{
	cleanup_free char *copy = strdup(value);
	bool empty = true;

	if (!copy)
		return error_set(error, -ENOMEM, "%s", value_no_memory);
	for (char *rest = copy; rest;) {
		char *item = value_trim(strsep(&rest, ","));
		int length = (int)strnlen(item, 200);
		const char *problem =
			length ? flag->parse(parse, item) ?: check_promises(parse->policy) : NULL;

		if (problem)
			return error_set(error, problem == value_no_memory ? -ENOMEM : -EINVAL,
					 "--%s '%.*s': %s", flag->name, length,
					 value + (item - copy), problem);
		empty &= length == 0;
	}
	return empty ? error_set(error, -EINVAL, "--%s needs a value", flag->name) : 0;
}

static int apply(struct parse parse, const char *name, const char *value, struct b4ns_error *error)
{
	const struct flag *flag = flags;

	while (strcasecmp(flag->name, name) != 0)
		if (++flag == flags + ARRAY_SIZE(flags))
			return error_set(error, -ENOENT, "unknown policy flag --%.100s", name);
	if (value && strnlen(value, VALUE_MAX + 1) > VALUE_MAX)
		return error_set(error, -EINVAL, "--%s: the value is over 256 KiB", flag->name);
	if (!value)
		value = flag->is_bool ? "true" : "";
	return parse_list(&parse, flag, value, error);
}

static int apply_line(void *policy, const char *name, const char *value, struct b4ns_error *error)
{
	if (strcasecmp(name, "config") == 0)
		return error_set(error, -EINVAL, "one file cannot name another: repeat --config");
	return apply((struct parse){ policy, true }, name, value, error);
}

/* Parsers only append, so the old counts undo them. */
static void undo(struct b4ns_policy *policy, const struct b4ns_policy *before)
{
	policy_truncate(policy, before);
	policy->settings = before->settings;
}

int b4ns_policy_set(struct b4ns_policy *policy, const char *name, const char *value,
		    struct b4ns_error *error)
{
	const struct b4ns_policy before = *policy;
	int r = strcasecmp(name, "config") == 0
			? config_read(value, apply_line, policy, error)
			: apply((struct parse){ policy }, name, value, error);

	if (r < 0)
		undo(policy, &before);
	return r;
}

int b4ns_policy_parse(struct b4ns_policy *policy, const char *name, const char *text, size_t length,
		      struct b4ns_error *error)
{
	const struct b4ns_policy before = *policy;
	int r = config_parse(name, text, length, apply_line, policy, error);

	if (r < 0)
		undo(policy, &before);
	return r;
}
