/* SPDX-License-Identifier: MIT */
/* Egress rules by name: their spellings, their verdicts, and the table of lookups. */
#include <stdio.h>

#include "grants.h"
#include "policy/policy.h"
#include "unit.h"

static void free_policy(struct b4ns_policy **policy)
{
	b4ns_policy_free(*policy);
}

#define cleanup_policy __attribute__((cleanup(free_policy)))

/* From lines of settings. A bar ends the defaults. */
static struct b4ns_policy *policy_of(const char *text)
{
	const char *bar = strchr(text, '|');
	struct b4ns_policy *policy;
	struct b4ns_error error;

	assert_int_equal(b4ns_policy_new(&policy), 0);
	if (bar) {
		assert_int_equal(b4ns_policy_parse(policy, "", text, bar - text, NULL), 0);
		b4ns_policy_end_defaults(policy);
		text = bar + 1;
	}
	expect(b4ns_policy_parse(policy, "", text, strlen(text), &error) == 0, "%s", error.message);
	return policy;
}

static char *describe(const struct b4ns_policy *policy)
{
	char text[512] = "";
	struct b4ns_rule rule;

	for (size_t i = 0; b4ns_policy_rule(policy, i, &rule); i++)
		sprintf(text + strlen(text), "%s %u-%u/%d;", rule.name ?: "address",
			rule.first_port, rule.last_port, rule.protocol);
	return strdup(text);
}

TEST(names_are_taken_as_people_type_them)
{
	static const char *const cases[][2] = {
		{ "allow a.test", "a.test 0-65535/0;" },
		{ "allow  PyPI.Org. : 443", "pypi.org 443-443/0;" },
		{ "allow *.A.test.:53/UDP", "*.a.test 53-53/17;" },
		{ "deny \"a.test:443\"\r\n", "a.test 443-443/0;" },
		{ "allow 'a.test, b.test'", "a.test 0-65535/0;b.test 0-65535/0;" },
		{ "allow a.test:80,443, 8000-8009",
		  "a.test 80-80/0;a.test 443-443/0;a.test 8000-8009/0;" },
		{ "allow [::1]:80,443", "address 80-80/0;address 443-443/0;" },
		{ "allow 1password.com,_x._tcp.xn--p1ai",
		  "1password.com 0-65535/0;_x._tcp.xn--p1ai 0-65535/0;" },
		{ "allow HOST,host.,db.", "address 0-65535/0;host 0-65535/0;db 0-65535/0;" },
	};

	foreach (c, cases) {
		cleanup_policy struct b4ns_policy *policy = policy_of((*c)[0]);
		cleanup_free char *rules = describe(policy);

		assert_string_equal(rules, (*c)[1]);
	}
}

TEST(other_spellings_are_shown_the_right_one)
{
	static const char *const cases[][2] = {
		{ "https://pypi.org/simple/", "write pypi.org:443" },
		{ "HTTP://me:pw@a.test?x", "write a.test:80" },
		{ "ssh://git@a.test:2222/x", "write a.test:2222" },
		{ "git://[::1]", "write [::1]:PORT" },
		{ ".a.test", "*.example.org" },
		{ "*a.test", "*.example.org" },
		{ "a.*.test", "*.example.org" },
		{ "*", "write any" },
		{ "a.test b.test", "commas" },
		{ "a.test 443", "colon" },
		{ "a..test", "1 to 63" },
		{ "b\xc3\xbc"
		  "cher.test",
		  "Punycode" },
		{ "git@a.test", "only letters" },
		{ "a.test/24", "only letters" },
		{ "a.test:https", "a port is a number" },
		{ "a.test:80,443/tcp", "example.org:443/tcp" },
		{ "a.test,443", "before each port" },
		{ "hots", "final dot" },
		{ "LocalHost:80", "route" },
		{ "10.0.0.256", "IP address" },
		{ "10.0.0.", "IP address" },
	};

	foreach (c, cases) {
		cleanup_policy struct b4ns_policy *policy = policy_of("");
		struct b4ns_error error;

		expect(b4ns_policy_set(policy, "allow", (*c)[0], &error) == -EINVAL, "%s", (*c)[0]);
		expect(strstr(error.message, (*c)[1]), "%s", error.message);
		assert_false(b4ns_policy_has_names(policy));
		assert_true(b4ns_policy_allows_lookup(policy, "other.test"));
	}
}

TEST(lookups_pass_if_a_rule_could_allow_them)
{
	static const struct {
		const char *rules, *name;
		bool passes;
	} cases[] = {
		{ "allow a.test:443", "a.test", true },
		{ "allow a.test", "b.test", false },
		{ "allow a.test", "x.a.test", false },
		{ "allow a.test", "", false },
		{ "allow *.a.test", "x.y.a.test", true },
		{ "allow *.a.test", "a.test", false },
		{ "allow *.a.test", "xa.test", false },
		{ "allow *.a.test", "x.a.test.evil", false },
		{ "allow *.a.test", "x?a.test", false },
		{ "deny x.a.test\nallow *.a.test", "x.a.test", false },
		{ "allow *.a.test\ndeny x.a.test", "x.a.test", true },
		{ "deny x.a.test:22\nallow *.a.test", "x.a.test", true },
		{ "deny x.a.test:22\nallow a.test", "x.a.test", false },
		{ "deny a.test", "a.test", false },
		{ "deny a.test", "b.test", true },
		{ "allow 192.0.2.0/24", "b.test", true },
		{ "allow 192.0.2.0/24,a.test", "b.test", false },
		{ "allow any:443,a.test", "b.test", true },
		{ "allow any:53,a.test", "b.test", false },
		{ "allow any:443|allow a.test", "b.test", false },
		{ "allow a.test|allow any:443", "b.test", true },
		{ "allow *.test|deny a.test", "a.test", false },
		{ "deny *.test|allow a.test", "a.test", false },
	};

	foreach (c, cases) {
		cleanup_policy struct b4ns_policy *policy = policy_of(c->rules);

		expect(b4ns_policy_allows_lookup(policy, c->name) == c->passes, "%s: %s", c->rules,
		       c->name);
	}
}

TEST(first_rule_wins_among_names_and_addresses)
{
	static const struct {
		const char *rules, *names[2], *ip;
		uint16_t port;
		bool is_host, allowed;
	} cases[] = {
		{ "allow a.test:443", { "a.test" }, "192.0.2.2", 443, false, true },
		{ "allow a.test:443", { "a.test" }, "192.0.2.2", 80, false, false },
		{ "allow a.test:443/udp", { "a.test" }, "192.0.2.2", 443, false, false },
		{ "allow a.test", { 0 }, "192.0.2.2", 443, false, false },
		{ "allow a.test", { "b.test", "a.test" }, "2001:db8::2", 443, false, true },
		{ "allow a.test", { "a.test" }, "64:ff9b::192.0.2.2", 443, false, true },
		{ "allow a.test", { "a.test" }, "64:ff9b::169.254.7.7", 443, false, false },
		{ "allow a.test", { "a.test" }, "169.254.7.7", 443, false, false },
		{ "allow a.test", { "a.test" }, "192.0.2.1", 443, true, false },
		{ "allow a.test,host", { "a.test" }, "192.0.2.1", 443, true, true },
		{ "deny 192.0.2.0/24\nallow a.test", { "a.test" }, "192.0.2.2", 443, false, false },
		{ "allow a.test\ndeny 192.0.2.0/24", { "a.test" }, "192.0.2.2", 443, false, true },
		{ "deny b.test:22\nallow a.test",
		  { "a.test", "b.test" },
		  "192.0.2.2",
		  22,
		  false,
		  false },
		{ "deny a.test:22", { "a.test" }, "192.0.2.1", 22, true, false },
		{ "allow *.test|deny a.test:22", { "a.test" }, "192.0.2.2", 22, false, false },
		{ "allow a.test,192.0.2.2", { "a.test" }, "192.0.2.2", 53, false, false },
		{ "allow 192.0.2.2", { 0 }, "192.0.2.2", 53, false, true },
	};

	foreach (c, cases) {
		cleanup_policy struct b4ns_policy *policy = policy_of(c->rules);
		struct connect_facts facts = { .protocol = IPPROTO_TCP, .is_host = c->is_host };
		struct address to = { .port = c->port };

		assert_true(ip_parse(&to.ip, c->ip));
		for (size_t i = 0; i < ARRAY_SIZE(c->names) && c->names[i]; i++)
			policy_add_name(policy, &facts, &to, c->is_host, c->names[i]);

		const struct verdict verdict = policy_connect(policy, &facts, NULL, &to, AF_INET6);

		expect(verdict.kind == (c->allowed ? VERDICT_HOST : VERDICT_REFUSE),
		       "%s to port %u", c->rules, c->port);
		assert_int_equal(verdict.name != NULL, c->names[0] != NULL);
	}
}

static void random_name(char *name)
{
	static const char *const labels[] = { "a", "b", "ab" };

	*name = '\0';
	for (size_t count = 1 + random_bits() % 3; count > 0; count--)
		sprintf(name + strlen(name), "%s%s", random_item(labels), count > 1 ? "." : "");
}

static bool pattern_matches(const char *pattern, const char *name)
{
	if (*pattern != '*')
		return strcmp(pattern, name) == 0;
	return strlen(name) >= strlen(pattern) &&
	       strcmp(name + strlen(name) - strlen(pattern + 1), pattern + 1) == 0;
}

TEST(index_finds_the_rule_that_a_scan_does)
{
	const struct address to = { ip_far(true), 443 };

	for (int round = 0; round < 2000; round++) {
		cleanup_policy struct b4ns_policy *policy = policy_of("");
		struct connect_facts facts = { .protocol = IPPROTO_TCP };
		const struct egress_rule *first = NULL;
		char name[32] = "*.";

		for (int i = 0; i < 8; i++) {
			random_name(name + 2);
			memcpy(name + strlen(name), ".", 2);
			b4ns_policy_set(policy, random_bits() % 2 ? "allow" : "deny",
					name + random_bits() % 2 * 2, NULL);
		}
		random_name(name);
		for (size_t i = policy->egress.count; i-- > 0;)
			if (pattern_matches(policy->egress.rules[i].name, name))
				first = &policy->egress.rules[i];
		policy_add_name(policy, &facts, &to, false, name);
		assert_ptr_equal(facts.named, first);
	}
}

static struct in6_addr numbered(unsigned number)
{
	return ip_from_v4(htonl(0x0a000000 + number));
}

static bool add(struct lookups *table, const struct b4ns_policy *rules, unsigned number,
		const char *name, unsigned age)
{
	const struct in6_addr ip = numbered(number);

	return grants_add(table, rules, &ip, name, lookups_now() - age);
}

/* How many of the address's names contain `part`. */
static int count(struct lookups *table, unsigned number, const char *part)
{
	const struct b4ns_endpoint to = address_to_endpoint(&(struct address){ numbered(number) });
	char name[B4NS_NAME_SIZE];
	int found = 0;

	for (size_t cursor = 0; lookups_next(table, &to, &cursor, name);)
		found += strstr(name, part) != NULL;
	return found;
}

TEST(grant_lasts_a_day_from_its_last_use)
{
	cleanup_policy struct b4ns_policy *rules = policy_of("allow a.test");
	cleanup_free struct lookups *table = calloc(1, sizeof(*table));
	const struct in6_addr ip = numbered(2);

	add(table, rules, 1, "a.test", LOOKUP_SECONDS);
	add(table, rules, 2, "a.test", LOOKUP_SECONDS - 600);
	assert_int_equal(count(table, 1, "a.test"), 0);
	assert_int_equal(count(table, 2, "a.test"), 1);
	assert_true(table->slots[lookups_first_slot(&ip)].used > lookups_now() - 600);
}

TEST(flood_of_addresses_displaces_only_what_is_no_recent_grant)
{
	cleanup_policy struct b4ns_policy *rules = policy_of("allow *.test");
	cleanup_free struct lookups *table = calloc(1, sizeof(*table));
	unsigned refused = 0;

	add(table, rules, 1, "recent.test", GRANT_SAFE_SECONDS - 600);
	add(table, rules, 2, "old.test", GRANT_SAFE_SECONDS + 600);
	add(table, rules, 3, "no.rule", 0);
	for (unsigned number = 10; number < LOOKUPS_MAX + 500; number++)
		refused += !add(table, rules, number, "flood.test", 0);
	assert_true(refused > 400);
	assert_int_equal(count(table, 1, "recent"), 1);
	assert_int_equal(count(table, 2, "old"), 0);
	assert_int_equal(count(table, 3, "no.rule"), 0);
	assert_true(add(table, rules, 1, "recent.test", 0));
}

TEST(flood_of_names_on_one_address_keeps_one_for_each_rule)
{
	cleanup_policy struct b4ns_policy *rules = policy_of("deny kept.test:22\nallow *.test");
	cleanup_free struct lookups *table = calloc(1, sizeof(*table));

	add(table, rules, 1, "kept.test", 600);
	for (unsigned i = 0; i < 10000; i++) {
		cleanup_free char *name = format("flood%u.test", i);

		assert_true(add(table, rules, 1, name, 0));
	}
	assert_int_equal(count(table, 1, "kept"), 1);
	assert_in_range(count(table, 1, "flood"), 1, 8);
}

TEST(slot_that_a_killed_writer_has_left_is_skipped_and_used_again)
{
	cleanup_policy struct b4ns_policy *rules = policy_of("allow *.test");
	cleanup_free struct lookups *table = calloc(1, sizeof(*table));
	const struct in6_addr ip = numbered(1);

	add(table, rules, 1, "torn.test", 0);
	add(table, rules, 1, "whole.test", 0);
	table->slots[lookups_first_slot(&ip)].version++;
	assert_int_equal(count(table, 1, "torn"), 0);
	assert_int_equal(count(table, 1, "whole"), 1);
	add(table, rules, 1, "torn.test", 0);
	assert_int_equal(count(table, 1, ".test"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_taken_as_people_type_them),
		cmocka_unit_test(other_spellings_are_shown_the_right_one),
		cmocka_unit_test(lookups_pass_if_a_rule_could_allow_them),
		cmocka_unit_test(first_rule_wins_among_names_and_addresses),
		cmocka_unit_test(index_finds_the_rule_that_a_scan_does),
		cmocka_unit_test(grant_lasts_a_day_from_its_last_use),
		cmocka_unit_test(flood_of_addresses_displaces_only_what_is_no_recent_grant),
		cmocka_unit_test(flood_of_names_on_one_address_keeps_one_for_each_rule),
		cmocka_unit_test(slot_that_a_killed_writer_has_left_is_skipped_and_used_again),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
