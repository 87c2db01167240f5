/* SPDX-License-Identifier: MIT */
/* People paste these lines into a shell, so no text of the container's may mean anything there. */
#include "summary.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "cli/log.h"
#include "rule_text.h"

#define KEPT 256 /* more than are shown, since many may turn out to be search-domain variants */
#define SHOWN 10
#define RESOLV_CONF_BYTES (64 << 10)

static struct refusal {
	struct rule_text rule;
	char program[PROC_PROGRAM_SIZE];
	const char *what;
	bool is_lookup, by_deny;
	uint8_t allowed_prefix;
	unsigned count;
} refusals[KEPT];

static size_t refusal_count;
static bool has_more;

/* Whether the name is below the domain. Returns the length of what comes before that, or 0. */
static size_t prefix_before(const char *name, const char *domain, size_t domain_length)
{
	const size_t length = strlen(name);

	if (length <= domain_length + 1)
		return 0;

	const size_t dot = length - domain_length - 1;

	return name[dot] == '.' && strncasecmp(name + dot + 1, domain, domain_length) == 0 ? dot
											   : 0;
}

static bool is_reverse_lookup(const char *name)
{
	return prefix_before(name, "in-addr.arpa", strlen("in-addr.arpa")) ||
	       prefix_before(name, "ip6.arpa", strlen("ip6.arpa"));
}

static struct refusal *find(const char *rule, size_t length)
{
	for (size_t i = 0; i < refusal_count; i++)
		if (strncmp(refusals[i].rule.text, rule, length) == 0 &&
		    !refusals[i].rule.text[length])
			return &refusals[i];
	return NULL;
}

static void copy_program(char *copy, const char *program)
{
	for (; *program; program++)
		*copy++ = isalnum((unsigned char)*program) || strchr(".+-", *program) ? *program
										      : '_';
}

static const char *what_of(const struct event *event)
{
	if (event->kind == EVENT_LOOKUP)
		return "lookup";
	if (event->kind == EVENT_CONNECT)
		return "connect";
	return event->protocol == IPPROTO_ICMP ? "ping" : "UDP";
}

void summary_add(const struct event *event)
{
	if (event->verdict != B4NS_VERDICT_DENIED ||
	    (event->kind == EVENT_LOOKUP && is_reverse_lookup(event->name)))
		return;
	/* With any other reason, no flag would help. */
	if (!strstr(event->reason, "--allow") && !strstr(event->reason, "--deny"))
		return;

	const struct rule_text rule = rule_text_for(event);

	if (!*rule.text)
		return;

	struct refusal *refusal = find(rule.text, strlen(rule.text));

	if (!refusal && refusal_count == KEPT) {
		has_more = true;
		return;
	}
	if (!refusal) {
		refusal = &refusals[refusal_count++];
		*refusal = (struct refusal){
			.rule = rule,
			.what = what_of(event),
			.is_lookup = event->kind == EVENT_LOOKUP,
			.allowed_prefix = event->allowed_prefix,
			.by_deny = strstr(event->reason, "--deny") != NULL,
		};
	}
	if (!*refusal->program)
		copy_program(refusal->program, event->program);
	refusal->count++;
}

/* Whether it is an allowed name or another refused one, with a domain that this line lists. */
static bool is_variant_by(const struct refusal *refusal, const char *line)
{
	const char *name = refusal->rule.text;

	for (const char *domain = line; *(domain += strspn(domain, " \t\r")) && *domain != '\n';) {
		const size_t length = strcspn(domain, " \t\r\n");
		const size_t prefix =
			prefix_before(name, domain, length - (domain[length - 1] == '.'));

		if (prefix && (prefix == refusal->allowed_prefix || find(name, prefix)))
			return true;
		domain += length;
	}
	return false;
}

static bool is_search_variant(const struct refusal *refusal, const char *resolv_conf)
{
	char hostname[B4NS_NAME_SIZE] = "";

	gethostname(hostname, sizeof(hostname) - 1);

	/* The resolver's default is the domain of the machine's name. */
	const char *own_domain = strchr(hostname, '.');

	if (is_variant_by(refusal, getenv("LOCALDOMAIN") ?: "") ||
	    (own_domain && is_variant_by(refusal, own_domain + 1)))
		return true;
	for (const char *line = resolv_conf; *line; line += strspn(line, "\n")) {
		const size_t keyword = strlen("search");

		if ((!strncmp(line, "search", keyword) || !strncmp(line, "domain", keyword)) &&
		    is_variant_by(refusal, line + keyword))
			return true;
		line += strcspn(line, "\n");
	}
	return false;
}

static void log_refusal(const struct refusal *refusal)
{
	const char *quote = strchr(refusal->rule.text, '[') ? "'" : "";
	char times[32] = "";

	/* One lookup is several questions. */
	if (refusal->count > 1 && !refusal->is_lookup)
		snprintf(times, sizeof(times), ", %u times", refusal->count);
	log_notice("  %s%s%s%s%s: --allow %s%s%s", refusal->what, *refusal->program ? " by " : "",
		   refusal->program, times, refusal->by_deny ? ", ahead of the --deny" : "", quote,
		   refusal->rule.text, quote);
}

void summary_log(void)
{
	cleanup_free char *resolv_conf = NULL;
	size_t count = 0;

	if (refusal_count)
		file_read_text("/etc/resolv.conf", RESOLV_CONF_BYTES, &resolv_conf);
	for (size_t i = 0; i < refusal_count; i++) {
		const struct refusal *refusal = &refusals[i];

		if (refusal->is_lookup && is_search_variant(refusal, resolv_conf ?: ""))
			continue;
		if (count == 0)
			log_notice("what was refused, and the flag that would allow it:");
		if (count++ < SHOWN)
			log_refusal(refusal);
	}
	if (count > SHOWN || has_more)
		log_notice("  and more: --events FILE lists them all");
}
