/* SPDX-License-Identifier: MIT */
/* The plumbing in src/base: files, children, /proc, IP addresses and netlink. */
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/file.h"
#include "base/netlink.h"
#include "base/procfs.h"
#include "base/routing.h"
#include "base/sock.h"
#include "unit.h"

static int file_with(const char *data, size_t length)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	assert_int_equal(pwrite(fd, data, length, 0), length);
	return fd;
}

TEST(file_is_read_whole_up_to_its_limit)
{
	static const size_t sizes[] = { 0, 1, 4095, 4096, 4097, 20000 };
	static char content[20000];

	for (size_t i = 0; i < sizeof(content); i++)
		content[i] = (char)random_bits();
	foreach (size, sizes) {
		cleanup_close int fd = file_with(content, *size);
		cleanup_free char *data = NULL, *refused = NULL;

		assert_int_equal(file_read(fd, *size, &data), *size);
		assert_memory_equal(data, content, *size);
		assert_int_equal(data[*size], '\0');
		if (*size > 0) {
			assert_int_equal(file_read_at(AT_FDCWD, proc_fd_path(fd).text, 0, *size - 1,
						      &refused),
					 -EFBIG);
			assert_null(refused);
		}
	}
}

TEST(unreadable_file_gives_its_errno)
{
	char *text = NULL, head[8] = "stale";

	assert_int_equal(file_read_text("/", 100, &text), -EISDIR);
	assert_int_equal(file_read_text("/dev/zero", 100, &text), -EFBIG);
	assert_int_equal(file_read_text("/proc/self/missing", 100, &text), -ENOENT);
	assert_null(text);
	assert_int_equal(file_read_head(AT_FDCWD, "/proc/self/missing", head, 8), -ENOENT);
	assert_string_equal(head, "");
}

TEST(text_loses_its_bom_and_carriage_returns)
{
	static const struct {
		const char *saved, *read;
	} cases[] = {
		{ "", "" },
		{ "\xef\xbb\xbf", "" },
		{ "\xef\xbb", "\xef\xbb" },
		{ "\xef\xbb\xbfx\r\n\r\ny\rz\r", "x\n\ny\nz\n" },
		{ "x\n\xef\xbb\xbf", "x\n\xef\xbb\xbf" },
	};
	cleanup_close int utf16 = file_with("\xff\xfex\0", 4);
	char *refused = NULL;

	foreach (c, cases) {
		cleanup_close int fd = file_with(c->saved, strlen(c->saved));
		cleanup_free char *text = NULL;

		assert_int_equal(file_read_text(proc_fd_path(fd).text, 100, &text),
				 strlen(c->read));
		assert_string_equal(text, c->read);
	}
	assert_int_equal(file_read_text(proc_fd_path(utf16).text, 100, &refused), -EILSEQ);
	assert_null(refused);
}

static int capture(const char *script, unsigned flags, char **output)
{
	return child_capture((const char *[]){ "/bin/sh", "-c", script, NULL }, flags, 100, output);
}

TEST(child_gives_its_output_and_status)
{
	cleanup_free char *with = NULL, *without = NULL;
	const char *script = "echo \"[$B4NS_TEST]\"; echo noise >&2; exit 3";
	char *refused = NULL;
	int open_before = count_open_fds();

	setenv("B4NS_TEST", "set", 1);
	assert_int_equal(capture(script, 0, &with), 3 << 8);
	assert_string_equal(with, "[set]\n");
	assert_int_equal(capture(script, CHILD_NO_ENVIRONMENT, &without), 3 << 8);
	assert_string_equal(without, "[]\n");
	assert_int_equal(capture("while echo more; do :; done", 0, &refused), -EFBIG);
	assert_null(refused);
	assert_int_equal(count_open_fds(), open_before);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

TEST(child_is_searched_for_only_on_request)
{
	const char *argv[] = { "true", NULL };
	const struct child_stdio stdio = { CHILD_INHERIT, CHILD_INHERIT, CHILD_INHERIT };

	/* Under an emulator, posix_spawn reports a failed exec as exit status 127. */
	assert_int_not_equal(child_wait(child_spawn(argv, stdio, 0)), 0);
	assert_int_equal(child_wait(child_spawn(argv, stdio, CHILD_SEARCH_PATH)), 0);
	assert_int_equal(child_wait(-ENOENT), -ENOENT);
}

TEST(stat_is_parsed_past_any_command_name)
{
	struct proc_stat fields;
	uint64_t parent = 0;
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_NAME, ") Z 1 2 (");
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	assert_int_equal(proc_stat_read(child, &fields), 0);
	assert_int_equal(proc_status_number(child, "\nPPid:", 10, &parent), 0);
	assert_int_equal(proc_status_number(child, "\nMissing:", 10, &parent), -ENODATA);
	kill(child, SIGKILL);
	assert_int_equal(child_wait(child), SIGKILL);

	assert_int_equal(fields.state, 'T');
	assert_int_equal(fields.parent, getpid());
	assert_int_equal(parent, getpid());
	assert_int_equal(proc_stat_read(child, &fields), -ENOENT);
}

TEST(routable_address_names_one_machine)
{
	static const struct {
		const char *text;
		bool routable;
	} cases[] = {
		{ "10.0.0.1", true },	 { "223.255.255.255", true },
		{ "169.253.0.1", true }, { "2001:db8::1", true },
		{ "fd00::1", true },	 { "0.1.2.3", false },
		{ "127.9.9.9", false },	 { "169.254.0.1", false },
		{ "224.0.0.1", false },	 { "255.255.255.255", false },
		{ "::", false },	 { "::1", false },
		{ "febf::1", false },	 { "ff02::1", false },
	};

	foreach (c, cases) {
		struct in6_addr ip;

		assert_true(ip_parse(&ip, c->text));
		expect(ip_is_routable(&ip) == c->routable, "%s", c->text);

		struct in6_addr copy = ip_from_bytes(ip_family(&ip), ip_bytes(&ip));
		struct address_text formatted = ip_format(&copy);

		assert_string_equal(formatted.text, c->text);
	}
}

static int count_message(const struct nlmsghdr *message, void *count)
{
	(void)message;
	++*(int *)count;
	return MNL_CB_OK;
}

static int give_up(const struct nlmsghdr *message, void *data)
{
	(void)message;
	(void)data;
	errno = ECANCELED;
	return MNL_CB_ERROR;
}

static int dump_links(int sock, mnl_cb_t each, void *data)
{
	union netlink_request request;

	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	return netlink_ask(sock, &request, each, data);
}

TEST(abandoned_dump_does_not_reach_the_next_request)
{
	cleanup_close int sock = netlink_open(NETLINK_ROUTE, 0);
	int first = 0, second = 0;

	assert_int_equal(dump_links(sock, count_message, &first), 0);
	assert_int_equal(dump_links(sock, give_up, NULL), -ECANCELED);
	assert_int_equal(dump_links(sock, count_message, &second), 0);
	assert_true(first > 0);
	assert_int_equal(second, first);
}

/* The kernel puts the error of a dump in its last message, NLMSG_DONE. */
TEST(failed_dump_is_not_an_empty_table)
{
	cleanup_close int sock = netlink_open(NETLINK_ROUTE, 0);
	union netlink_request request;
	struct ifaddrmsg *filter =
		netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(*filter));
	int count = 0;

	assert_int_equal(sock_set(sock, SOL_NETLINK, NETLINK_GET_STRICT_CHK, 1), 0);
	filter->ifa_family = AF_INET;
	filter->ifa_index = INT32_MAX;
	assert_int_equal(netlink_ask(sock, &request, count_message, &count), -ENODEV);
	filter->ifa_index = LOOPBACK_INDEX;
	assert_int_equal(netlink_ask(sock, &request, count_message, &count), 0);
}

TEST(failed_system_call_is_not_an_unreachable_route)
{
	cleanup_close int not_a_socket = file_with("", 0);
	const struct in6_addr loopback = ip_loopback(true);
	bool local = true;

	assert_int_equal(routing_is_local(&not_a_socket, &loopback, &local), -EIO);
	assert_false(local);
}

/* On NETLINK_USERSOCK, any process may write to any socket, as root may on NETLINK_ROUTE. */
TEST(answer_from_a_process_is_ignored)
{
	cleanup_close int sock = netlink_open(NETLINK_USERSOCK, 0);
	struct sockaddr_nl own;
	socklen_t length = sizeof(own);
	int count = 0;

	if (sock < 0)
		skip();
	/* Connected to itself, it receives its request as the answer. */
	assert_int_equal(getsockname(sock, (struct sockaddr *)&own, &length), 0);
	assert_int_equal(connect(sock, (struct sockaddr *)&own, length), 0);
	assert_int_equal(dump_links(sock, count_message, &count), -EAGAIN);
	assert_int_equal(count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(file_is_read_whole_up_to_its_limit),
		cmocka_unit_test(unreadable_file_gives_its_errno),
		cmocka_unit_test(text_loses_its_bom_and_carriage_returns),
		cmocka_unit_test(child_gives_its_output_and_status),
		cmocka_unit_test(child_is_searched_for_only_on_request),
		cmocka_unit_test(stat_is_parsed_past_any_command_name),
		cmocka_unit_test(routable_address_names_one_machine),
		cmocka_unit_test(abandoned_dump_does_not_reach_the_next_request),
		cmocka_unit_test(failed_dump_is_not_an_empty_table),
		cmocka_unit_test(failed_system_call_is_not_an_unreachable_route),
		cmocka_unit_test(answer_from_a_process_is_ignored),
	};

	return exit_status(cmocka_run_group_tests(tests, drop_root, NULL));
}
