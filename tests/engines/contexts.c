/* SPDX-License-Identifier: MIT */
/*
 * Cases that call the library directly. Usage: contexts CASE REMOTE
 * REMOTE is an IPv4 address that listens on the PORTS ports from FIRST_PORT.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "b4ns.h"
#include "base/cleanup.h"

#define FIRST_PORT 7000
#define PORTS 4
#define ROUNDS UINT64_C(25)

#define require(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define POLICY(...) policy_of((const char *[]){ __VA_ARGS__, NULL })

struct container {
	pid_t pid;
	int channel;
	struct b4ns_context *context;
};

static const char *remote;

/* From names and values in turn. */
static struct b4ns_policy *policy_of(const char *const *words)
{
	struct b4ns_policy *policy;

	require(b4ns_policy_new(&policy) == 0);
	for (; *words; words += 2)
		require(b4ns_policy_set(policy, words[0], words[1], NULL) == 0);
	return policy;
}

/* Connects to each address that it is sent, from an epoll set, and answers with the errno. */
static _Noreturn void obey(int channel, unsigned traps)
{
	struct sockaddr_in to;
	int r = b4ns_filter_send(channel, traps, NULL);

	if (r < 0)
		_exit(-r);
	while (read(channel, &to, sizeof(to)) == sizeof(to)) {
		cleanup_close int set = epoll_create1(0);
		cleanup_close int sock = socket(AF_INET, SOCK_STREAM, 0);
		struct epoll_event event = { EPOLLOUT };

		require(epoll_ctl(set, EPOLL_CTL_ADD, sock, &event) == 0);

		int result = connect(sock, (struct sockaddr *)&to, sizeof(to)) < 0 ? errno : 0;
		require(result || epoll_wait(set, &event, 1, 0) == 1);
		require(write(channel, &result, sizeof(result)) > 0);
	}
	_exit(0);
}

static struct container start(unsigned traps)
{
	int pair[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);

	/* After a fork, ThreadSanitizer starts a thread, and that would make unshare fail. */
	long pid = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNET | SIGCHLD, 0, 0, 0, 0);
	struct container c = { (pid_t)pid, pair[0] };
	require(c.pid >= 0);
	if (c.pid == 0) {
		close(pair[0]);
		obey(pair[1], traps);
	}
	close(pair[1]);
	return c;
}

static void serve(struct container *c, struct b4ns_policy *policy)
{
	require(b4ns_context_receive(&c->context, policy, c->channel, c->pid, 0, NULL) == 0);
}

static void stop(const struct container *c)
{
	int status;

	b4ns_context_free(c->context);
	shutdown(c->channel, SHUT_WR);
	require(waitpid(c->pid, &status, 0) == c->pid && status == 0);
}

static int connect_to(const struct container *c, const char *address, int port)
{
	const struct sockaddr_in to = { AF_INET, htons(port), { inet_addr(address) } };
	int result;

	require(write(c->channel, &to, sizeof(to)) > 0);
	require(b4ns_context_run(c->context, c->channel) == 1);
	require(read(c->channel, &result, sizeof(result)) > 0);
	return result;
}

static struct container containers[PORTS];
static pthread_barrier_t each_round;

/* Each thread's policy denies another port, so an answer from the wrong context shows. */
static void *serve_in_thread(void *data)
{
	struct container *c = data;
	int denied = FIRST_PORT + (int)(c - containers);
	uint64_t counters[B4NS_COUNTS] = { 0 };
	char rule[32];

	snprintf(rule, sizeof(rule), "%s:%d", remote, denied);

	struct b4ns_policy *policy = POLICY("deny", rule);
	serve(c, policy);
	b4ns_context_set_counters(c->context, counters, B4NS_COUNTS);
	for (unsigned round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&each_round);
		for (int port = FIRST_PORT; port < FIRST_PORT + PORTS; port++)
			require(connect_to(c, remote, port) == (port == denied ? EACCES : 0));
	}
	require(counters[B4NS_COUNT_SWITCHED] == ROUNDS * (PORTS - 1));
	require(counters[B4NS_COUNT_DENIED] == ROUNDS);
	stop(c);
	b4ns_policy_free(policy);
	return NULL;
}

static void run_threads(void *(*body)(void *))
{
	pthread_t threads[PORTS];

	pthread_barrier_init(&each_round, NULL, PORTS);
	for (int i = 0; i < PORTS; i++)
		require(pthread_create(&threads[i], NULL, body, &containers[i]) == 0);
	for (int i = 0; i < PORTS; i++)
		pthread_join(threads[i], NULL);
}

static void contexts_work_in_threads(void)
{
	for (int i = 0; i < PORTS; i++)
		containers[i] = start(B4NS_TRAP_CORE);
	run_threads(serve_in_thread);
}

static void *misuse(void *data)
{
	(void)data;
	pthread_barrier_wait(&each_round);
	b4ns_context_set_counters(containers[0].context, NULL, 0);
	return NULL;
}

/* The control for ThreadSanitizer. */
static void threads_share_a_context(void)
{
	containers[0] = start(B4NS_TRAP_CORE);
	serve(&containers[0], POLICY("ignore", "auto"));
	run_threads(misuse);
	stop(&containers[0]);
}

static void rules_replace_the_old_ones(void)
{
	struct container c = start(B4NS_TRAP_CORE | B4NS_TRAP_NAMES);
	struct b4ns_policy *first = POLICY("deny", "0.0.0.0/0:7000");
	struct b4ns_policy *second = POLICY("deny", "0.0.0.0/0:7001", "publish", "8080:80");
	struct b4ns_policy *racer = POLICY("publish", "8080:80");

	serve(&c, first);
	require(connect_to(&c, remote, 7000) == EACCES && connect_to(&c, remote, 7001) == 0);
	require(b4ns_context_set_rules(c.context, second, NULL) == 0);
	require(connect_to(&c, remote, 7000) == 0 && connect_to(&c, remote, 7001) == EACCES);
	require(b4ns_policy_reserve(racer, NULL) == 0); /* the new rules' ports are not taken */
	require(b4ns_context_set_rules(c.context, first, NULL) == 0);
	b4ns_policy_free(second);
	require(connect_to(&c, remote, 7000) == EACCES && connect_to(&c, remote, 7001) == 0);
	stop(&c);
	b4ns_policy_free(first);
	b4ns_policy_free(racer);
}

static void refused_rules_change_nothing(void)
{
	static const struct {
		const char *name, *value, *message;
		int result;
	} cases[] = {
		{ "route", "10.0.0.1:80=unix:/run/none", "lacks the traps", -EINVAL },
		{ "deny", "10.0.0.0/8", "UDP", -EINVAL },
		{ "outbound-addr", "198.51.100.1", "no such address", -EADDRNOTAVAIL },
	};
	struct b4ns_policy *first = POLICY("udp", "true", "ignore", remote);
	struct container c = start(b4ns_policy_traps(first));

	serve(&c, first);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct b4ns_policy *rules = POLICY(cases[i].name, cases[i].value);
		struct b4ns_error error;

		require(b4ns_context_set_rules(c.context, rules, &error) == cases[i].result);
		require(strstr(error.message, cases[i].message));
		require(connect_to(&c, remote, 7000) == ENETUNREACH);
		b4ns_policy_free(rules);
	}
	stop(&c);
	b4ns_policy_free(first);
}

static void counters_keep_to_their_array(void)
{
	struct container c = start(B4NS_TRAP_CORE);
	struct b4ns_policy *policy = POLICY("deny", "0.0.0.0/0:7001");
	uint64_t counters[B4NS_COUNTS] = { 10, 20, 30, 40 };
	const struct {
		uint64_t *array;
		size_t count;
		uint64_t after[B4NS_COUNTS];
	} steps[] = {
		{ counters, B4NS_COUNTS, { 12, 21, 31, 40 } },
		{ counters, B4NS_COUNT_KEPT, { 14, 21, 31, 40 } },
		{ NULL, B4NS_COUNTS, { 14, 21, 31, 40 } },
	};

	serve(&c, policy);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		b4ns_context_set_counters(c.context, steps[i].array, steps[i].count);
		require(connect_to(&c, remote, 7000) == 0 &&
			connect_to(&c, remote, 1) == ECONNREFUSED);
		require(connect_to(&c, "127.0.0.1", 7000) != 0 &&
			connect_to(&c, remote, 7001) == EACCES);
		require(memcmp(counters, steps[i].after, sizeof(counters)) == 0);
	}
	stop(&c);
	b4ns_policy_free(policy);
}

static void failed_start_ends_both_sides(void)
{
	static const struct {
		const char *name, *value;
		unsigned traps, flags;
		int host, inside;
		const char *message;
	} cases[] = {
		{ "udp", "false", B4NS_TRAP_CORE, B4NS_TRAP_LANDLOCK, EINVAL, EPIPE,
		  "unknown flags" },
		{ "udp", "true", B4NS_TRAP_CORE, 0, EINVAL, EPIPE, "lacks the traps" },
		{ "publish", "8080:80", B4NS_TRAP_CORE, 0, EADDRINUSE, EPIPE, "8080" },
		{ "publish", "5353:53/udp", B4NS_TRAP_CORE | B4NS_TRAP_UDP, 0, EINVAL, EPIPE,
		  "without the udp setting" },
		{ "udp", "false", 0, 0, EPROTO, EINVAL, "sent no seccomp descriptor" },
	};
	struct b4ns_policy *racer = POLICY("publish", "8080:80");

	require(b4ns_policy_reserve(racer, NULL) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct container c = start(cases[i].traps);
		struct b4ns_policy *policy = POLICY(cases[i].name, cases[i].value);
		struct b4ns_error error;
		int status;

		require(b4ns_context_receive(&c.context, policy, c.channel, c.pid, cases[i].flags,
					     &error) == -cases[i].host);
		require(!c.context && strstr(error.message, cases[i].message));
		close(c.channel);
		require(waitpid(c.pid, &status, 0) == c.pid &&
			WEXITSTATUS(status) == cases[i].inside);
		b4ns_policy_free(policy);
	}
	b4ns_policy_free(racer);
}

static bool is_free(const char *publish)
{
	struct b4ns_policy *policy = POLICY("publish", publish, "udp", "true");
	int r = b4ns_policy_reserve(policy, NULL);

	require(r == 0 || r == -EADDRINUSE);
	b4ns_policy_free(policy);
	return r == 0;
}

static void successor_shares_common_ports_alone(void)
{
	struct b4ns_policy *old = POLICY("publish", "8080:80,8081:81,8082:82/udp", "udp", "true");
	struct b4ns_policy *successor = POLICY("publish", "8080:90,8082:82,8083:83");

	require(b4ns_policy_reserve(old, NULL) == 0);
	require(b4ns_policy_reserve(successor, NULL) == -EADDRINUSE);
	require(b4ns_policy_inherit(successor, old, NULL) == 0);
	b4ns_policy_free(old);
	require(!is_free("8080:80"));
	require(is_free("8081:81") && is_free("8082:82/udp") && is_free("8083:83"));
	require(b4ns_policy_reserve(successor, NULL) == 0 && !is_free("8082:82"));
	b4ns_policy_free(successor);
	require(is_free("8080:80"));
}

static void ports_are_listed_in_order(void)
{
	static const struct b4ns_port expected[] = {
		{ IPPROTO_TCP, 80, { .port = 8080 } },
		{ IPPROTO_TCP, 81, { .port = 8081 } },
		{ IPPROTO_UDP, 53, { { [10] = 0xff, 0xff, 127, 0, 0, 1 }, 5353 } },
		{ IPPROTO_TCP, 82, { { [15] = 1 }, 8082 } },
		{ IPPROTO_TCP, 83, .path = "/run/web" },
	};
	struct b4ns_policy *policy =
		POLICY("publish", "8080-8081:80-81,127.0.0.1:5353:53/udp,[::1]:8082:82", "publish",
		       "unix:/run/web:83");
	struct b4ns_port port;

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		const struct b4ns_port *wanted = &expected[i];

		require(b4ns_policy_port(policy, i, &port) == 1);
		require(port.protocol == wanted->protocol && port.port == wanted->port);
		require(strcmp(port.path ?: "none", wanted->path ?: "none") == 0);
		require(port.path || memcmp(&port.host, &wanted->host, sizeof(port.host)) == 0);
	}
	require(b4ns_policy_port(policy, ARRAY_SIZE(expected), &port) == 0);
	require(b4ns_policy_port(policy, SIZE_MAX, &port) == 0);
	require(b4ns_policy_set(policy, "ignore-bind", NULL, NULL) == 0);
	require(b4ns_policy_port(policy, 0, &port) == 0);
	b4ns_policy_free(policy);
}

static void policy_in_use_cannot_be_set(void)
{
	struct container c = start(B4NS_TRAP_CORE);
	struct b4ns_policy *first = POLICY("ignore", "auto"), *second = POLICY("ignore", "auto");

	serve(&c, first);
	require(b4ns_policy_set(first, "deny", "any", NULL) == -EBUSY);
	require(b4ns_policy_parse(first, "text", "deny any", 8, NULL) == -EBUSY);
	require(b4ns_context_set_rules(c.context, second, NULL) == 0);
	require(b4ns_policy_set(first, "deny", "any", NULL) == -EBUSY);
	require(b4ns_policy_set(second, "deny", "any", NULL) == -EBUSY);
	require(connect_to(&c, remote, 7000) == 0);
	require(b4ns_context_set_rules(c.context, first, NULL) == 0);
	require(b4ns_policy_set(second, "deny", "any", NULL) == 0);
	stop(&c);
	require(b4ns_policy_set(first, "deny", "any", NULL) == 0);
	b4ns_policy_free(first);
	b4ns_policy_free(second);
}

static void policy_lasts_while_it_is_used(void)
{
	struct container c = start(B4NS_TRAP_CORE);
	struct b4ns_policy *policy = POLICY("deny", "any:7000", "publish", "8080:80");

	serve(&c, policy);
	b4ns_policy_free(policy);
	require(connect_to(&c, remote, 7000) == EACCES && !is_free("8080:80"));
	stop(&c);
	require(is_free("8080:80"));
}

static void journal_keeps_its_flags_and_policy(void)
{
	struct b4ns_policy *policy = POLICY("ignore", "auto"), *twin = POLICY("ignore", "auto");
	struct b4ns_journal *journal;
	struct b4ns_context *context;

	require(b4ns_journal_new(&journal, getpid()) == 0);
	for (int life = 0; life < 2; life++) {
		require(b4ns_context_resume(&context, policy, journal, B4NS_TRAP_CORE, NULL) == 0);
		b4ns_context_free(context);
		require(b4ns_context_resume(&context, policy, journal, 0, NULL) == -EINVAL);
		require(b4ns_context_resume(&context, twin, journal, B4NS_TRAP_CORE, NULL) ==
			-EINVAL);
	}
	b4ns_journal_free(journal);
	b4ns_policy_free(policy);
	b4ns_policy_free(twin);
}

static void only_a_notify_descriptor_is_served(void)
{
	struct container c = start(B4NS_TRAP_CORE);
	struct b4ns_policy *policy = POLICY("ignore", "auto");
	const struct seccomp_notif request = { 0 };

	serve(&c, policy);
	require(b4ns_context_attach(c.context, dup(c.channel)) == -EBADF);
	require(b4ns_context_handle(c.context, c.channel, &request) == -EBADF);
	require(b4ns_context_handle(c.context, -1, &request) == -EBADF);
	require(connect_to(&c, remote, 7000) == 0);
	stop(&c);
	b4ns_policy_free(policy);
}

static void unsuitable_channel_confines_nothing(void)
{
	int mode = prctl(PR_GET_SECCOMP);
	int pair[2], ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0 && pipe(ends) == 0);
	require(b4ns_filter_send(pair[0], B4NS_TRAP_CORE, NULL) == -EINVAL);
	require(b4ns_filter_send(socket(AF_INET, SOCK_STREAM, 0), B4NS_TRAP_CORE, NULL) == -EINVAL);
	require(b4ns_filter_send(ends[1], B4NS_TRAP_CORE, NULL) == -ENOTSOCK);
	require(b4ns_filter_send(-1, B4NS_TRAP_CORE, NULL) == -EBADF);
	/* Under a filter that nobody serves, this would fail with ENOSYS. */
	require(epoll_create1(0) >= 0 && prctl(PR_GET_SECCOMP) == mode);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "contexts_work_in_threads", contexts_work_in_threads },
		{ "threads_share_a_context", threads_share_a_context },
		{ "rules_replace_the_old_ones", rules_replace_the_old_ones },
		{ "refused_rules_change_nothing", refused_rules_change_nothing },
		{ "counters_keep_to_their_array", counters_keep_to_their_array },
		{ "failed_start_ends_both_sides", failed_start_ends_both_sides },
		{ "successor_shares_common_ports_alone", successor_shares_common_ports_alone },
		{ "ports_are_listed_in_order", ports_are_listed_in_order },
		{ "policy_in_use_cannot_be_set", policy_in_use_cannot_be_set },
		{ "policy_lasts_while_it_is_used", policy_lasts_while_it_is_used },
		{ "journal_keeps_its_flags_and_policy", journal_keeps_its_flags_and_policy },
		{ "only_a_notify_descriptor_is_served", only_a_notify_descriptor_is_served },
		{ "unsuitable_channel_confines_nothing", unsuitable_channel_confines_nothing },
	};

	for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(cases); i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			remote = argv[2];
			cases[i].run();
			return 0;
		}
	}
	errx(2, "usage: contexts CASE REMOTE");
}
