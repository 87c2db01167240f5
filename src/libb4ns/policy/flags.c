/* SPDX-License-Identifier: MIT */
/*
 * From the text of a policy flag to rules. Each flag in base/policy_flags.h has a parser
 * here, which is called for each item of the value's comma-separated list.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/policy_flags.h"
#include "base/server_protocol.h"
#include "config.h"
#include "destination.h"
#include "policy.h"
#include "values.h"

#define VALUE_MAX (256 * 1024UL)
#define QUOTED_LENGTH 200 /* of an item, in a message */

/* The state of parsing one value. */
struct parser {
	struct b4ns_policy *policy;
	enum path_rule paths;
	struct address service; /* of the --route whose targets are being listed; else port 0 */
	struct destination_list destinations;
};

/* Returns NULL, or what is wrong with the item. It may modify the item. */
typedef const char *item_parser(struct parser *parser, char *item);

/* Evaluates to NULL, or value_no_memory. */
#define append(array, count, element)                                                              \
	({                                                                                         \
		__typeof__(array) grown = reallocarray(array, (count) + 1, sizeof(*grown));        \
		if (grown) {                                                                       \
			(array) = grown;                                                           \
			grown[(count)++] = (element);                                              \
		}                                                                                  \
		grown ? NULL : value_no_memory;                                                    \
	})

static bool same_publish(const struct publish *a, const struct publish *b)
{
	if (a->udp != b->udp || a->port != b->port || a->forwards != b->forwards ||
	    a->any_family != b->any_family)
		return false;
	if (a->path || b->path)
		return a->path && b->path && strcmp(a->path, b->path) == 0;
	return a->both_families == b->both_families && address_equal(&a->host, &b->host);
}

static bool share_family(const struct publish *a, const struct publish *b)
{
	return a->both_families || publish_has_family(b, ip_is_v4(&a->host.ip));
}

static bool ranges_overlap(uint16_t a, uint16_t a_more, uint16_t b, uint16_t b_more)
{
	return a <= b + b_more && b <= a + a_more;
}

static bool share_container_port(const struct publish *a, const struct publish *b)
{
	return a->udp == b->udp && share_family(a, b) &&
	       ranges_overlap(a->port, a->more_ports, b->port, b->more_ports);
}

/* Why two different rules cannot both hold, or NULL. */
static const char *publish_conflict(const struct publish *a, const struct publish *b)
{
	if (a->udp != b->udp || !share_family(a, b))
		return NULL;
	if (share_container_port(a, b) && (a->path || b->path))
		return "the container port is already published, and one on a path can be nowhere "
		       "else";
	if (a->path && b->path && strcmp(a->path, b->path) == 0)
		return "the path is already published";
	if (a->path || b->path ||
	    !ranges_overlap(a->host.port, a->more_ports, b->host.port, b->more_ports))
		return NULL;
	if (ip_is_any(&a->host.ip) || ip_is_any(&b->host.ip) || ip_equal(&a->host.ip, &b->host.ip))
		return "the host port is already published";
	return NULL;
}

/* A socket listens in one place, so connections to any other are given to it at accept. */
static void note_need_of_accept(struct b4ns_policy *policy, const struct publish *rule)
{
	struct settings *settings = &policy->settings;

	if (rule->udp || rule->path)
		return;
	settings->needs_accept |= rule->forwards;
	/* The container's own IPv4 clients could not reach that address. */
	settings->wants_accept |= rule->forwards || !publish_has_family(rule, true);
	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *other = &policy->publishes[i];

		if (other->port != rule->port || other->udp || other->path)
			continue;
		settings->wants_accept = true;
		settings->needs_accept |= share_family(other, rule);
	}
}

/* A repeated rule is no error. If the rule is added, the policy takes over rule->path. */
static const char *add_publish(struct b4ns_policy *policy, struct publish *rule)
{
	const char *problem;

	for (size_t i = 0; i < policy->publish_count; i++) {
		if (same_publish(&policy->publishes[i], rule))
			return NULL;
		problem = publish_conflict(&policy->publishes[i], rule);
		if (problem)
			return problem;
		if (rule->udp && share_container_port(&policy->publishes[i], rule))
			policy->settings.repeats_udp_port = true;
	}
	if (policy->publish_count == POLICY_PUBLISH_MAX)
		return "more than 4096 published ports";
	rule->ports_before = policy_port_count(policy);
	note_need_of_accept(policy, rule);
	problem = append(policy->publishes, policy->publish_count, *rule);
	if (!problem)
		rule->path = NULL;
	return problem;
}

static bool has_bit(const uint64_t *bits, unsigned index)
{
	return bits[index / 64] & (UINT64_C(1) << (index % 64));
}

static const char *add_range(struct b4ns_policy *policy, const struct publish *first, uint16_t last)
{
	uint64_t repeated[(UINT16_MAX + 1) / 64] = { 0 }; /* a bit for each container port */

	/* One pass finds all repeats. Left to add_publish, a repeated range would be quadratic. */
	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *old = &policy->publishes[i];
		unsigned low = MAX(old->port, first->port);
		unsigned high = MIN(old->port + old->more_ports, last);

		if (low > high)
			continue;

		const struct publish ours = publish_in_range(first, low);
		const struct publish theirs = publish_in_range(old, low);

		if (!same_publish(&ours, &theirs))
			continue;
		for (unsigned port = low; port <= high; port++)
			repeated[port / 64] |= UINT64_C(1) << (port % 64);
	}
	for (unsigned port = first->port; port <= last; port++) {
		if (has_bit(repeated, port))
			continue;

		struct publish rule = publish_in_range(first, port);

		if (publish_is_relayed(policy, &rule))
			while (port < last && !has_bit(repeated, port + 1))
				port++;
		rule.more_ports = port - rule.port;

		const char *problem = add_publish(policy, &rule);

		if (problem)
			return problem;
	}
	return NULL;
}

static const char *publish_on_path(struct parser *parser, struct publish *rule, char *path,
				   uint16_t last)
{
	if (rule->udp || last != rule->port)
		return "a Unix socket stands for one TCP port";

	const char *problem = value_path(path, parser->paths, &rule->path, &rule->linked);

	if (problem)
		return problem;
	problem = add_publish(parser->policy, rule);
	free(rule->path);
	return problem;
}

/* host is [HOST_IP:]HOST_PORT. */
static const char *publish_on_ports(struct parser *parser, struct publish *rule, char *host,
				    uint16_t last)
{
	char *ports = value_cut_last(host, ':');
	const struct in6_addr *ip = &rule->host.ip;
	uint16_t host_last;
	const char *problem = value_ports(ports ?: host, &rule->host.port, &host_last);

	if (problem)
		return problem;
	if (last - rule->port != host_last - rule->host.port)
		return "the two port ranges differ in length";
	if (ports) {
		problem = value_ip(host, &rule->host.ip);
		if (problem)
			return problem;
		if (ip_is_scoped(ip) && !ip_is_any(ip) && !ip_is_loopback(ip))
			return "a link-local or multicast host address cannot be published";
		rule->both_families = false;
	}
	return add_range(parser->policy, rule, last);
}

static const char *parse_publish(struct parser *parser, char *item)
{
	struct publish rule = { .both_families = true, .reservation = -1 };
	char *path = value_after_unix(item);
	char *ports = value_cut_last(path ?: item, ':');
	bool has_host = ports != NULL;
	uint16_t last;

	if (!has_host && (path || strchr(item, '.') || !isdigit((unsigned char)*item)))
		return "expected PORT, [HOST_IP:]HOST_PORT:PORT as in 8080:80, or unix:PATH:PORT";
	if (!has_host)
		ports = item;

	const char *protocol = value_cut_last(ports, '/') ?: "tcp";

	rule.udp = strcasecmp(protocol, "udp") == 0;
	if (!rule.udp && strcasecmp(protocol, "tcp") != 0)
		return "only TCP and UDP ports can be published";

	const char *problem = value_ports(ports, &rule.port, &last);

	if (problem)
		return problem;
	if (path)
		return publish_on_path(parser, &rule, path, last);
	if (has_host)
		return publish_on_ports(parser, &rule, item, last);
	rule.host.port = rule.port;
	return add_range(parser->policy, &rule, last);
}

static const char *parse_forward(struct parser *parser, char *item)
{
	struct publish rule = { .both_families = true, .forwards = true, .reservation = -1 };
	char *ports = value_after_unix(item) ? NULL : value_cut_last(item, ':');
	uint16_t last;

	if (!ports)
		return "expected [HOST_IP:]HOST_PORT:PORT, as in 8080:80";

	const char *suffix = value_cut_last(ports, '/') ?: "tcp";

	rule.any_family = strcasecmp(suffix, "any") == 0;
	if (!rule.any_family && strcasecmp(suffix, "tcp") != 0)
		return "only TCP ports can be forwarded";

	const char *problem = value_ports(ports, &rule.port, &last);

	if (problem)
		return problem;
	return publish_on_ports(parser, &rule, item, last);
}

static const char *parse_trap_accept(struct parser *parser, char *item)
{
	return value_bool(item, &parser->policy->settings.trap_accept);
}

static const char *parse_publish_loopback(struct parser *parser, char *item)
{
	return value_bool(item, &parser->policy->settings.publish_loopback);
}

static const char *parse_ignore(struct parser *parser, char *item)
{
	struct b4ns_policy *policy = parser->policy;
	struct subnet subnet;

	if (strcasecmp(item, "auto") == 0) {
		policy->settings.ignore_auto = true;
		return NULL;
	}
	if (policy->ignored_count == POLICY_IGNORE_MAX)
		return "more than 4096 ignored subnets";

	const char *problem = value_subnet(item, &subnet);

	if (problem)
		return problem;
	return append(policy->ignored, policy->ignored_count, subnet);
}

static const char *parse_allow(struct parser *parser, char *item)
{
	return destination_parse(parser->policy, &parser->destinations, true, item);
}

static const char *parse_deny(struct parser *parser, char *item)
{
	return destination_parse(parser->policy, &parser->destinations, false, item);
}

static const char *parse_routed_address(char *text, struct address *address)
{
	const char *problem = value_address(text, address);

	if (problem)
		return problem;
	if (ip_is_scoped(&address->ip) && !ip_is_loopback(&address->ip))
		return "a route cannot have a wildcard, link-local or multicast address";
	return NULL;
}

/* An item is ADDR:PORT=TARGET, or a further TARGET for the same ADDR:PORT. */
static const char *parse_route(struct parser *parser, char *item)
{
	struct b4ns_policy *policy = parser->policy;
	char *equals = value_after_unix(item) ? NULL : strchr(item, '=');
	const char *problem;

	if (equals) {
		*equals = '\0';
		problem = parse_routed_address(item, &parser->service);
		if (problem)
			return problem;
		item = value_trim(equals + 1);
	}
	if (!parser->service.port || !*item)
		return "expected ADDR:PORT=TARGET, as in 10.96.0.1:80=127.0.0.1:8080";
	if (policy->target_count == POLICY_TARGETS_MAX)
		return "more than 4096 route targets";

	struct target target = { .service = parser->service };
	char *path = value_after_unix(item);

	if (path)
		problem = value_path(path, parser->paths, &target.path, &target.linked);
	else
		problem = parse_routed_address(item, &target.to);
	if (problem)
		return problem;
	problem = append(policy->targets, policy->target_count, target);
	if (problem)
		free(target.path);
	return problem;
}

static const char *parse_outbound_addr(struct parser *parser, char *item)
{
	struct subnet given;

	if (strchr(item, '/') || value_subnet(item, &given) || ip_is_scoped(&given.ip))
		return "expected an address of the host that is not loopback or link-local";

	struct in6_addr *outbound = &parser->policy->settings.outbound[ip_is_v4(&given.ip)];

	if (!ip_is_any(outbound) && !ip_equal(outbound, &given.ip))
		return "there is already another for this IP version";
	*outbound = given.ip;
	return NULL;
}

static const char *parse_ignore_bind(struct parser *parser, char *item)
{
	return value_bool(item, &parser->policy->settings.ignore_bind);
}

static const char *parse_early_sockets(struct parser *parser, char *item)
{
	bool on;
	const char *problem = value_bool(item, &on);

	if (!problem)
		parser->policy->settings.early_sockets = on ? EARLY_SOCKETS_ON : EARLY_SOCKETS_OFF;
	return problem;
}

static const char *parse_interface(struct parser *parser, char *item)
{
	bool on;
	const char *problem = value_bool(item, &on);

	if (!problem)
		parser->policy->settings.interface = on ? B4NS_INTERFACE_ON : B4NS_INTERFACE_OFF;
	return problem;
}

static const char *parse_udp(struct parser *parser, char *item)
{
	return value_bool(item, &parser->policy->settings.udp);
}

#define FLAG_ROW(id, name_, letter, value_name, help)                                              \
	{ .name = (name_), .is_bool = (value_name) == NULL, .parse = parse_##id },

static const struct flag {
	const char *name;
	bool is_bool;
	item_parser *parse;
} flags[] = { POLICY_FLAGS(FLAG_ROW) };

static const struct flag *find_flag(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (strcasecmp(flags[i].name, name) == 0)
			return &flags[i];
	return NULL;
}

static const char *parse_item(struct parser *parser, const struct flag *flag, char *item)
{
	const char *problem = flag->parse(parser, item);

	if (problem)
		return problem;
	if (parser->policy->settings.udp && b4ns_policy_restricts(parser->policy))
		return "a UDP socket of the host can send anywhere, so the egress rules would "
		       "not hold: leave out the rules, or the udp setting";
	if (parser->policy->settings.udp && parser->policy->settings.repeats_udp_port)
		return "the container port is already published, and a UDP socket of the host has "
		       "only one port: leave out the udp setting";
	return NULL;
}

static int parse_list(struct parser *parser, const struct flag *flag, const char *value,
		      struct b4ns_error *error)
{
	cleanup_free char *copy = strdup(value);
	bool has_item = false;

	if (!copy)
		return error_set(error, -ENOMEM, "%s", value_no_memory);
	for (char *rest = copy; rest;) {
		char *item = value_trim(strsep(&rest, ","));

		if (!*item)
			continue;
		has_item = true;

		/* The parser cuts the copy up, so a message quotes the original. */
		const char *original = value + (item - copy);
		int length = (int)strnlen(item, QUOTED_LENGTH);
		const char *problem = parse_item(parser, flag, item);

		if (problem)
			return error_set(error, problem == value_no_memory ? -ENOMEM : -EINVAL,
					 "%s '%.*s': %s", flag->name, length, original, problem);
	}
	if (!has_item)
		return error_set(error, -EINVAL, "%s needs a value", flag->name);
	return 0;
}

static int apply(struct b4ns_policy *policy, enum path_rule paths, const char *name,
		 const char *value, struct b4ns_error *error)
{
	struct parser parser = { .policy = policy, .paths = paths };
	const struct flag *flag = find_flag(name);

	if (!flag)
		return error_set(error, -ENOENT, "unknown setting '%.100s'", name);
	if (!value)
		value = flag->is_bool ? "true" : "";
	if (strnlen(value, VALUE_MAX + 1) > VALUE_MAX)
		return error_set(error, -EINVAL, "%s: the value is over 256 KiB", flag->name);
	return parse_list(&parser, flag, value, error);
}

static int apply_line(void *policy, const char *name, const char *value, struct b4ns_error *error)
{
	if (strcasecmp(name, "config") == 0)
		return error_set(error, -EINVAL,
				 "one file cannot name another: give each as a config");
	return apply(policy, PATH_MUST_BE_ABSOLUTE, name, value, error);
}

/* Parsers only append to lists and change settings, so a shallow copy is enough to undo them. */
static void undo(struct b4ns_policy *policy, const struct b4ns_policy *before)
{
	policy_truncate(policy, before);
	policy->settings = before->settings;
	policy->history.length = before->history.length;
}

/*
 * With --udp, which may come after them, each port of a range needs a rule of its own. This
 * cannot be undone, so it is the last step of a change.
 */
static int split_ranges(struct b4ns_policy *policy, struct b4ns_error *error)
{
	size_t count = policy_port_count(policy);

	if (!policy->settings.udp || count == policy->publish_count)
		return 0;
	if (count > POLICY_PUBLISH_MAX)
		return error_set(
			error, -EINVAL,
			"udp: more than 4096 published ports; without this setting, a range "
			"of UDP ports is relayed, and counts as one");

	struct publish *split = calloc(count, sizeof(*split));

	if (!split)
		return error_set(error, -ENOMEM, "%s", value_no_memory);
	for (size_t index = 0; index < policy->publish_count; index++) {
		const struct publish *rule = &policy->publishes[index];

		for (unsigned i = 0; i <= rule->more_ports; i++) {
			split[rule->ports_before + i] = publish_in_range(rule, rule->port + i);
			split[rule->ports_before + i].ports_before += i;
		}
	}
	if (policy->defaults.publishes == policy->publish_count)
		policy->defaults.publishes = count;
	else
		policy->defaults.publishes =
			policy->publishes[policy->defaults.publishes].ports_before;
	free(policy->publishes);
	policy->publishes = split;
	policy->publish_count = count;
	return 0;
}

/* `result` is that of parsing the change. */
static int finish_change(struct b4ns_policy *policy, const struct b4ns_policy *before, int result,
			 struct b4ns_error *error)
{
	int r = result < 0 ? result : split_ranges(policy, error);

	if (r < 0)
		undo(policy, before);
	return r;
}

static int record(struct b4ns_policy *policy, const char *name, const char *value, const char *text,
		  size_t length, struct b4ns_error *error)
{
	if (policy_history_add(&policy->history, name, value, text, length) < 0)
		return error_set(error, -ENOMEM, "%s", value_no_memory);
	return 0;
}

/* kind is SETTING_CONFIG or SETTING_PARSED. */
static int apply_text(struct b4ns_policy *policy, const char *kind, const char *path,
		      const char *text, size_t length, struct b4ns_error *error)
{
	int r = config_parse(path, text, length, apply_line, policy, error);

	if (r < 0)
		return r;
	return record(policy, kind, path, text, length, error);
}

static int apply_file(struct b4ns_policy *policy, const char *path, struct b4ns_error *error)
{
	cleanup_free char *text = NULL;
	int length = config_read(path, &text, error);

	if (length < 0)
		return length;
	policy->settings.has_file = true;
	return apply_text(policy, SETTING_CONFIG, path, text, length, error);
}

static int apply_flag(struct b4ns_policy *policy, const char *name, const char *value,
		      struct b4ns_error *error)
{
	int r = apply(policy, PATH_MAY_BE_RELATIVE, name, value, error);

	if (r < 0)
		return r;
	return record(policy, name, value ?: "true", NULL, 0, error);
}

/* A context points into the lists, and has checked the rules against its filter. */
static int refuse_in_use(struct b4ns_error *error)
{
	return error_set(error, -EBUSY, "a context uses the policy: make a new one");
}

int b4ns_policy_set(struct b4ns_policy *policy, const char *name, const char *value,
		    struct b4ns_error *error)
{
	const struct b4ns_policy before = *policy;
	int r;

	if (policy->references > 1)
		return refuse_in_use(error);
	if (strcasecmp(name, SETTING_CONFIG) == 0)
		r = apply_file(policy, value, error);
	else
		r = apply_flag(policy, name, value, error);
	return finish_change(policy, &before, r, error);
}

int b4ns_policy_parse(struct b4ns_policy *policy, const char *name, const char *text, size_t length,
		      struct b4ns_error *error)
{
	if (policy->references > 1)
		return refuse_in_use(error);

	const struct b4ns_policy before = *policy;
	int r = apply_text(policy, SETTING_PARSED, name, text, length, error);

	return finish_change(policy, &before, r, error);
}
