/* SPDX-License-Identifier: MIT */
/* The table of flows and the rules of b4ns-relay. tests/network runs the whole program. */
#include <fcntl.h>

#include "flows.h"
#include "policy/policy.h"
#include "relay/relay_protocol.h"
#include "rules.h"
#include "unit.h"

static struct flows flows;

static struct flow_key key(uint16_t port, unsigned peer)
{
	return (struct flow_key){ IPPROTO_UDP, port, { ip_from_v4(htonl(0x0a000000 + peer)), 53 } };
}

static struct flow *begin(uint16_t number, unsigned peer)
{
	struct port *port = ports_find(&flows, IPPROTO_UDP, number, true, &in6addr_any);

	if (port) {
		port_hold(port);
	} else {
		ports_make_room(&flows);
		port = ports_add(&flows, &(struct port){ .sock = open("/dev/null", O_RDONLY),
							 .protocol = IPPROTO_UDP,
							 .number = number,
							 .reaches = { false, true } });
	}

	struct flow *flow =
		flows_add(&flows, &(struct flow){ .key = key(number, peer), .port = port });

	assert_true(port_release(&flows, port));
	return flow;
}

static bool exists(uint16_t port, unsigned peer)
{
	const struct flow_key wanted = key(port, peer);

	return flows_find(&flows, &wanted);
}

static bool any_left_after(int seconds)
{
	flows.now += seconds;
	return flows_expire(&flows);
}

static int descriptors;

static int set_up(void **state __attribute__((unused)))
{
	flows = (struct flows){ .seed = random_bits(), .socket_limit = 64 };
	descriptors = count_open_fds();
	return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
	return any_left_after(FLOW_IDLE_SECONDS + 1) || flows.socket_count ||
	       count_open_fds() != descriptors;
}

TEST(flows_expire_sooner_without_an_answer_and_close_their_sockets)
{
	begin(1, 1);
	flows_use(&flows, begin(2, 1), true);
	assert_true(any_left_after(FLOW_UNANSWERED_SECONDS));
	assert_true(exists(1, 1));
	assert_true(any_left_after(1));
	assert_false(exists(1, 1));
	assert_int_equal(count_open_fds(), descriptors + 1);
	assert_false(any_left_after(FLOW_IDLE_SECONDS - FLOW_UNANSWERED_SECONDS));
}

TEST(use_puts_off_the_end)
{
	struct flow *flow = begin(1, 1);

	for (int i = 0; i < 10; i++) {
		assert_true(any_left_after(FLOW_UNANSWERED_SECONDS));
		flows_use(&flows, flow, false);
	}
}

TEST(flood_of_peers_is_bounded_and_spares_an_answered_flow)
{
	flows_use(&flows, begin(1, 0), true);
	for (unsigned peer = 1; peer < 2 * FLOWS_MAX; peer++)
		begin(2, peer);
	assert_int_equal(flows.answered.count + flows.unanswered.count, FLOWS_MAX);
	assert_true(exists(1, 0));
	assert_false(exists(2, 1));
}

TEST(flood_of_ports_is_bounded_and_spares_an_answered_flow)
{
	flows_use(&flows, begin(1, 0), true);
	for (uint16_t port = 2; port < 10000; port++)
		begin(port, 1);
	assert_int_equal(count_open_fds(), descriptors + flows.socket_limit);
	assert_true(exists(1, 0));
	assert_false(exists(2, 1));
}

TEST(new_flows_can_await_their_answers_in_a_table_full_of_old_ones)
{
	for (uint16_t port = 1; port < 1000; port++)
		flows_use(&flows, begin(port, 1), true);
	for (uint16_t port = 2000; port < 2010; port++)
		begin(port, 1);
	for (uint16_t port = 2000; port < 2010; port++)
		assert_true(exists(port, 1));
}

static int append_flag(void *buffer, const char *name, const char *value)
{
	name = name ?: RELAY_END_DEFAULTS;
	assert_int_equal(flag_buffer_append(buffer, name, strlen(name) + 1), 0);
	return flag_buffer_append(buffer, value, strlen(value) + 1);
}

TEST(relay_has_the_rules_and_udp_ports_of_flags_and_files_but_no_path)
{
	static const char file[] = "\xef\xbb\xbf# rules\r\nALLOW any:53/udp\r\npublish-loopback\r\n"
				   "Route 10.0.0.1:80=unix:/tmp/udp.sock\r\n";
	struct b4ns_policy *given, *copy;
	struct flag_buffer buffer = { 0 };
	struct b4ns_error error;

	assert_int_equal(b4ns_policy_new(&given), 0);
	assert_int_equal(b4ns_policy_set(given, "deny", "host", NULL), 0);
	b4ns_policy_end_defaults(given);
	assert_int_equal(b4ns_policy_parse(given, "file", file, strlen(file), NULL), 0);
	assert_int_equal(
		b4ns_policy_set(given, "publish", "unix:/tmp/udp:80,81:81,69:70/UDP", NULL), 0);
	assert_int_not_equal(b4ns_policy_set(given, "allow", "10.0.0.1,/", NULL), 0);

	assert_int_equal(b4ns_policy_flags(given, append_flag, &buffer), 0);
	assert_int_equal(flag_buffer_parse(&buffer, &copy, &error), 0);
	assert_int_equal(copy->egress.count, given->egress.count);
	for (size_t i = 0; i < given->egress.count; i++)
		assert_string_equal(copy->egress.rules[i].text, given->egress.rules[i].text);
	assert_int_equal(copy->defaults.rules, given->defaults.rules);
	assert_true(copy->settings.publish_loopback);
	assert_int_equal(copy->target_count, 0);
	assert_int_equal(copy->publish_count, 1);
	assert_int_equal(copy->publishes[0].port, 70);
	b4ns_policy_free(given);
	b4ns_policy_free(copy);
}

#define flow_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		flow_test(flows_expire_sooner_without_an_answer_and_close_their_sockets),
		flow_test(use_puts_off_the_end),
		flow_test(flood_of_peers_is_bounded_and_spares_an_answered_flow),
		flow_test(flood_of_ports_is_bounded_and_spares_an_answered_flow),
		flow_test(new_flows_can_await_their_answers_in_a_table_full_of_old_ones),
		cmocka_unit_test(relay_has_the_rules_and_udp_ports_of_flags_and_files_but_no_path),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
