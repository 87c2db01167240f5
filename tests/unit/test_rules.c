/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "ask.h"
#include "policy/policy.h"

#define CORE B4NS_TRAP_CORE
#define NAMES (B4NS_TRAP_CORE | B4NS_TRAP_NAMES)
#define LONG_NAME "0123456789012345678901234567890123456789012345678901234567890123456789"

static int ask_relay(struct connect_facts facts, const char *ip, uint16_t port)
{
	struct address to = { .port = port };

	assert_true(ip_parse(&to.ip, ip));

	const struct verdict verdict = policy_relay(policy, &facts, &to);

	if (verdict.kind == VERDICT_REFUSE)
		return DENIED;
	assert_true(verdict.kind == VERDICT_HOST && address_equal(&verdict.to, &to));
	assert_ptr_equal(verdict.source, policy_outbound(policy, ip_is_v4(&to.ip)));
	return SWITCHED;
}

static int ask_for(int protocol, const char *ip, uint16_t port)
{
	if (protocol == IPPROTO_TCP)
		return ask(ip, port);
	return ask_relay((struct connect_facts){ .protocol = protocol }, ip,
			 protocol == IPPROTO_ICMP ? 0 : port);
}

static const int protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP };

TEST(suffix_limits_a_rule_to_one_protocol)
{
	static const struct {
		const char *value, *ip;
		bool matches[3]; /* for each of `protocols`, on port 53 */
	} cases[] = {
		{ "192.0.2.1", "192.0.2.1", { true, true, true } },
		{ "192.0.2.1:1-65535", "192.0.2.1", { true, true, false } },
		{ "192.0.2.1/tcp", "192.0.2.1", { true, false, false } },
		{ "192.0.2.0/24/UDP", "192.0.2.1", { false, true, false } },
		{ " 192.0.2.0 / 24 : 53 / Udp\r\n", "192.0.2.1", { false, true, false } },
		{ "192.0.2.1:54/udp", "192.0.2.1", { false, false, false } },
		{ "2001:db8::53/udp", "2001:db8::53", { false, true, false } },
		{ "2001:db8::/32:53/tcp", "2001:db8::1", { true, false, false } },
		{ "[2001:db8::/32]/udp", "2001:db8::1", { false, true, false } },
		{ "[2001:db8::1]:50-59/udp", "2001:db8::1", { false, true, false } },
		{ "ANY/udp", "2001:db8::1", { false, true, false } },
		{ "any:53/tcp,any/udp", "192.0.2.1", { true, true, false } },
	};

	foreach (c, cases) {
		for (int allow = 0; allow <= 1; allow++) {
			start_afresh();
			set(allow ? "allow" : "deny", c->value);
			assert_true(b4ns_policy_restricts(policy));
			for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
				expect(ask_for(protocols[i], c->ip, 53) ==
					       (c->matches[i] == allow ? SWITCHED : DENIED),
				       "'%s' for protocol %d", c->value, protocols[i]);
		}
	}
}

TEST(relay_follows_the_flags_as_tcp_does)
{
	static const struct {
		const char *defaults, *own;
		bool closed, is_host;
		int verdict;
	} cases[] = {
		{ "", "", .verdict = SWITCHED },
		{ "", "outbound-addr 198.51.100.1", .verdict = SWITCHED },
		{ "", "route 192.0.2.1:53=127.0.0.1:53", .verdict = SWITCHED },
		{ "", "ignore 192.0.2.0/24\nallow any", .verdict = DENIED },
		{ "", "deny host/udp", .verdict = SWITCHED },
		{ "", "deny host/udp", .is_host = true, .verdict = DENIED },
		{ "", "allow host", .is_host = true, .verdict = SWITCHED },
		{ "allow any", "deny any/udp", .verdict = DENIED },
		{ "", "interface", .closed = true, .verdict = DENIED },
		{ "allow any", "interface", .closed = true, .verdict = DENIED },
		{ "", "allow any/tcp", .closed = true, .verdict = DENIED },
		{ "", "allow any/udp", .closed = true, .verdict = SWITCHED },
		{ "deny 192.0.2.1", "allow any", .closed = true, .verdict = DENIED },
	};

	foreach (c, cases) {
		const struct connect_facts facts = { .protocol = IPPROTO_UDP,
						     .closed = c->closed,
						     .is_host = c->is_host };

		start_afresh();
		assert_int_equal(
			b4ns_policy_parse(policy, "", c->defaults, strlen(c->defaults), NULL), 0);
		b4ns_policy_end_defaults(policy);
		assert_int_equal(b4ns_policy_parse(policy, "", c->own, strlen(c->own), NULL), 0);
		expect(ask_relay(facts, "192.0.2.1", 53) == c->verdict, "with '%s' and '%s'",
		       c->defaults, c->own);
	}
}

TEST(no_rule_has_a_local_address_relayed)
{
	static const char *const local[] = { "127.0.0.1",   "127.9.9.9",   "0.0.0.0",
					     "::1",	    "::",	   "::ffff:127.0.0.1",
					     "::127.0.0.1", "224.0.0.251", "255.255.255.255",
					     "fe80::1",	    "ff02::1" };
	const struct connect_facts facts = { .protocol = IPPROTO_UDP, .is_host = true };

	start_afresh();
	set("allow", "host,any");
	foreach (ip, local) {
		set("allow", *ip);
		expect(ask_relay(facts, *ip, 53) == DENIED, "%s is relayed", *ip);
	}
	assert_int_equal(ask_relay(facts, "192.0.2.1", 53), SWITCHED);
	assert_int_equal(ask_relay(facts, "64:ff9b::192.0.2.1", 53), SWITCHED);
}

TEST(each_spelling_of_a_destination_matches_up_to_its_edge)
{
	static const struct {
		const char *value;
		struct {
			const char *ip;
			uint16_t port;
		} in, out;
	} cases[] = {
		{ "192.0.2.1", { "192.0.2.1", 65535 }, { "192.0.2.0", 80 } },
		{ "192.0.2.1", { "::ffff:192.0.2.1", 1 }, { "64:ff9b::192.0.2.1", 1 } },
		{ "192.0.2.9/25", { "192.0.2.127", 80 }, { "192.0.2.128", 80 } },
		{ "192.0.2.0/24:80", { "192.0.2.1", 80 }, { "192.0.2.1", 81 } },
		{ "192.0.2.1:80-89", { "192.0.2.1", 80 }, { "192.0.2.1", 79 } },
		{ " 192.0.2.0 / 24 : 80 - 89\r\n", { "192.0.2.1", 89 }, { "192.0.2.1", 90 } },
		{ ",198.51.100.1,, 192.0.2.1:80,", { "192.0.2.1", 80 }, { "192.0.2.2", 80 } },
		{ "0.0.0.0/0", { "203.0.113.1", 80 }, { "2001:db8::1", 80 } },
		{ "::/0", { "2001:db8::1", 80 }, { "::ffff:192.0.2.1", 80 } },
		{ "::/0:80", { "2001:db8::1", 80 }, { "192.0.2.1", 80 } },
		{ "::ffff:192.0.2.0/120", { "192.0.2.255", 80 }, { "198.51.100.1", 80 } },
		{ "2001:DB8::1:80", { "2001:db8::1:80", 1 }, { "2001:db8::1", 80 } },
		{ "[2001:db8::1]", { "2001:db8::1", 1 }, { "2001:db8::", 1 } },
		{ "[2001:db8::1]:80", { "2001:db8::1", 80 }, { "2001:db8::1", 81 } },
		{ "[2001:db8::/33]:80", { "2001:db8:7fff::", 80 }, { "2001:db8:8000::", 80 } },
		{ "[2001:db8::]/33:80", { "2001:db8:7fff::", 80 }, { "2001:db8::", 81 } },
		{ "2001:db8::/33:80-81", { "2001:db8:7fff::", 81 }, { "2001:db8::", 82 } },
		{ " Any : 80", { "192.0.2.1", 80 }, { "192.0.2.1", 81 } },
		{ "any:80-81", { "2001:db8::1", 81 }, { "2001:db8::1", 82 } },
		{ "HOST : 80, 192.0.2.1:81", { "192.0.2.1", 81 }, { "203.0.113.1", 80 } },
	};

	foreach (c, cases) {
		for (int allow = 0; allow <= 1; allow++) {
			start_afresh();
			set(allow ? "allow" : "DENY", c->value);
			expect(ask(c->in.ip, c->in.port) == (allow ? SWITCHED : DENIED),
			       "'%s' misses %s", c->value, c->in.ip);
			expect(ask(c->out.ip, c->out.port) == (allow ? DENIED : SWITCHED),
			       "'%s' catches %s", c->value, c->out.ip);
		}
	}
}

TEST(routes_come_first_and_a_deny_holds_for_what_would_stay_inside)
{
	start_afresh();
	set("deny", "192.0.2.1");
	set("allow", "203.0.113.1");
	set("ignore", "192.0.2.0/24");
	set("route", " 192.0.2.1 : 80 = 127.0.0.1:1 ,[::1]:2,[::1]:80=198.51.100.1:80\r\n");
	assert_int_equal(ask("192.0.2.1", 80), SWITCHED);
	assert_int_equal(ask("::ffff:192.0.2.1", 80), SWITCHED);
	assert_int_equal(ask("::1", 80), SWITCHED);
	assert_int_equal(ask("192.0.2.1", 81), DENIED);
	assert_int_equal(ask("192.0.2.2", 81), INSIDE);
	assert_int_equal(ask("127.0.0.1", 1), INSIDE);
	assert_int_equal(ask("198.51.100.1", 80), DENIED);
}

TEST(each_flag_asks_only_for_the_traps_that_it_needs)
{
	static const struct {
		const char *name, *value;
		unsigned traps;
	} cases[] = {
		{ "allow", "host", CORE },
		{ "deny", "::/0", CORE },
		{ "outbound-addr", " 192.0.2.1, 2001:DB8::1\r", CORE },
		{ "route", "192.0.2.1:80=[::1]:80", NAMES },
		{ "route", "192.0.2.1:80=[::1]:80, UNIX:/tmp/a.sock", NAMES | B4NS_TRAP_UNIX },
		{ "route", "192.0.2.1:80=unix:not/yet/there", NAMES | B4NS_TRAP_UNIX },
		{ "publish", "unix:/tmp/a.sock:80", NAMES | B4NS_TRAP_UNIX },
		{ "publish", "53:53/UDP", CORE },
		{ "udp", NULL, NAMES | B4NS_TRAP_UDP },
		{ "udp", " True ", NAMES | B4NS_TRAP_UDP },
		{ "udp", "false", CORE },
	};

	foreach (c, cases) {
		start_afresh();
		set(c->name, c->value);
		expect(b4ns_policy_traps(policy) == c->traps, "--%s %s gives %#x", c->name,
		       c->value, b4ns_policy_traps(policy));
	}
}

TEST(one_port_number_can_be_published_for_tcp_and_udp)
{
	struct b4ns_port port;

	start_afresh();
	set("publish", "5353:53, 5353:53/udp, unix:/tmp/a:b.sock:80");
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(b4ns_policy_port(policy, i, &port), 1);
		assert_int_equal(port.protocol, i ? IPPROTO_UDP : IPPROTO_TCP);
		assert_true(port.port == 53 && port.host.port == 5353 && !port.path);
	}
	assert_int_equal(b4ns_policy_port(policy, 2, &port), 1);
	assert_string_equal(port.path, "/tmp/a:b.sock");
	assert_int_equal(b4ns_policy_port(policy, 3, &port), 0);
}

TEST(bad_value_is_explained_and_changes_nothing)
{
	static const struct {
		const char *name, *value, *reason;
	} cases[] = {
		{ "allow", NULL, "needs a value" },
		{ "deny", " , ", "needs a value" },
		{ "allow", "192.0.2.1,example..org", "'example..org'" },
		{ "deny", "192.0.2.1,192.0.2", "'192.0.2'" },
		{ "deny", "192.0.2.01", "'192.0.2.01'" },
		{ "deny", "host/8", "'host/8'" },
		{ "deny", ":80", "':80'" },
		{ "deny", "[2001:db8::1", "'[2001:db8::1'" },
		{ "deny", "[2001:db8::1]80", "'[2001:db8::1]80'" },
		{ "deny", "[2001:db8::/32]/32", "'[2001:db8::/32]/32'" },
		{ "deny", "192.0.2.1:80/sctp", "/tcp or /udp" },
		{ "deny", "any/icmp", "/tcp or /udp" },
		{ "deny", "192.0.2.1/udp:53", "after any port" },
		{ "deny", "192.0.2.1/udp/tcp", "'192.0.2.1/udp/tcp'" },
		{ "deny", "/udp", "'/udp'" },
		{ "interface", "eth0", "true or false" },
		{ "deny", "192.0.2.0/33", "prefix length" },
		{ "deny", "::/129:80", "prefix length" },
		{ "deny", "::ffff:0.0.0.0/95", "prefix length" },
		{ "deny", "192.0.2.1:", "1 to 65535" },
		{ "deny", "192.0.2.1:0", "1 to 65535" },
		{ "deny", "host:65536", "1 to 65535" },
		{ "deny", "192.0.2.1:90-80", "rising" },
		{ "route", NULL, "needs a value" },
		{ "route", "127.0.0.1:80", "TARGET" },
		{ "route", "127.0.0.1:80=", "127.0.0.1:80" },
		{ "route", "127.0.0.1:80= , ", "127.0.0.1:80" },
		{ "route", "127.0.0.1=127.0.0.1:80", "PORT" },
		{ "route", "127.0.0.1:80=127.0.0.1", "PORT" },
		{ "route", "127.0.0.1:80=::1:80", "brackets" },
		{ "route", "127.0.0.1:80-81=127.0.0.1:80", "80-81" },
		{ "route", "127.0.0.1:80=127.0.0.1:80,localhost:80", "localhost" },
		{ "route", "127.0.0.1:80=[fe80::1]:80", "link-local" },
		{ "route", "203.0.113.1:80=unix:/tmp/a.sock,nonsense", "nonsense" },
		{ "route", "127.0.0.1:80=unix:", "unix:" },
		{ "route", "127.0.0.1:80=unix:@name", "abstract" },
		{ "route", "127.0.0.1:80=unix:/tmp/", "socket file" },
		{ "publish", "unix:/tmp/a.sock", "PORT" },
		{ "publish", "unix:/tmp/a.sock:80-81", "80-81" },
		{ "publish", "unix:/tmp/a.sock:80/udp", "80/udp" },
		{ "publish", "unix:@name:80", "abstract" },
		{ "publish", "unix:/tmp/" LONG_NAME LONG_NAME ":80", "107 bytes" },
		{ "publish", "unix:/tmp/a.sock:80,unix:/tmp/a.sock:81", "already" },
		{ "publish", "unix:/tmp/a.sock:80,8080:80", "already" },
		{ "publish", "53:53/udp,53:54/udp", "already" },
		{ "outbound-addr", "eth0", "'eth0'" },
		{ "outbound-addr", "192.0.2.0/24", "'192.0.2.0/24'" },
		{ "outbound-addr", "127.0.0.1", "'127.0.0.1'" },
		{ "outbound-addr", "::", "'::'" },
		{ "outbound-addr", "192.0.2.1,192.0.2.2", "'192.0.2.2'" },
		{ "udp", "maybe", "true or false" },
	};

	start_afresh();
	set("route", "203.0.113.1:80=127.0.0.1:1");

	const uint64_t before = behaviour();
	foreach (c, cases) {
		expect_refusal(c->name, c->value, c->reason);
		expect(strstr(error.message, c->name), "'%s' names no flag", error.message);
		expect(behaviour() == before, "--%s %s changes the policy", c->name, c->value);
	}
	set("outbound-addr", "192.0.2.2");
	set("deny", "198.51.100.1");
	assert_int_equal(ask("192.0.2.1", 80), SWITCHED);
	assert_int_not_equal(behaviour(), before);
}

TEST(udp_and_rules_that_deny_something_refuse_each_other_in_either_order)
{
	static const char *const flags[][2] = { { "udp", "true" },
						{ "allow", "any:1-65535" },
						{ "allow", "::/0" },
						{ "allow", "any/tcp" },
						{ "deny", "host" } };

	for (size_t i = 0; i < 2 * (ARRAY_SIZE(flags) - 1); i++) {
		const char *const *pair[] = { flags[0], flags[1 + i / 2] };
		const char *const *first = pair[i % 2], *const *second = pair[!(i % 2)];

		start_afresh();
		set(first[0], first[1]);

		const uint64_t before = behaviour();
		expect_refusal(second[0], second[1], "UDP");
		assert_int_equal(behaviour(), before);
	}
	start_afresh();
	set("udp", NULL);
	set("allow", "any");
	assert_false(b4ns_policy_restricts(policy));
}

TEST(each_limit_is_reached_and_not_passed)
{
	static const struct {
		const char *name, *before, *after, *reason;
		unsigned limit;
	} cases[] = {
		{ "deny", "2001:db8::", "", "65536", 65536 },
		{ "route", "[2001:db8::", "]:80=127.0.0.1:80", "4096", 4096 },
		{ "route", "192.0.2.1:80=[2001:db8::", "]:80", "4096", 4096 },
	};

	foreach (c, cases) {
		start_afresh();
		for (unsigned i = 0; i <= c->limit; i++) {
			cleanup_free char *value =
				format("%s%x:%x%s", c->before, i >> 8, i & 255, c->after);

			if (i < c->limit)
				set(c->name, value);
			else
				expect_refusal(c->name, value, c->reason);
		}
	}
}

/* Addresses differ in their last 16 bits alone, so that rules often overlap. */
struct rule {
	bool allow, v6;
	unsigned bits; /* of those 16 */
	uint16_t low, first, last;
	int protocol; /* IPPROTO_ICMP in a rule stands for no suffix */
};

static char *address_text(bool v6, uint16_t low)
{
	return v6 ? format("2001:db8::%x", low) : format("198.18.%d.%d", low >> 8, low & 255);
}

static struct rule random_rule(void)
{
	struct rule rule = { random_bits() % 2,	      random_bits() % 2,
			     16 - random_bits() % 12, random_bits() & 0x8f13,
			     1 + random_bits() % 8,   .protocol = random_item(protocols) };

	rule.last = rule.first + random_bits() % 3;
	return rule;
}

static struct rule add_random_rule(bool may_allow)
{
	struct rule rule = random_rule();
	cleanup_free char *ip = address_text(rule.v6, rule.low);
	cleanup_free char *value =
		format("%s/%u:%d-%d", ip, rule.bits + (rule.v6 ? 112 : 16), rule.first, rule.last);
	cleanup_free char *spoilt = format("%s,0.0.0.0/0,::/0,?", value);

	if (random_bits() % 8 == 0) {
		*strrchr(value, ':') = '\0';
		rule.first = 0;
		rule.last = UINT16_MAX;
	}
	if (random_bits() % 8 == 0)
		expect_refusal(rule.allow ? "deny" : "allow", spoilt, "'?'");
	rule.allow &= may_allow;

	const char *suffix = rule.protocol == IPPROTO_TCP ? "/tcp" : "/udp";
	cleanup_free char *whole =
		format("%s%s", value, rule.protocol == IPPROTO_ICMP ? "" : suffix);

	set(rule.allow ? "allow" : "deny", whole);
	return rule;
}

static int scan(const struct rule *rules, size_t count, const struct rule *to)
{
	bool any_allow = false;
	uint16_t port = to->protocol == IPPROTO_ICMP ? 0 : to->first;

	for (const struct rule *r = rules; r < rules + count; r++) {
		if (r->v6 == to->v6 && (r->low ^ to->low) >> (16 - r->bits) == 0 &&
		    r->first <= port && port <= r->last &&
		    (r->protocol == IPPROTO_ICMP || r->protocol == to->protocol))
			return r->allow ? SWITCHED : DENIED;
		any_allow |= r->allow;
	}
	return any_allow ? DENIED : SWITCHED;
}

TEST(index_answers_as_a_scan_for_the_first_match)
{
	static struct rule rules[600];
	int asked = 0, denied = 0;

	for (size_t round = 0; round < 40; round++) {
		start_afresh();
		for (size_t count = 1; count <= 1 + round * 15; count++) {
			rules[count - 1] = add_random_rule(round % 4);
			for (int i = 0; i < 8; i++, asked++) {
				const struct rule to = random_rule();
				cleanup_free char *ip = address_text(to.v6, to.low);
				int wanted = scan(rules, count, &to);

				expect(ask_for(to.protocol, ip, to.first) == wanted,
				       "round %zu, %zu rules: %s port %d", round, count, ip,
				       to.first);
				denied += wanted == DENIED;
			}
		}
	}
	assert_in_range(denied, asked / 4, asked - asked / 4);
}

TEST(no_rules_lead_to_the_hosts_loopback)
{
	static const char *const spellings[] = { "127.0.0.1", "127.9.9.9", "0.0.0.0",
						 "::1",	      "::",	   "::ffff:127.0.0.1" };
	static const char *const values[] = { "host",	   "0.0.0.0/0", "::/0",	  "127.0.0.0/8",
					      "127.0.0.1", "[::1]:80",	"0.0.0.0" };
	static const char *const names[] = { "allow", "allow", "deny" };

	for (int round = 0; round < 300; round++) {
		start_afresh();
		for (int i = 0; i < 4; i++) {
			set(random_item(names), random_item(values));
			foreach (ip, spellings)
				assert_int_equal(ask(*ip, 80), INSIDE);
		}
		set("route", "127.0.0.1:80=127.0.0.1:80");
		assert_int_equal(ask("127.0.0.1", 80), SWITCHED);
	}
}

TEST(damaged_value_is_taken_whole_or_not_at_all)
{
	static const char *const flags[][2] = {
		{ "allow", "192.0.2.1:80, host:1-9,[2001:db8::/32]:443,[::]/1:2,::/0:3" },
		{ "deny", "192.0.2.0/24/tcp,2001:db8::1,any:53/udp" },
		{ "route", "127.0.0.1:80=[::1]:80, unix:/tmp/a.sock,192.0.2.1:443" },
		{ "publish", "53:53/udp,unix:/tmp/a.sock:80,[::1]:1-2:3-4/udp" },
		{ "outbound-addr", "192.0.2.1,2001:db8::1" },
	};
	int accepted = 0;

	start_afresh();

	const uint64_t empty = behaviour();
	const int fds = count_open_fds();
	for (int round = 0; round < 10000; round++) {
		const char *const *flag = random_item(flags);
		cleanup_free char *value = strdup(flag[1]);

		mutate(value, strlen(value));

		int r = try_set(flag[0], value);
		expect(r == 0 || (r == -EINVAL && *error.message && behaviour() == empty),
		       "--%s '%s' gives %d", flag[0], value, r);
		accepted += r == 0;
		start_afresh();
	}
	assert_in_range(accepted, 100, 9900);
	assert_int_equal(count_open_fds(), fds);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(suffix_limits_a_rule_to_one_protocol),
		cmocka_unit_test(relay_follows_the_flags_as_tcp_does),
		cmocka_unit_test(no_rule_has_a_local_address_relayed),
		cmocka_unit_test(each_spelling_of_a_destination_matches_up_to_its_edge),
		cmocka_unit_test(routes_come_first_and_a_deny_holds_for_what_would_stay_inside),
		cmocka_unit_test(each_flag_asks_only_for_the_traps_that_it_needs),
		cmocka_unit_test(one_port_number_can_be_published_for_tcp_and_udp),
		cmocka_unit_test(bad_value_is_explained_and_changes_nothing),
		cmocka_unit_test(
			udp_and_rules_that_deny_something_refuse_each_other_in_either_order),
		cmocka_unit_test(each_limit_is_reached_and_not_passed),
		cmocka_unit_test(index_answers_as_a_scan_for_the_first_match),
		cmocka_unit_test(no_rules_lead_to_the_hosts_loopback),
		cmocka_unit_test(damaged_value_is_taken_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
