/* SPDX-License-Identifier: MIT */
/* From an address, a subnet, a keyword or a name, with its ports and protocol, to egress rules. */
#include "destination.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "values.h"

#define DIGITS "0123456789"
#define LONGEST_LABEL 63
#define LONGEST_NAME 253

/* It takes copies of the rule's name and text. */
static const char *add_rule(struct egress *egress, struct egress_rule rule)
{
	if (egress->count == EGRESS_MAX)
		return "more than 65536 egress rules";
	if (rule.name && !(rule.name = strdup(rule.name)))
		return value_no_memory;
	rule.text = strdup(rule.text);
	if (!rule.text) {
		free(rule.name);
		return value_no_memory;
	}
	return egress_add(egress, rule) < 0 ? value_no_memory : NULL;
}

static const char *add_subnet(struct b4ns_policy *policy, struct egress_rule rule,
			      struct subnet subnet)
{
	const bool is_any = subnet.bits == (ip_is_v4(&subnet.ip) ? IPV4_PREFIX_BITS : 0);
	const bool is_for_dns = rule.first_port == DNS_PORT && rule.last_port == DNS_PORT;

	if (rule.allow && is_any && !is_for_dns)
		policy->settings.allows_any_until = policy->egress.count + 1;
	rule.subnet = subnet;
	return add_rule(&policy->egress, rule);
}

static const char *check_labels(const char *name)
{
	for (const char *label = name;; label++) {
		size_t length = strcspn(label, ".");

		if (length == 0 || length > LONGEST_LABEL)
			return "each part of a name, between dots, has 1 to 63 characters";
		label += length;
		if (!*label)
			return NULL;
	}
}

static const char *check_characters(const char *name)
{
	const char wrong = name[strspn(name, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_.")];

	if (!wrong)
		return NULL;
	if (wrong == '*')
		return "a wildcard is a whole first part, as in *.example.org; for everything, "
		       "write any";
	if (isspace((unsigned char)wrong) || wrong == ';')
		return "put commas between destinations, and a colon before a port";
	if (wrong & 0x80)
		return "write an international name in its ASCII form (Punycode)";
	return "a name has only letters, digits, hyphens, underscores and dots, as in "
	       "example.org:443";
}

static const char *add_name(struct b4ns_policy *policy, struct egress_rule rule, char *text)
{
	size_t length = strlen(text);
	const bool has_dot = strchr(text, '.');

	if (length > 1 && text[length - 1] == '.')
		text[--length] = '\0';
	/* Not tolower, which follows the caller's locale. */
	for (char *at = text; *at; at++)
		if (*at >= 'A' && *at <= 'Z')
			*at += 'a' - 'A';
	if (*text == '.')
		return "write example.org for a name, and *.example.org for those below it";

	const char *name = strncmp(text, "*.", 2) == 0 ? text + 2 : text;
	const char *problem = check_characters(name) ?: check_labels(name);

	if (problem)
		return problem;
	if (length > LONGEST_NAME)
		return "a name has at most 253 characters";
	if (strcmp(name, "localhost") == 0)
		return "rules do not cover the container's loopback, and the host's takes a route, "
		       "as "
		       "in 127.0.0.1:80=127.0.0.1:80";
	/* Otherwise a mistyped keyword would deny nothing. */
	if (!has_dot)
		return "expected host, any, an address or a name; a name of one part takes a final "
		       "dot, as in db.:5432";
	if (rule.allow)
		policy->settings.allows_names_until = policy->egress.count + 1;
	rule.subnet.bits = EGRESS_NAME;
	rule.name = text;
	return add_rule(&policy->egress, rule);
}

/* No top-level domain starts with a digit, so a mistyped address is not taken for a name. */
static bool is_meant_as_address(const char *text)
{
	const char *last = text + strlen(text);

	if (last > text && last[-1] == '.')
		last--;
	while (last > text && last[-1] != '.')
		last--;
	return !*text || strpbrk(text, ":[]") || isdigit((unsigned char)*last);
}

static const char *add_rules(struct b4ns_policy *policy, struct egress_rule rule, char *text)
{
	struct subnet subnet;

	if (strcasecmp(text, "host") == 0)
		return add_subnet(policy, rule, (struct subnet){ .bits = EGRESS_HOST });
	if (strcasecmp(text, "any") == 0) {
		const struct subnet all_v4 = { .ip = ip_any(true), .bits = IPV4_PREFIX_BITS };
		const struct subnet all_v6 = { .ip = ip_any(false), .bits = 0 };

		return add_subnet(policy, rule, all_v4) ?: add_subnet(policy, rule, all_v6);
	}
	if (!is_meant_as_address(text))
		return add_name(policy, rule, text);
	return value_subnet(text, &subnet) ?: add_subnet(policy, rule, subnet);
}

/* Whether a DEST ends in :PORT. The last colon of a bare IPv6 address is part of the address. */
static bool has_port(const char *destination)
{
	const char *colon = strrchr(destination, ':');
	const char *address_end = strrchr(destination, ']') ?: strchr(destination, '/');

	if (!colon)
		return false;
	if (address_end)
		return colon > address_end;
	return colon == strchr(destination, ':');
}

/* Cuts /tcp or /udp off a DEST. A slash before a number starts a prefix length, and stays. */
static const char *cut_protocol(char *destination, uint8_t *protocol)
{
	const char *slash = strrchr(destination, '/');

	if (!slash || !isalpha((unsigned char)slash[1 + strspn(slash + 1, " \t")]))
		return NULL;

	const char *name = value_cut_last(destination, '/');

	if (strcasecmp(name, "tcp") == 0)
		*protocol = IPPROTO_TCP;
	else if (strcasecmp(name, "udp") == 0)
		*protocol = IPPROTO_UDP;
	else
		return "a rule may end in /tcp or /udp, after any port; with neither, it is for "
		       "every protocol";
	return NULL;
}

/* `rule` says whether to allow, and has the text for the log. The item says the rest. */
static const char *parse_item(struct b4ns_policy *policy, struct destination_list *list,
			      struct egress_rule rule, char *item)
{
	const char *problem = cut_protocol(item, &rule.protocol);

	if (problem)
		return problem;
	rule.last_port = UINT16_MAX;
	*list->before_port = '\0';
	if (has_port(item)) {
		problem = value_ports(value_cut_last(item, ':'), &rule.first_port, &rule.last_port);
		if (problem)
			return problem;
		item = value_trim(item);
		if (!rule.protocol)
			snprintf(list->before_port, sizeof(list->before_port), "%s", item);
	}
	return add_rules(policy, rule, value_trim(item));
}

/* A rule cannot hold a path, so a URL is not taken for its host without a word. */
static const char *explain_url(struct destination_list *list, const char *url)
{
	const char *host = strstr(url, "://") + strlen("://");
	const char *user_end = memrchr(host, '@', strcspn(host, "/?#"));
	const char *port = "";

	if (user_end)
		host = user_end + 1;

	const int length = (int)strcspn(host, "/?#");
	const char *colon = memrchr(host, ':', length);

	if (!colon || host[length - 1] == ']') {
		if (strncasecmp(url, "https:", strlen("https:")) == 0)
			port = ":443";
		else
			port = strncasecmp(url, "http:", strlen("http:")) == 0 ? ":80" : ":PORT";
	}
	snprintf(list->message, sizeof(list->message), "a rule takes no URL: write %.*s%s", length,
		 host, port);
	return list->message;
}

/* In a file, no shell has removed them. They may enclose a whole list. */
static char *unquote(char *item)
{
	item += strspn(item, "'\"");
	for (char *end = item + strlen(item); end > item && strchr("'\"", end[-1]); end--)
		end[-1] = '\0';
	return value_trim(item);
}

const char *destination_parse(struct b4ns_policy *policy, struct destination_list *list, bool allow,
			      char *item)
{
	item = unquote(item);
	if (strstr(item, "://"))
		return explain_url(list, item);

	/* As in example.org:80,443. */
	const char *after_ports = item + strspn(item, DIGITS "- ");
	const bool is_more_ports =
		isdigit((unsigned char)*item) && (!*after_ports || *after_ports == '/');
	const char *flag = allow ? "--allow " : "--deny ";
	cleanup_free char *text = NULL;

	if (is_more_ports && (*after_ports || !*list->before_port))
		return "write the destination before each port, as in "
		       "example.org:80/tcp,example.org:443/tcp, or any:443 for all";
	if (asprintf(&text, "%s%s%s%s", flag, is_more_ports ? list->before_port : "",
		     is_more_ports ? ":" : "", item) < 0) {
		text = NULL;
		return value_no_memory;
	}

	cleanup_free char *whole = strdup(text + strlen(flag));

	if (!whole)
		return value_no_memory;
	return parse_item(policy, list, (struct egress_rule){ .allow = allow, .text = text },
			  whole);
}
