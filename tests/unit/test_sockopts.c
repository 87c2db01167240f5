/* SPDX-License-Identifier: MIT */
#include <netinet/tcp.h>

#include "unit.h"

struct option {
	int level, name;
	const void *value;
	socklen_t length;
};

#define VALUE(type, ...) &(const type){ __VA_ARGS__ }, sizeof(type)

static const struct option carried[] = {
	{ SOL_SOCKET, SO_REUSEADDR, VALUE(int, 1) },
	{ SOL_SOCKET, SO_REUSEPORT, VALUE(int, 1) },
	{ SOL_SOCKET, SO_KEEPALIVE, VALUE(int, 1) },
	{ SOL_SOCKET, SO_OOBINLINE, VALUE(int, 1) },
	{ SOL_SOCKET, SO_SNDBUF, VALUE(int, 30000) },
	{ SOL_SOCKET, SO_RCVBUF, VALUE(int, 30000) },
	{ SOL_SOCKET, SO_RCVLOWAT, VALUE(int, 100) },
	{ SOL_SOCKET, SO_LINGER, VALUE(struct linger, 1, 7) },
	{ SOL_SOCKET, SO_RCVTIMEO, VALUE(struct timeval, 3, 0) },
	{ SOL_SOCKET, SO_SNDTIMEO, VALUE(struct timeval, 4, 0) },
	{ IPPROTO_IP, IP_TOS, VALUE(int, 0x10) },
	{ IPPROTO_IP, IP_TTL, VALUE(int, 9) },
	{ IPPROTO_IPV6, IPV6_V6ONLY, VALUE(int, 1) },
	{ IPPROTO_IPV6, IPV6_TCLASS, VALUE(int, 0x20) },
	{ IPPROTO_IPV6, IPV6_UNICAST_HOPS, VALUE(int, 9) },
	{ IPPROTO_TCP, TCP_NODELAY, VALUE(int, 1) },
	{ IPPROTO_TCP, TCP_CORK, VALUE(int, 1) },
	{ IPPROTO_TCP, TCP_MAXSEG, VALUE(int, 1000) },
	{ IPPROTO_TCP, TCP_KEEPIDLE, VALUE(int, 11) },
	{ IPPROTO_TCP, TCP_KEEPINTVL, VALUE(int, 12) },
	{ IPPROTO_TCP, TCP_KEEPCNT, VALUE(int, 3) },
	{ IPPROTO_TCP, TCP_DEFER_ACCEPT, VALUE(int, 5) },
	{ IPPROTO_TCP, TCP_USER_TIMEOUT, VALUE(int, 1234) },
	{ IPPROTO_TCP, TCP_NOTSENT_LOWAT, VALUE(int, 4096) },
};

static struct b4ns_sockopts *options;
static int from = -1, to = -1;

static void begin(int domain)
{
	b4ns_sockopts_free(options);
	assert_int_equal(b4ns_sockopts_new(&options), 0);
	close_fd(&from);
	close_fd(&to);
	from = socket(domain, SOCK_STREAM, 0);
	to = socket(domain, SOCK_STREAM, 0);
}

/* As under the filter, where an option that is read back is never seen. */
static int set(const struct option *o)
{
	if (!(b4ns_sockopts_classify(o->level, o->name, NULL) & B4NS_SOCKOPT_READ_BACK))
		assert_int_equal(
			b4ns_sockopts_record(options, o->level, o->name, o->value, o->length), 0);
	return setsockopt(from, o->level, o->name, o->value, o->length);
}

static bool agree_on(int level, int name)
{
	char values[2][64] = { 0 };

	for (int i = 0; i < 2; i++) {
		socklen_t length = sizeof(values[i]);

		assert_int_equal(getsockopt(i ? to : from, level, name, values[i], &length), 0);
	}
	return !memcmp(values[0], values[1], sizeof(values[0]));
}

static void replay(void)
{
	struct b4ns_error error;

	expect(b4ns_sockopts_replay(options, from, to, &error) == 0, "%s", error.message);
}

TEST(each_option_arrives_as_the_kernel_holds_it)
{
	foreach (o, carried) {
		begin(o->level == IPPROTO_IPV6 ? AF_INET6 : AF_INET);
		assert_int_equal(set(o), 0);
		assert_false(agree_on(o->level, o->name));
		replay();
		expect(agree_on(o->level, o->name), "option %d:%d is lost", o->level, o->name);
	}
}

TEST(options_set_in_any_order_all_arrive)
{
	for (int round = 0; round < 200; round++) {
		begin(AF_INET6);
		for (uint64_t n = random_bits() % 40; n; n--)
			assert_int_equal(set(&random_item(carried)), 0);
		replay();
		foreach (o, carried)
			expect(agree_on(o->level, o->name), "option %d:%d differs", o->level,
			       o->name);
	}
}

TEST(what_the_kernel_refused_is_not_carried)
{
	const struct option refused[] = {
		{ IPPROTO_IP, IP_TTL, VALUE(int, 999) },
		{ IPPROTO_TCP, TCP_MAXSEG, VALUE(int, 1) },
		{ SOL_SOCKET, SO_LINGER, "", 0 },
	};

	foreach (o, refused) {
		begin(AF_INET);
		assert_int_equal(set(o), -1);
		replay();
		assert_true(agree_on(o->level, o->name));
	}
}

TEST(option_that_cannot_be_carried_fails_the_replay_by_name)
{
	const struct option device = { SOL_SOCKET, SO_BINDTODEVICE, "lo", 3 };
	struct b4ns_error error;

	if (lacks_long_options())
		skip();
	begin(AF_INET);
	assert_int_equal(set(&device), 0);
	assert_int_equal(b4ns_sockopts_replay(options, from, to, &error), -EOPNOTSUPP);
	assert_non_null(strstr(error.message, "SO_BINDTODEVICE"));
}

TEST(options_that_steer_packets_are_trapped_and_never_carried)
{
	static const int steering[][2] = {
		{ IPPROTO_IP, IP_OPTIONS },
		{ IPPROTO_IPV6, IPV6_RTHDR },
		{ IPPROTO_IPV6, IPV6_2292PKTOPTIONS },
	};

	foreach (o, steering) {
		const char *why = NULL;

		assert_int_equal(b4ns_sockopts_classify((*o)[0], (*o)[1], &why),
				 B4NS_SOCKOPT_REDIRECTS);
		assert_non_null(why);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_option_arrives_as_the_kernel_holds_it),
		cmocka_unit_test(options_set_in_any_order_all_arrive),
		cmocka_unit_test(what_the_kernel_refused_is_not_carried),
		cmocka_unit_test(option_that_cannot_be_carried_fails_the_replay_by_name),
		cmocka_unit_test(options_that_steer_packets_are_trapped_and_never_carried),
	};

	return exit_status(cmocka_run_group_tests(tests, drop_root, NULL));
}
