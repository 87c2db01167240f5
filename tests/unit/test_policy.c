/* SPDX-License-Identifier: MIT */
#include "ask.h"
#include "policy/policy.h"

static struct own_address eth0;
static const struct connect_facts own = { &eth0, 1, .protocol = IPPROTO_TCP };

static void begin(const char *name, const char *value)
{
	start_afresh();
	if (name)
		set(name, value);
	assert_true(ip_parse(&eth0.ip, "10.0.2.100"));
	eth0.subnet = (struct subnet){ eth0.ip, 96 + 24 };
	eth0.is_mirrored = false;
}

static struct address address_of(const char *ip, uint16_t port)
{
	struct address address = { .port = port };

	assert_true(ip_parse(&address.ip, ip));
	return address;
}

static void check_verdict(const struct verdict *verdict, const char *wanted, const char *value)
{
	struct address_text to = address_format(&verdict->to);
	const char *got = verdict->kind == VERDICT_HOST ? to.text : "inside";

	expect(!strcmp(got, wanted), "with '%s': %s, not %s", value, got, wanted);
}

TEST(publish_spellings_decide_where_a_bind_goes)
{
	static const struct {
		const char *value, *bound;
		uint16_t port;
		const char *verdict;
	} cases[] = {
		{ "8080:80", "0.0.0.0", 80, "0.0.0.0:8080" },
		{ "80", "0.0.0.0", 80, "0.0.0.0:80" },
		{ " 80 - 89 / TCP", "::", 89, "[::]:89" },
		{ "80/udp", "0.0.0.0", 80, "inside" },
		{ "8080:80", "::", 80, "[::]:8080" },
		{ "8080:80", "10.0.2.100", 80, "0.0.0.0:8080" },
		{ "8080:80", "0.0.0.0", 8080, "inside" },
		{ "8080:80", "127.0.0.1", 80, "inside" },
		{ "8080:80", "::1", 80, "inside" },
		{ " 8080 : 80 /TCP\r\n", "0.0.0.0", 80, "0.0.0.0:8080" },
		{ "1:2,, 8080:80,8080:80,", "0.0.0.0", 80, "0.0.0.0:8080" },
		{ "127.0.0.1:8080:80", "0.0.0.0", 80, "127.0.0.1:8080" },
		{ "[::1]:8080:80/tcp", "::", 80, "[::1]:8080" },
		{ "[::1]:8080:80", "0.0.0.0", 80, "inside" },
		{ "9000-9009:80-89", "0.0.0.0", 89, "0.0.0.0:9009" },
		{ "9000-9009:80-89", "0.0.0.0", 90, "inside" },
	};

	foreach (c, cases) {
		struct address local = address_of(c->bound, c->port);
		struct verdict verdict;

		begin("publish", c->value);
		verdict = policy_bind(policy, &local, false, false, false);
		check_verdict(&verdict, c->verdict, c->value);
	}
}

TEST(ignore_spellings_decide_where_a_connect_goes)
{
	static const struct {
		const char *value, *to, *verdict;
	} cases[] = {
		{ NULL, "10.0.2.2", "inside" },
		{ NULL, "10.0.3.2", "10.0.3.2:80" },
		{ NULL, "::ffff:192.0.2.1", "192.0.2.1:80" },
		{ NULL, "fe80::1", "inside" },
		{ "192.0.2.0/25", "192.0.2.127", "inside" },
		{ "192.0.2.0/25", "192.0.2.128", "192.0.2.128:80" },
		{ "192.0.2.0/25", "10.0.2.2", "10.0.2.2:80" },
		{ "192.0.2.0/25", "10.0.2.100", "inside" },
		{ " 192.0.2.9 / 25 , AUTO\r", "10.0.2.2", "inside" },
		{ "192.0.2.1", "::ffff:192.0.2.1", "inside" },
		{ "::ffff:192.0.2.0/120", "192.0.2.1", "inside" },
		{ "2001:DB8::/33", "2001:db8:7fff::1", "inside" },
		{ "2001:DB8::/33", "2001:db8:8000::1", "[2001:db8:8000::1]:80" },
		{ "::/0", "192.0.2.1", "192.0.2.1:80" },
		{ "0.0.0.0/0", "2001:db8::1", "[2001:db8::1]:80" },
	};

	foreach (c, cases) {
		struct address to = address_of(c->to, 80);
		struct verdict verdict;

		begin(c->value ? "ignore" : NULL, c->value);
		verdict = policy_connect(policy, &own, NULL, &to, AF_INET6);
		check_verdict(&verdict, c->verdict, c->value ?: "");
	}
}

TEST(bad_value_is_explained_and_changes_nothing)
{
	static const struct {
		const char *name, *value, *reason;
	} cases[] = {
		{ "publish", NULL, "needs a value" },
		{ "publish", " , ", "needs a value" },
		{ "publish", "http", "HOST_PORT:PORT" },
		{ "publish", "127.0.0.1", "HOST_PORT:PORT" },
		{ "publish", "127.0.0.1:80", "1 to 65535" },
		{ "publish", "0", "1 to 65535" },
		{ "publish", "80/sctp", "TCP" },
		{ "publish", "100-200/udp,50-100:1000-1050/udp", "host port is already" },
		{ "publish", "1:2,0:80", "'0:80'" },
		{ "publish", "65536:80", "1 to 65535" },
		{ "publish", "4294967376:80", "1 to 65535" },
		{ "publish", "+80:80", "1 to 65535" },
		{ "publish", "90-80:90-80", "rising" },
		{ "publish", "80-82:80-81", "differ in length" },
		{ "publish", "80:80/sctp", "TCP" },
		{ "publish", "::1:80:80", "brackets" },
		{ "publish", "localhost:80:80", "IP address" },
		{ "publish", ":80:80", "IP address" },
		{ "publish", "80:80,unix:/socket:80", "container port is already" },
		{ "publish", "80:80,127.0.0.1:80:81", "host port is already" },
		{ "publish", "80-82:80-82,81-83:80-82", "host port is already" },
		{ "publish", "80-82:80-82,127.0.0.1:80-82:80-82", "host port is already" },
		{ "forward", "80:80/udp", "only TCP" },
		{ "forward", "unix:/socket:80", "HOST_PORT:PORT" },
		{ "forward", "80:80,80:80/any", "host port is already" },
		{ "publish", "80-82:80-82,80-82:90-92", "host port is already" },
		{ "publish", "1-65535:1-65535", "more than 4096" },
		{ "ignore", "auto,10.0.0.0/8,10.0.0/8", "'10.0.0/8'" },
		{ "ignore", "10.0.0.0/33", "prefix length" },
		{ "ignore", "10.0.0.0/", "prefix length" },
		{ "ignore", "::/129", "prefix length" },
		{ "ignore-bind", "maybe", "true or false" },
	};

	foreach (c, cases) {
		begin(NULL, NULL);
		expect_refusal(c->name, c->value, c->reason);
		expect(strstr(error.message, c->name), "'%s' names no flag", error.message);
		assert_int_equal(policy->publish_count + policy->ignored_count, 0);
		assert_false(policy->settings.ignore_auto);
	}
	assert_int_equal(b4ns_policy_set(policy, "no-such-flag", "1", NULL), -ENOENT);
}

TEST(names_are_trapped_only_while_a_port_is_published)
{
	begin(NULL, NULL);
	assert_int_equal(b4ns_policy_traps(policy), B4NS_TRAP_CORE);
	begin("publish", "8080:80");
	assert_int_equal(b4ns_policy_traps(policy), B4NS_TRAP_CORE | B4NS_TRAP_NAMES);
	assert_int_equal(b4ns_policy_set(policy, "ignore-bind", NULL, NULL), 0);
	assert_int_equal(b4ns_policy_traps(policy), B4NS_TRAP_CORE);
	assert_int_equal(b4ns_policy_set(policy, "ignore-bind", "False", NULL), 0);
	assert_int_equal(b4ns_policy_traps(policy), B4NS_TRAP_CORE | B4NS_TRAP_NAMES);
}

TEST(mirrored_address_is_the_hosts_unless_a_socket_inside_takes_the_call)
{
	static const struct {
		const char *deny, *to;
		bool passes;
		int kind;
	} cases[] = {
		{ NULL, "10.0.2.2", false, VERDICT_HOST },
		{ "10.0.2.0/24", "10.0.2.2", false, VERDICT_REFUSE },
		{ NULL, "10.0.2.100", false, VERDICT_INSIDE },
		{ "any", "10.0.2.100", false, VERDICT_INSIDE },
		{ NULL, "10.0.2.100", true, VERDICT_HOST },
		{ "host", "10.0.2.100", true, VERDICT_REFUSE },
		{ "host/udp", "10.0.2.100", true, VERDICT_HOST },
		{ NULL, "127.0.0.1", true, VERDICT_INSIDE },
	};

	foreach (c, cases) {
		const struct address to = address_of(c->to, 80);
		struct connect_facts facts = own;

		begin(c->deny ? "deny" : NULL, c->deny);
		eth0.is_mirrored = true;
		facts.passes_mirror = facts.is_host = c->passes;
		expect((int)policy_connect(policy, &facts, NULL, &to, AF_INET).kind == c->kind,
		       "case %td", c - cases);
	}
}

TEST(loopback_is_published_only_on_request)
{
	static const struct {
		const char *bound;
		uint16_t port;
		const char *verdict;
	} cases[] = {
		{ "127.0.0.1", 80, "0.0.0.0:8080" }, { "127.0.0.2", 80, "0.0.0.0:8080" },
		{ "::1", 80, "[::]:8080" },	     { "127.0.0.1", 81, "inside" },
		{ "fe80::1", 80, "inside" },
	};

	begin("publish", "8080:80");
	for (int on = 0; on <= 1; on++) {
		set("publish-loopback", on ? NULL : "false");
		foreach (c, cases) {
			const struct address local = address_of(c->bound, c->port);
			const struct verdict verdict =
				policy_bind(policy, &local, false, false, false);

			check_verdict(&verdict, on ? c->verdict : "inside", c->bound);
		}
	}
}

TEST(interface_setting_tells_the_defaults_from_the_containers_own)
{
	begin(NULL, NULL);
	assert_int_equal(b4ns_policy_interface(policy), B4NS_INTERFACE_UNSET);
	set("interface", NULL);
	assert_int_equal(b4ns_policy_interface(policy), B4NS_INTERFACE_ON);
	b4ns_policy_end_defaults(policy);
	assert_int_equal(b4ns_policy_interface(policy), B4NS_INTERFACE_ON_BY_DEFAULTS);
	set("Interface", " TRUE ");
	assert_int_equal(b4ns_policy_interface(policy), B4NS_INTERFACE_ON);
	set("interface", "false");
	assert_int_equal(b4ns_policy_interface(policy), B4NS_INTERFACE_OFF);
}

TEST(relayed_range_is_one_rule_that_the_library_leaves_alone)
{
	const struct address local = address_of("0.0.0.0", 65535);
	struct b4ns_port port;

	begin("publish", "40000-56383:49152-65535/udp");
	assert_int_equal(policy->publish_count, 1);
	assert_int_equal(b4ns_policy_port(policy, 16383, &port), 1);
	assert_true(port.port == 65535 && port.host.port == 56383);
	assert_int_equal(b4ns_policy_port(policy, 16384, &port), 0);

	const int fds = count_open_fds();
	assert_int_equal(b4ns_policy_reserve(policy, NULL), 0);
	assert_int_equal(count_open_fds(), fds);

	const struct verdict verdict = policy_bind(policy, &local, false, true, false);
	assert_true(verdict.kind == VERDICT_INSIDE && verdict.to.port == 56383);

	const uint64_t before = behaviour();
	const size_t history = policy->history.length;
	expect_refusal("udp", NULL, "more than 4096");
	assert_true(behaviour() == before && policy->history.length == history);
}

/* With --udp first there is a rule for each port, which is the model for the ranges. */
TEST(ranges_publish_what_their_single_ports_would)
{
	static const char *const hosts[] = { "", "", "127.0.0.1:", "[::1]:" };
	int accepted = 0;

	for (int round = 0; round < 500; round++) {
		struct b4ns_policy *model;

		assert_int_equal(b4ns_policy_new(&model), 0);
		assert_int_equal(b4ns_policy_set(model, "udp", NULL, NULL), 0);
		begin(NULL, NULL);
		for (int i = 0; i < 6; i++) {
			unsigned first = 1 + random_bits() % 30, more = random_bits() % 8;
			unsigned host = first + (random_bits() % 4 ? 0 : 5);
			cleanup_free char *value =
				format("%s%u-%u:%u-%u/%s", random_item(hosts), host, host + more,
				       first, first + more, random_bits() % 4 ? "udp" : "tcp");
			int r = b4ns_policy_set(model, "publish", value, &error);

			/* Only the relay can serve a UDP port from several of the host's. */
			if (r == 0 || !strstr(error.message, "has only one port"))
				expect(r == try_set("publish", value), "'%s' gives %d", value, r);
			accepted += r == 0;
			if (i == round % 6) {
				b4ns_policy_end_defaults(policy);
				b4ns_policy_end_defaults(model);
			}
		}
		for (int is_split = 0; is_split <= 1; is_split++) {
			struct b4ns_port got, wanted;
			size_t i;

			set("udp", is_split ? "true" : "false");
			for (i = 0; b4ns_policy_port(model, i, &wanted); i++) {
				assert_int_equal(b4ns_policy_port(policy, i, &got), 1);
				assert_true(got.port == wanted.port &&
					    got.protocol == wanted.protocol);
				assert_memory_equal(&got.host, &wanted.host, sizeof(got.host));
			}
			assert_int_equal(b4ns_policy_port(policy, i, &got), 0);
		}
		assert_int_equal(policy->publish_count, model->publish_count);
		assert_int_equal(policy->defaults.publishes, model->defaults.publishes);
		b4ns_policy_free(model);
	}
	assert_in_range(accepted, 1000, 2900);
}

TEST(reservation_reports_a_clash_then_holds_the_port_until_freed)
{
	struct sockaddr_in address;
	cleanup_close int rival = listen_on_loopback(&address);
	cleanup_free char *value = format("127.0.0.1:%d:80", ntohs(address.sin_port));

	begin("publish", value);
	assert_int_equal(b4ns_policy_reserve(policy, &error), -EADDRINUSE);
	assert_non_null(strstr(error.message, "127.0.0.1"));
	close(rival);
	assert_int_equal(b4ns_policy_reserve(policy, NULL), 0);
	rival = tcp_socket();
	assert_int_equal(or_errno(bind(rival, (struct sockaddr *)&address, sizeof(address))),
			 -EADDRINUSE);
	begin(NULL, NULL);
	assert_int_equal(bind(rival, (struct sockaddr *)&address, sizeof(address)), 0);
}

/* An address that ends in these 32 bits, with noise wherever the kernel ignores it. */
static struct raw_address spell(int domain, uint32_t third_word, uint32_t last_word)
{
	struct raw_address raw;

	for (size_t i = 0; i < sizeof(raw.storage); i++)
		((uint8_t *)&raw.storage)[i] = random_bits();
	raw.any.sa_family = domain;
	raw.length = 24 + random_bits() % (sizeof(raw.storage) - 23);
	if (domain == AF_INET)
		raw.in.sin_addr.s_addr = htonl(last_word);
	else
		raw.in6.sin6_addr = (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(third_word),
								      htonl(last_word) } };
	return raw;
}

static bool goes_to_host(const struct raw_address *raw)
{
	struct address to;

	assert_true(address_from_raw(&to, raw, raw->any.sa_family));
	return policy_connect(policy, &own, NULL, &to, raw->any.sa_family).kind == VERDICT_HOST;
}

TEST(only_a_local_shortcut_leads_to_loopback_and_then_from_another_source)
{
	static const struct {
		int kind;
		const char *requested, *host, *verdict;
	} cases[] = {
		{ B4NS_SHORTCUT_LOCAL, "10.4.0.2", "127.0.0.1", "127.0.0.1:8080" },
		{ B4NS_SHORTCUT_LOCAL, "10.4.0.2", "0.0.0.0", "inside" },
		{ B4NS_SHORTCUT_LOCAL, "127.0.0.1", "127.0.0.1", "inside" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "192.0.2.9", "192.0.2.9:8080" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "127.0.0.1", "inside" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "::ffff:127.0.0.53", "inside" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "0.0.0.0", "inside" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "2001:db8::9", "inside" },
		{ B4NS_SHORTCUT_REMOTE, "10.4.0.2", "10.9.0.1", "inside" },
		{ B4NS_SHORTCUT_NONE, "10.4.0.2", "192.0.2.9", "inside" },
	};

	begin("ignore", "10.0.0.0/8");
	foreach (c, cases) {
		const struct connect_facts known = { .shortcut = { c->kind,
								   address_of(c->host, 8080) } };
		const struct address requested = address_of(c->requested, 80);
		const struct verdict verdict =
			policy_connect(policy, &known, NULL, &requested, AF_INET);

		check_verdict(&verdict, c->verdict, c->host);
		assert_int_equal(verdict.needs_source, !strcmp(c->verdict, "127.0.0.1:8080"));
	}
}

TEST(no_spelling_of_loopback_goes_to_the_host)
{
	static const char *const ignored[] = { "auto", "198.51.100.0/24", "::/0" };

	for (int round = 0; round < 5000; round++) {
		uint32_t loopback = 0x7f000000 | (random_bits() & 0xffffff);
		const struct raw_address outside = spell(AF_INET6, 0xffff, 0xc0000201);
		const struct raw_address spellings[] = {
			spell(AF_INET, 0, loopback),
			spell(AF_INET, 0, 0),
			spell(AF_INET6, 0xffff, loopback),
			spell(AF_INET6, 0xffff, 0),
			spell(AF_INET6, 0, loopback),
			spell(AF_INET6, 0, 0),
			spell(AF_INET6, 0, 1),
		};

		begin("ignore", random_item(ignored));
		foreach (raw, spellings)
			assert_false(goes_to_host(raw));
		assert_true(goes_to_host(&outside));
	}
}

TEST(address_that_is_short_or_of_another_family_is_no_address)
{
	static const struct {
		int family, domain;
		socklen_t length;
		bool valid;
	} cases[] = {
		{ AF_INET, AF_INET, 16, true },	   { AF_INET, AF_INET, 15, false },
		{ AF_INET6, AF_INET6, 24, true },  { AF_INET6, AF_INET6, 23, false },
		{ AF_INET6, AF_INET, 28, false },  { AF_INET, AF_INET6, 28, false },
		{ AF_UNSPEC, AF_INET, 16, false }, { AF_UNIX, AF_UNIX, 110, false },
	};

	foreach (c, cases) {
		const struct raw_address raw = { .any.sa_family = c->family, .length = c->length };
		struct address address;

		assert_int_equal(address_from_raw(&address, &raw, c->domain), c->valid);
	}
}

TEST(damaged_value_is_taken_whole_or_not_at_all)
{
	static const char *const flags[][2] = {
		{ "publish", "8080:80, [::1]:9000-9003:90-93/tcp,127.0.0.1:1:2" },
		{ "ignore", "auto, 10.0.0.0/8,2001:db8::/32,::ffff:1.2.3.4/128" },
	};
	int accepted = 0;

	for (int round = 0; round < 5000; round++) {
		cleanup_free char *value = strdup(flags[round % 2][1]);
		int r;

		mutate(value, strlen(value));
		begin(NULL, NULL);
		r = try_set(flags[round % 2][0], value);
		expect(r == 0 || (r == -EINVAL && *error.message), "'%s' gives %d", value, r);
		assert_int_equal(r == 0, policy->publish_count || policy->ignored_count ||
						 policy->settings.ignore_auto);
		accepted += r == 0;
	}
	assert_in_range(accepted, 50, 4950);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(publish_spellings_decide_where_a_bind_goes),
		cmocka_unit_test(ignore_spellings_decide_where_a_connect_goes),
		cmocka_unit_test(bad_value_is_explained_and_changes_nothing),
		cmocka_unit_test(names_are_trapped_only_while_a_port_is_published),
		cmocka_unit_test(
			mirrored_address_is_the_hosts_unless_a_socket_inside_takes_the_call),
		cmocka_unit_test(loopback_is_published_only_on_request),
		cmocka_unit_test(interface_setting_tells_the_defaults_from_the_containers_own),
		cmocka_unit_test(relayed_range_is_one_rule_that_the_library_leaves_alone),
		cmocka_unit_test(ranges_publish_what_their_single_ports_would),
		cmocka_unit_test(reservation_reports_a_clash_then_holds_the_port_until_freed),
		cmocka_unit_test(
			only_a_local_shortcut_leads_to_loopback_and_then_from_another_source),
		cmocka_unit_test(no_spelling_of_loopback_goes_to_the_host),
		cmocka_unit_test(address_that_is_short_or_of_another_family_is_no_address),
		cmocka_unit_test(damaged_value_is_taken_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
