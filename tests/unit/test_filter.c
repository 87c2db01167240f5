/* SPDX-License-Identifier: MIT */
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "bpf.h"
#include "filter/syscalls.h"

static struct program program;
static struct syscall_map map;
static unsigned traps;

static void check_compiled(void (*visit)(const struct call *call), unsigned wanted)
{
	scmp_filter_ctx ctx = bpf_context(SCMP_ACT_ALLOW);

	traps = wanted;
	assert_int_equal(b4ns_filter_add_rules(ctx, traps), 0);
	bpf_compile(&program, ctx);
	for_each_call(visit);
}

static void check_action(const struct call *call)
{
	expect_action(call, bpf_run(&program, call, NULL), expected_action(call, traps));
}

TEST(compiled_filter_traps_exactly_its_calls_on_every_architecture)
{
	static const unsigned extras[] = { 0,
					   B4NS_TRAP_NAMES,
					   B4NS_TRAP_UNIX,
					   B4NS_TRAP_UDP,
					   B4NS_TRAP_SOCKET,
					   B4NS_TRAP_EARLY,
					   ALL_TRAPS };

	foreach (extra, extras)
		check_compiled(check_action, B4NS_TRAP_CORE | *extra);
}

static void check_cacheable(const struct call *call)
{
	bool cacheable;

	bpf_run(&program, call, &cacheable);
	expect(cacheable != is_one_of(call->name,
				      "clone unshare seccomp sendto sendmsg sendmmsg setsockopt"),
	       "%s on %#x: cacheable is %d", call->name, call->arch, cacheable);
}

TEST(only_calls_with_a_condition_miss_the_kernels_cache)
{
	check_compiled(check_cacheable, B4NS_TRAP_CORE);
}

static void check_kind(const struct call *call)
{
	static const char *const names[] = {
		[SYSCALL_UNKNOWN] = "",
		[SYSCALL_CONNECT] = "connect",
		[SYSCALL_BIND] = "bind",
		[SYSCALL_LISTEN] = "listen",
		[SYSCALL_SETSOCKOPT] = "setsockopt",
		[SYSCALL_GETSOCKNAME] = "getsockname",
		[SYSCALL_GETPEERNAME] = "getpeername",
		[SYSCALL_ACCEPT] = "accept",
		[SYSCALL_ACCEPT4] = "accept4",
		[SYSCALL_GETSOCKOPT] = "getsockopt",
		[SYSCALL_SOCKET] = "socket",
		[SYSCALL_DUP2] = "dup2",
		[SYSCALL_DUP3] = "dup3",
		[SYSCALL_EPOLL_CREATE] = "epoll_create",
		[SYSCALL_EPOLL_CREATE1] = "epoll_create1",
		[SYSCALL_CLONE_FILES] = "clone",
		[SYSCALL_LANDLOCK_CREATE_RULESET] = "landlock_create_ruleset",
		[SYSCALL_SOCKETCALL] = "socketcall",
		[SYSCALL_PASS_THROUGH] = "clone unshare close fcntl exit exit_group",
	};
	const struct syscall_number *number = syscall_map_find(&map, &call->data);
	bool arm = call->arch == SCMP_ARCH_AARCH64 || call->arch == SCMP_ARCH_ARM;
	bool local = arm == (seccomp_arch_native() == SCMP_ARCH_AARCH64);
	bool ours = bpf_run(&program, call, NULL) == SCMP_ACT_NOTIFY ||
		    is_one_of(call->name, "setsockopt close fcntl exit exit_group") ||
		    (is_one_of(call->name, "getsockopt socket dup2 dup3") && traps == ALL_TRAPS);

	expect(!!number == (local && ours), "%s on %#x: found is %d", call->name, call->arch,
	       !!number);
	if (number) {
		assert_true(is_one_of(call->name, names[number->kind]));
		assert_int_equal(number->compat, call->arch != seccomp_arch_native());
	}
}

TEST(every_reported_call_is_known_by_its_number)
{
	syscall_map_init(&map, 0);
	check_compiled(check_kind, B4NS_TRAP_CORE | B4NS_TRAP_NAMES);
	syscall_map_init(&map, ALL_TRAPS);
	check_compiled(check_kind, ALL_TRAPS);
}

TEST(no_filter_is_made_without_the_core_or_of_unknown_traps)
{
	static const unsigned bad[] = { 0, B4NS_TRAP_NAMES, B4NS_TRAP_CORE | 0x8000 };

	foreach (bits, bad) {
		traps = *bits;
		assert_int_equal(b4ns_filter_install(&traps, NULL), -EINVAL);
	}
}

static void try_bypasses(void)
{
	static const struct {
		long nr, args[4];
		int filtered;
	} doors[] = {
		{ SYS_sendto, { -1, 0, 0, MSG_FASTOPEN }, EOPNOTSUPP },
		{ SYS_sendmsg, { -1, 0, MSG_FASTOPEN }, EOPNOTSUPP },
		{ SYS_sendmmsg, { -1, 0, 0, MSG_FASTOPEN }, EOPNOTSUPP },
		{ SYS_clone3, { 0 }, ENOSYS },
		{ SYS_seccomp,
		  { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER },
		  EBUSY },
	};

	foreach (door, doors) {
		const long *args = door->args;

		require(syscall(door->nr, args[0], args[1], args[2], args[3], 0, 0) < 0);
		require((errno == door->filtered) == (traps != 0));
	}
}

static void check_child(void (*body)(void))
{
	pid_t child;
	cleanup_close int notify_fd = spawn_filtered(&child, &traps, body);

	assert_true(notify_fd >= 0);
	assert_int_equal(wait_for(child), 0);
}

TEST(installed_filter_closes_bypasses_that_are_open_without_it)
{
	if (lacks_listener())
		skip();
	traps = 0;
	try_bypasses();
	traps = B4NS_TRAP_CORE;
	check_child(try_bypasses);
}

static void install_again(void)
{
	struct b4ns_error error;

	require(b4ns_filter_install(&traps, &error) == -EBUSY);
	require(strstr(error.message, "already has a seccomp listener"));
}

TEST(second_listener_is_refused_with_the_reason)
{
	traps = B4NS_TRAP_CORE;
	check_child(install_again);
}

static void bind_to_loopback(void)
{
	const struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	cleanup_close int sock = tcp_socket();

	require(or_errno(bind(sock, (struct sockaddr *)&address, sizeof(address))) == 0);
}

TEST(filter_comes_with_no_landlock_layer)
{
	struct seccomp_notif_resp reply = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	struct seccomp_notif request = { 0 };
	cleanup_close int notify_fd = -1;
	pid_t child;

	traps = B4NS_TRAP_CORE | B4NS_TRAP_LANDLOCK;
	notify_fd = spawn_filtered(&child, &traps, bind_to_loopback);
	assert_int_equal(traps, B4NS_TRAP_CORE);
	assert_int_equal(ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request), 0);
	reply.id = request.id;
	assert_int_equal(ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply), 0);
	assert_int_equal(wait_for(child), 0);
}

TEST(kernel_check_names_the_missing_feature)
{
	static const struct {
		int nr;
		const char *feature;
	} cases[] = {
		{ SYS_seccomp, "seccomp user notification" },
		{ SYS_pidfd_getfd, "pidfd_getfd" },
		{ SYS_getsockopt, "SO_NETNS_COOKIE" },
	};

	if (lacks_listener())
		skip();
	foreach (c, cases) {
		pid_t child = fork();

		if (child == 0) {
			scmp_filter_ctx ctx = seccomp_init(SCMP_ACT_ALLOW);
			struct b4ns_error error;

			require(seccomp_rule_add(ctx, SCMP_ACT_ERRNO(ENOSYS), c->nr, 0) == 0);
			require(seccomp_load(ctx) == 0);
			require(b4ns_check_kernel(&error) == -ENOSYS);
			require(strstr(error.message, c->feature) && strstr(error.message, "5.14"));
			_exit(0);
		}
		assert_int_equal(wait_for(child), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(compiled_filter_traps_exactly_its_calls_on_every_architecture),
		cmocka_unit_test(only_calls_with_a_condition_miss_the_kernels_cache),
		cmocka_unit_test(every_reported_call_is_known_by_its_number),
		cmocka_unit_test(no_filter_is_made_without_the_core_or_of_unknown_traps),
		cmocka_unit_test(installed_filter_closes_bypasses_that_are_open_without_it),
		cmocka_unit_test(second_listener_is_refused_with_the_reason),
		cmocka_unit_test(filter_comes_with_no_landlock_layer),
		cmocka_unit_test(kernel_check_names_the_missing_feature),
	};

	return exit_status(cmocka_run_group_tests(tests, drop_root, NULL));
}
