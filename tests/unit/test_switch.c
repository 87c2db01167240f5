/* SPDX-License-Identifier: MIT */
/* A notify loop of the test's own, which gives each connect of a child a connected socket. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "unit.h"

#define DATA_WORD 0x1122334455667788

static struct sockaddr_in server;

static void try_connect(int sock)
{
	require(connect(sock, (struct sockaddr *)&server, sizeof(server)) == 0);
}

/* The loop never connects the child's own socket, so only its replacement has a peer. */
static bool is_switched(int sock)
{
	struct sockaddr_in peer = { 0 };
	socklen_t length = sizeof(peer);

	return getpeername(sock, (struct sockaddr *)&peer, &length) == 0 &&
	       peer.sin_port == server.sin_port;
}

static void keeps_flags_set_or_clear(void)
{
	for (int on = 0; on <= 1; on++) {
		int sock = tcp_socket(), status = on ? O_NONBLOCK | O_ASYNC : 0;

		require(signal(SIGIO, SIG_IGN) != SIG_ERR);
		require(fcntl(sock, F_SETFD, on) == 0 && fcntl(sock, F_SETFL, status) == 0);
		require(fcntl(sock, F_SETOWN, on ? getpid() : 0) == 0);
		try_connect(sock);
		require(is_switched(sock));
		require(fcntl(sock, F_GETFD) == on);
		require((fcntl(sock, F_GETFL) & (O_NONBLOCK | O_ASYNC)) == status);
		require(fcntl(sock, F_GETOWN) == (on ? getpid() : 0));
	}
}

static void replaces_duplicates_and_nothing_else(void)
{
	int sock = tcp_socket(), other = tcp_socket();
	int copy = dup(sock), far = fcntl(sock, F_DUPFD_CLOEXEC, 500);

	try_connect(copy);
	require(is_switched(sock) && is_switched(copy) && is_switched(far) && !is_switched(other));
	require(fcntl(copy, F_GETFD) == 0 && fcntl(far, F_GETFD) == FD_CLOEXEC);
}

static void renews_epoll_registrations(void)
{
	const int sock = tcp_socket(), sets[] = { epoll_create1(0), epoll_create1(EPOLL_CLOEXEC) };
	struct epoll_event event = { EPOLLOUT | EPOLLET, { .u64 = DATA_WORD } };

	require(fcntl(sets[0], F_GETFD) == 0 && fcntl(sets[1], F_GETFD) == FD_CLOEXEC);
	foreach (set, sets)
		require(epoll_ctl(*set, EPOLL_CTL_ADD, sock, &event) == 0);
	try_connect(sock);
	foreach (set, sets) {
		/* The old socket would report EPOLLHUP too, and a level trigger again. */
		require(epoll_wait(*set, &event, 1, 0) == 1);
		require(event.events == EPOLLOUT && event.data.u64 == DATA_WORD);
		require(epoll_wait(*set, &event, 1, 0) == 0);
		require(epoll_ctl(*set, EPOLL_CTL_DEL, sock, NULL) == 0);
	}
}

static void reports_bad_arguments_as_the_kernel_does(void)
{
	require(or_errno(syscall(SYS_connect, tcp_socket(), 8, sizeof(server))) == -EFAULT);
	require(or_errno(connect(999, (struct sockaddr *)&server, sizeof(server))) == -EBADF);
}

static int switch_connect(struct b4ns_switch *sw, int notify_fd,
			  const struct seccomp_notif *request)
{
	cleanup_close int replacement = tcp_socket();
	int number = (int)request->data.args[0];
	struct sockaddr_in to;
	int r = b4ns_switch_read(sw, request, request->data.args[1], &to, sizeof(to));

	if (r >= 0)
		r = b4ns_switch_take(sw, notify_fd, request, number);
	if (r < 0)
		return r;
	assert_memory_equal(&to, &server, sizeof(to));
	assert_int_equal(connect(replacement, (struct sockaddr *)&to, sizeof(to)), 0);
	return b4ns_switch_replace(sw, notify_fd, request, number, r, replacement);
}

static void serve(struct b4ns_switch *sw, unsigned flags, int notify_fd)
{
	struct seccomp_notif request = { 0 };
	struct seccomp_notif_resp reply = { 0 };

	assert_int_equal(ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request), 0);
	reply.id = request.id;
	if (request.data.nr == SYS_epoll_create1 && (flags & B4NS_TRAP_CORE)) {
		assert_true(b4ns_switch_epoll_create(sw, notify_fd, &request,
						     (int)request.data.args[0]) >= 0);
		return;
	}
	if (request.data.nr == SYS_connect)
		reply.error = switch_connect(sw, notify_fd, &request);
	else
		reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	assert_int_equal(ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply), 0);
}

static void check_with(void (*body)(void), unsigned flags)
{
	cleanup_close int listener = listen_on_loopback(&server);
	unsigned traps = B4NS_TRAP_CORE;
	pid_t child;
	cleanup_close int notify_fd = spawn_filtered(&child, &traps, body);
	cleanup_close int exited = (int)syscall(SYS_pidfd_open, child, 0);
	struct pollfd events[] = { { notify_fd, POLLIN }, { exited, POLLIN } };
	int before = count_open_fds();
	struct b4ns_switch *sw;

	assert_true(listener >= 0);
	assert_int_equal(b4ns_switch_new(&sw, flags), 0);
	while (poll(events, 2, -1) > 0 && (events[0].revents & POLLIN))
		serve(sw, flags, notify_fd);
	expect(wait_for(child) == 0, "the child failed with flags %#x", flags);
	b4ns_switch_free(sw);
	assert_int_equal(count_open_fds(), before);
}

static void check(void (*body)(void))
{
	static const unsigned flags[] = { 0, B4NS_TRAP_CORE, B4NS_SINGLE_THREADED,
					  B4NS_TRAP_CORE | B4NS_SINGLE_THREADED };

	foreach (f, flags)
		check_with(body, *f);
}

TEST(flags_and_owner_are_kept_set_or_clear)
{
	check(keeps_flags_set_or_clear);
}

TEST(duplicates_are_replaced_and_nothing_else)
{
	check(replaces_duplicates_and_nothing_else);
}

TEST(epoll_registrations_are_renewed)
{
	check(renews_epoll_registrations);
}

TEST(bad_arguments_give_the_kernels_errno)
{
	check(reports_bad_arguments_as_the_kernel_does);
}

static void connect_once(void)
{
	try_connect(tcp_socket());
}

TEST(nothing_is_taken_for_a_notification_that_is_over)
{
	struct seccomp_notif request = { 0 };
	unsigned traps = B4NS_TRAP_CORE;
	pid_t child;
	cleanup_close int notify_fd = spawn_filtered(&child, &traps, connect_once);
	struct b4ns_switch *sw;
	int number;

	assert_int_equal(b4ns_switch_new(&sw, 0), 0);
	assert_int_equal(ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request), 0);
	number = (int)request.data.args[0];
	assert_int_equal(close(b4ns_switch_take(sw, notify_fd, &request, number)), 0);
	request.id++;
	assert_int_equal(b4ns_switch_take(sw, notify_fd, &request, number), -ENOENT);
	request.id--;
	kill(child, SIGKILL);
	assert_int_equal(wait_for(child), 128 + SIGKILL);
	assert_int_equal(b4ns_switch_take(sw, notify_fd, &request, number), -ENOENT);
	b4ns_switch_free(sw);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flags_and_owner_are_kept_set_or_clear),
		cmocka_unit_test(duplicates_are_replaced_and_nothing_else),
		cmocka_unit_test(epoll_registrations_are_renewed),
		cmocka_unit_test(bad_arguments_give_the_kernels_errno),
		cmocka_unit_test(nothing_is_taken_for_a_notification_that_is_over),
	};

	return exit_status(cmocka_run_group_tests(tests, drop_root, NULL));
}
