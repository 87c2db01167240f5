/* SPDX-License-Identifier: MIT */
/* The policy's verdicts, given what a runtime says of the container's own network. */
#include "ask.h"
#include "policy/policy.h"

enum {
	OUTSIDE = B4NS_PATH_OUTSIDE,
	LEFT = B4NS_PATH_INSIDE,
	PRIVATE = B4NS_PATH_PRIVATE,
	CLOSED = B4NS_PATH_CLOSED,
};

/* Each list has names and values in turn, between spaces. */
static void set_all(const char *defaults, const char *own)
{
	start_afresh();
	for (int part = 0; part < 2; part++) {
		cleanup_free char *copy = strdup(part ? own : defaults);

		for (char *name, *rest = copy; (name = strtok_r(rest, " ", &rest));)
			set(name, strtok_r(rest, " ", &rest));
		if (!part)
			b4ns_policy_end_defaults(policy);
	}
}

static int verdict_on(const struct connect_facts *own, const char *ip)
{
	struct address to = { .port = 80 };

	assert_true(ip_parse(&to.ip, ip));

	int kind = policy_connect(policy, own, NULL, &to, AF_INET6).kind;

	return kind == VERDICT_REFUSE ? DENIED : kind == VERDICT_INSIDE ? INSIDE : SWITCHED;
}

TEST(only_own_rules_open_a_closed_network_and_every_deny_holds)
{
	static const struct {
		const char *defaults, *own;
		int outside, left, private, closed;
	} cases[] = {
		{ "", "", SWITCHED, INSIDE, INSIDE, INSIDE },
		{ "", "allow any", SWITCHED, INSIDE, INSIDE, SWITCHED },
		{ "allow any", "", SWITCHED, INSIDE, INSIDE, INSIDE },
		{ "allow 192.0.2.1", "allow 192.0.2.2", SWITCHED, INSIDE, INSIDE, INSIDE },
		{ "allow 192.0.2.1", "allow 192.0.2.0/24", SWITCHED, INSIDE, INSIDE, SWITCHED },
		{ "allow any", "deny 192.0.2.1", DENIED, DENIED, DENIED, DENIED },
		{ "", "deny 192.0.2.2", SWITCHED, INSIDE, INSIDE, INSIDE },
		{ "deny 192.0.2.1", "allow any", DENIED, DENIED, DENIED, DENIED },
		{ "", "deny 192.0.2.1 ignore 192.0.2.0/24", DENIED, DENIED, DENIED, DENIED },
		{ "", "allow 192.0.2.2", DENIED, DENIED, INSIDE, DENIED },
		{ "", "allow 192.0.2.2 ignore 192.0.2.0/24", DENIED, DENIED, INSIDE, DENIED },
		{ "", "allow any ignore 192.0.2.0/24", INSIDE, INSIDE, INSIDE, INSIDE },
		{ "route 192.0.2.1:80=127.0.0.1:1", "", SWITCHED, SWITCHED, SWITCHED, INSIDE },
		{ "", "route 192.0.2.1:80=127.0.0.1:1", SWITCHED, SWITCHED, SWITCHED, SWITCHED },
	};

	foreach (c, cases) {
		const int wanted[] = { [OUTSIDE] = c->outside,
				       [LEFT] = c->left,
				       [PRIVATE] = c->private,
				       [CLOSED] = c->closed };

		set_all(c->defaults, c->own);
		for (int kind = OUTSIDE; kind <= CLOSED; kind++) {
			const struct connect_facts own = { .path.kind = kind,
							   .protocol = IPPROTO_TCP,
							   .closed = kind == CLOSED };
			int got = verdict_on(&own, "192.0.2.1");

			expect(got == wanted[kind], "'%s' and '%s' give %d on path %d", c->defaults,
			       c->own, got, kind);
		}
	}
}

TEST(a_translated_address_meets_the_rules_for_the_host)
{
	static const struct {
		const char *rules;
		int verdict;
	} cases[] = {
		{ "deny host", DENIED },
		{ "deny 192.0.2.0/24", DENIED },
		{ "deny 169.254.1.2", DENIED },
		{ "deny host:81", INSIDE },
		{ "allow host", INSIDE },
		{ "allow 198.51.100.1", DENIED },
		{ "allow 169.254.1.2 deny host", INSIDE },
		{ "deny host allow 169.254.1.2", DENIED },
	};
	const struct connect_facts own = {
		.path = { LEFT, true, { [10] = 0xff, 0xff, 192, 0, 2, 1 } }
	};

	foreach (c, cases) {
		set_all("", c->rules);
		expect(verdict_on(&own, "169.254.1.2") == c->verdict, "with '%s'", c->rules);
	}
}

TEST(a_default_port_is_not_published_on_a_closed_network)
{
	set_all("publish 8080:80", "publish 8081:81");
	for (int closed = 0; closed <= 1; closed++)
		for (uint16_t port = 80; port <= 81; port++)
			assert_int_equal(policy_bind(policy,
						     &(struct address){ ip_any(true), port }, false,
						     false, closed)
						 .kind,
					 closed && port == 80 ? VERDICT_INSIDE : VERDICT_HOST);
}

TEST(rules_are_listed_in_order_and_say_whose_they_are)
{
	struct b4ns_rule rules[4];

	set_all("deny host:22", "allow any");
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		assert_int_equal(b4ns_policy_rule(policy, i, &rules[i]), i < 3);
	assert_true(rules[0].host && rules[0].is_default && !rules[0].allow);
	assert_true(rules[0].first_port == 22 && rules[0].last_port == 22);
	assert_true(rules[1].allow && !rules[1].is_default && rules[1].bits == 96);
	assert_true(rules[2].bits == 0 && rules[2].first_port == 0 && rules[2].last_port == 65535);
	assert_true(b4ns_policy_restricts(policy));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_own_rules_open_a_closed_network_and_every_deny_holds),
		cmocka_unit_test(a_translated_address_meets_the_rules_for_the_host),
		cmocka_unit_test(a_default_port_is_not_published_on_a_closed_network),
		cmocka_unit_test(rules_are_listed_in_order_and_say_whose_they_are),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
