/* SPDX-License-Identifier: MIT */
/* From the text of a policy flag to rules. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "cleanup.h"
#include "error.h"
#include "policy.h"

#define VALUE_MAX (256 * 1024UL)

/* A parser returns NULL, or what is wrong with the item, which it may have cut up. */
typedef const char *parser(struct b4ns_policy *policy, char *item);

static const char no_memory[] = "out of memory";

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Cuts the text at its last separator, and returns what follows, or NULL. */
static char *cut_last(char *text, char separator)
{
	char *at = strrchr(text, separator);

	if (!at)
		return NULL;
	*at = '\0';
	return trim(at + 1);
}

static bool parse_number(const char *text, unsigned min, unsigned max, unsigned *number)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	*number = (unsigned)value;
	return isdigit((unsigned char)*text) && !*end && value >= min && value <= max;
}

static bool parse_ports(char *text, unsigned *first, unsigned *count)
{
	const char *upper = cut_last(text, '-');
	unsigned last;

	if (!parse_number(trim(text), 1, UINT16_MAX, first))
		return false;
	last = *first;
	if (upper && !parse_number(upper, *first, UINT16_MAX, &last))
		return false;
	*count = last - *first + 1;
	return true;
}

static const char *parse_host_ip(char *text, struct in6_addr *ip)
{
	size_t length = strlen(text);

	if (text[0] == '[' && text[length - 1] == ']') {
		text[length - 1] = '\0';
		text = trim(text + 1);
	} else if (strchr(text, ':')) {
		return "an IPv6 host address goes in brackets, as in [::1]:8080:80";
	}
	if (!ip_parse(ip, text))
		return "the host address must be an IP address, as in 127.0.0.1:8080:80";
	if (ip_is_scoped(ip) && !ip_is_any(ip) && !ip_is_loopback(ip))
		return "a link-local or multicast host address cannot be published";
	return NULL;
}

static const char *add_publish(struct b4ns_policy *policy, const struct publish *rule)
{
	for (size_t i = 0; i < policy->publish_count; i++) {
		const struct publish *old = &policy->publishes[i];
		bool same_family = old->both_families || rule->both_families ||
				   ip_is_v4(&old->host.ip) == ip_is_v4(&rule->host.ip);

		if (old->port == rule->port && address_equal(&old->host, &rule->host) &&
		    old->both_families == rule->both_families)
			return NULL;
		if (same_family && old->port == rule->port)
			return "the container port is already published, and one socket listens "
			       "in one place";
		if (same_family && old->host.port == rule->host.port &&
		    (ip_is_any(&old->host.ip) || ip_is_any(&rule->host.ip) ||
		     ip_equal(&old->host.ip, &rule->host.ip)))
			return "the host port is already published";
	}
	if (policy->publish_count == POLICY_PUBLISH_MAX)
		return "more than 4096 published ports";

	struct publish *grown =
		reallocarray(policy->publishes, policy->publish_count + 1, sizeof(*grown));
	if (!grown)
		return no_memory;
	policy->publishes = grown;
	grown[policy->publish_count++] = *rule;
	return NULL;
}

static const char *parse_publish(struct b4ns_policy *policy, char *item)
{
	struct publish rule = { .reservation = -1 };
	unsigned first, count, host_first, host_count;
	const char *protocol = cut_last(item, '/'), *problem = NULL;
	char *ports = cut_last(item, ':'), *host_ports = cut_last(item, ':');

	if (protocol && strcasecmp(protocol, "tcp") != 0)
		return "only TCP ports can be published";
	if (!ports)
		return "expected [HOST_IP:]HOST_PORT:PORT, as in 8080:80";
	if (!parse_ports(ports, &first, &count) ||
	    !parse_ports(host_ports ? host_ports : item, &host_first, &host_count))
		return "a port is a number from 1 to 65535, or a rising range such as 8000-8009";
	if (count != host_count)
		return "the two port ranges differ in length";
	rule.both_families = !host_ports;
	if (host_ports)
		problem = parse_host_ip(trim(item), &rule.host.ip);
	for (unsigned i = 0; !problem && i < count; i++) {
		rule.host.port = (uint16_t)(host_first + i);
		rule.port = (uint16_t)(first + i);
		problem = add_publish(policy, &rule);
	}
	return problem;
}

static const char *parse_ignore(struct b4ns_policy *policy, char *item)
{
	struct subnet subnet = { .bits = 128 };

	if (strcasecmp(item, "auto") == 0) {
		policy->ignore_auto = true;
		return NULL;
	}

	const char *prefix = cut_last(item, '/');
	unsigned mapped_bits = strchr(item, ':') ? 0 : 96;
	if (!ip_parse(&subnet.ip, trim(item)))
		return "expected a subnet such as 10.0.0.0/8, or auto";
	if (prefix) {
		if (!parse_number(prefix, 0, 128 - mapped_bits, &subnet.bits))
			return "the prefix length is 0 to 32 for IPv4, and 0 to 128 for IPv6";
		subnet.bits += mapped_bits;
	}
	if (ip_is_v4(&subnet.ip) && subnet.bits < 96)
		return "an IPv4-mapped subnet has a prefix length of 96 or more";
	if (policy->ignored_count == POLICY_IGNORE_MAX)
		return "more than 4096 ignored subnets";

	struct subnet *grown =
		reallocarray(policy->ignored, policy->ignored_count + 1, sizeof(*grown));
	if (!grown)
		return no_memory;
	policy->ignored = grown;
	grown[policy->ignored_count++] = subnet;
	return NULL;
}

static const char *parse_ignore_bind(struct b4ns_policy *policy, char *item)
{
	static const char *const words[] = { "false", "true", "f", "t", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(item, words[i]) == 0) {
			policy->ignore_bind = i % 2;
			return NULL;
		}
	}
	return "expected true or false";
}

static const struct flag {
	const char *name;
	parser *parse;
	const char *implied; /* the value of a flag that is given none */
} flags[] = {
	{ "publish", parse_publish, "" },
	{ "ignore", parse_ignore, "" },
	{ "ignore-bind", parse_ignore_bind, "true" },
};

static int parse_list(struct b4ns_policy *policy, const struct flag *flag, const char *value,
		      struct b4ns_error *error)
{
	cleanup_free char *copy = strdup(value);
	bool empty = true;

	if (!copy)
		return error_set(error, -ENOMEM, no_memory);
	for (char *rest = copy; rest;) {
		char *item = trim(strsep(&rest, ","));
		int length = (int)strnlen(item, 100);
		const char *problem = length ? flag->parse(policy, item) : NULL;

		if (problem)
			return error_set(error, problem == no_memory ? -ENOMEM : -EINVAL,
					 "--%s '%.*s': %s", flag->name, length,
					 value + (item - copy), problem);
		empty &= length == 0;
	}
	return empty ? error_set(error, -EINVAL, "--%s needs a value", flag->name) : 0;
}

int b4ns_policy_set(struct b4ns_policy *policy, const char *name, const char *value,
		    struct b4ns_error *error)
{
	const struct b4ns_policy before = *policy;
	const struct flag *flag = flags;

	while (strcasecmp(flag->name, name) != 0)
		if (++flag == flags + ARRAY_SIZE(flags))
			return error_set(error, -ENOENT, "unknown policy flag --%s", name);
	if (value && strnlen(value, VALUE_MAX + 1) > VALUE_MAX)
		return error_set(error, -EINVAL, "--%s: the value is over 256 KiB", flag->name);

	int r = parse_list(policy, flag, value ? value : flag->implied, error);
	if (r < 0) {
		/* Parsers only append, so the old counts undo them. */
		policy->publish_count = before.publish_count;
		policy->ignored_count = before.ignored_count;
		policy->ignore_auto = before.ignore_auto;
		policy->ignore_bind = before.ignore_bind;
	}
	return r;
}
