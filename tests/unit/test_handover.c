/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/fdpass.h"
#include "unit.h"

#define STATE "'state':{'id':'web','pid':7}"
#define WHOLE(more) "{'fds':['seccompFd']," STATE more "}"
#define MIB (1 << 20)

static int notify_fd, other_fd, root_pair[2] = { -1, -1 };
static struct b4ns_handover *handover;
static struct b4ns_error error;
static int pair[2] = { -1, -1 };

static void do_nothing(void)
{
}

static int set_up(void **state)
{
	unsigned traps = B4NS_TRAP_CORE;
	pid_t child;

	if (geteuid() == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, root_pair) < 0)
		return -1;
	if (drop_root(state) < 0)
		return -1;
	other_fd = open("/dev/null", O_RDONLY);
	notify_fd = spawn_filtered(&child, &traps, do_nothing);
	return wait_for(child);
}

/* Starts a new hand-over on a new connection. */
static void begin(void)
{
	b4ns_handover_free(handover);
	close_fd(&pair[0]);
	close_fd(&pair[1]);
	error.message[0] = '\0';
	assert_int_equal(b4ns_handover_new(&handover), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
}

static int feed(const char *bytes, size_t length, const int *fds, size_t count)
{
	assert_int_equal(fdpass_send(pair[1], bytes, length, fds, count), length);
	return b4ns_handover_read(handover, pair[0], &error);
}

static int hand_over(const char *json, const int *fds, size_t count)
{
	cleanup_free char *text = requote(strdup(json));

	begin();
	return feed(text, strlen(text), fds, count);
}

TEST(only_a_whole_message_has_an_id_and_a_descriptor)
{
	static const struct {
		const char *json;
		int result;
	} cases[] = { { "{'fds':['seccompFd']," STATE, 0 }, { "{'fds':[]," STATE "}", -EPROTO } };

	foreach (c, cases) {
		assert_int_equal(hand_over(c->json, &notify_fd, 1), c->result);
		assert_null(b4ns_handover_id(handover));
		assert_int_equal(b4ns_handover_take_fd(handover), -EBADF);
	}
}

TEST(whole_message_gives_id_pid_traps_and_flags)
{
	static const struct {
		const char *json;
		pid_t pid;
		unsigned traps;
		const char *metadata;
	} cases[] = {
		{ WHOLE(",'pid':9"), 7, 0, "" },
		{ "\r\n " WHOLE(",'metadata':null") "\n", 7, 0, "" },
		{ "{'fds':['seccompFd'],'pid':9,'state':{'id':'web','pid':0}}", 9, 0, "" },
		{ "{'fds':['seccompFd'],'pid':0,'state':{'id':'web','pid':0}}", 0, 0, "" },
		{ "{'fds':['seccompFd'],'pid':4294967297,'state':{'id':'web','pid':1.5}}", 0, 0,
		  "" },
		{ WHOLE(",'metadata':'--traps=core'"), 7, B4NS_TRAP_CORE, "" },
		{ WHOLE(",'metadata':' -p 80:80\\t--traps=core,names\\n--udp '"), 7,
		  B4NS_TRAP_CORE | B4NS_TRAP_NAMES, "-p 80:80\t--udp" },
		{ WHOLE(",'metadata':'--traps=core,names,unix'"), 7,
		  B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_UNIX, "" },
		{ WHOLE(",'metadata':'--traps=core,names,udp'"), 7,
		  B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_UDP, "" },
		{ WHOLE(",'metadata':'x--traps=core'"), 7, 0, "x--traps=core" },
	};

	foreach (c, cases) {
		expect(hand_over(c->json, &notify_fd, 1) == 1, "%s: %s", c->json, error.message);
		assert_string_equal(b4ns_handover_id(handover), "web");
		assert_int_equal(b4ns_handover_pid(handover), c->pid);
		assert_int_equal(b4ns_handover_traps(handover), c->traps);
		assert_string_equal(b4ns_handover_metadata(handover), c->metadata);
	}
}

TEST(message_is_whole_at_its_last_byte_whatever_its_strings_hold)
{
	cleanup_free char *text = requote(strdup(WHOLE(",'a':['}]\\'}','\\\\',{'{':[]}]")));

	begin();
	assert_int_equal(b4ns_handover_read(handover, pair[0], NULL), 0);
	for (size_t i = 0; text[i]; i++)
		assert_int_equal(feed(&text[i], 1, &notify_fd, i == 5), text[i + 1] ? 0 : 1);
	assert_int_equal(b4ns_handover_read(handover, pair[0], NULL), 1);
}

TEST(descriptor_is_picked_by_name_and_the_others_are_closed)
{
	const int fds[] = { other_fd, notify_fd, other_fd };
	int before;

	begin();
	before = count_open_fds();
	assert_int_equal(hand_over("{'fds':['a','seccompFd','b']," STATE "}", fds, 3), 1);
	assert_int_equal(count_open_fds(), before + 1);

	cleanup_close int taken = b4ns_handover_take_fd(handover);

	assert_int_equal(fcntl(taken, F_GETFD), FD_CLOEXEC);
	assert_int_equal(b4ns_handover_take_fd(handover), -EBADF);
}

static void check_malformed(const char *json, const int *fds, size_t count, const char *reason)
{
	int before, r;

	begin();
	before = count_open_fds();
	r = hand_over(json, fds, count);
	expect(r == -EPROTO && strstr(error.message, reason), "%s gives %d: %s", json, r,
	       error.message);
	assert_int_equal(count_open_fds(), before);
	assert_int_equal(b4ns_handover_take_fd(handover), -EBADF);
}

TEST(malformed_message_is_refused_with_the_reason_and_keeps_no_descriptor)
{
	static const struct {
		const char *json, *reason;
	} cases[] = {
		{ "GET / HTTP/1.1", "not a JSON object" },
		{ "[{}]", "not a JSON object" },
		{ "{'a':}", "not valid JSON" },
		{ "{'a':[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested" },
		{ "{}", "state.id" },
		{ "{'state':['id']}", "state.id" },
		{ "{'state':{'id':''}}", "state.id" },
		{ "{" STATE "}", "does not name" },
		{ "{'fds':['a','seccompFd']," STATE "}", "did not come" },
		{ WHOLE(",'metadata':[]"), "metadata" },
		{ WHOLE(",'metadata':'--traps='"), "its traps" },
		{ WHOLE(",'metadata':'--traps=names'"), "its traps" },
		{ WHOLE(",'metadata':'--traps=core,landlock'"), "its traps" },
		{ WHOLE(",'metadata':'--traps=core,udp,unix'"), "its traps" },
		{ WHOLE(",'metadata':'--traps=core,unix,'"), "its traps" },
		{ WHOLE(",'metadata':'--traps=core --traps=core,names'"), "its traps" },
	};

	foreach (c, cases)
		check_malformed(c->json, &notify_fd, 1, c->reason);
	check_malformed(WHOLE(""), NULL, 0, "did not come");
	check_malformed(WHOLE(""), &other_fd, 1, "not a seccomp notify descriptor");
}

TEST(descriptors_cannot_pile_up)
{
	begin();
	assert_int_equal(feed("{", 1, NULL, 0), 0);
	for (int i = 0; i <= FDPASS_MAX; i++)
		assert_int_equal(feed(" ", 1, &other_fd, 1), i < FDPASS_MAX ? 0 : -EPROTO);
}

TEST(leaving_at_once_differs_from_leaving_midway)
{
	begin();
	close_fd(&pair[1]);
	assert_int_equal(b4ns_handover_read(handover, pair[0], NULL), -ENODATA);
	assert_int_equal(hand_over("{'fds':", NULL, 0), 0);
	close_fd(&pair[1]);
	assert_int_equal(b4ns_handover_read(handover, pair[0], NULL), -EPROTO);
}

TEST(one_mebibyte_is_the_limit)
{
	const char head[] = "{'fds':['seccompFd']," STATE;
	char spaces[4096];

	memset(spaces, ' ', sizeof(spaces));
	for (int over = 0; over <= 1; over++) {
		size_t left = MIB - strlen(head) - 1;

		assert_int_equal(hand_over(head, &notify_fd, 1), 0);
		for (size_t step; left; left -= step) {
			step = left < sizeof(spaces) ? left : sizeof(spaces);
			assert_int_equal(feed(spaces, step, NULL, 0), 0);
		}
		assert_int_equal(feed(over ? " }" : "}", 1 + over, NULL, 0), over ? -EMSGSIZE : 1);
	}
}

TEST(peer_that_is_not_this_user_is_refused)
{
	/* Only root can make a peer of another uid. An inet socket's peer has none. */
	cleanup_close int stranger = root_pair[0] >= 0 ? root_pair[0] : tcp_socket();

	begin();
	assert_int_equal(b4ns_handover_read(handover, stranger, &error), -EPERM);
	assert_non_null(strstr(error.message, "uid"));
}

TEST(damaged_message_gives_one_result_however_it_is_cut)
{
	int accepted = 0;

	for (int round = 0; round < 2000; round++) {
		cleanup_free char *text = requote(strdup(WHOLE(",'metadata':'--traps=core \\'}'")));
		size_t length = strlen(text), cut = 1 + random_bits() % (length - 1);
		int whole;

		mutate(text, length);
		begin();
		whole = feed(text, length, &notify_fd, 1);
		assert_true(whole >= 0 || (whole == -EPROTO && *error.message));
		accepted += whole == 1;
		begin();
		feed(text, cut, &notify_fd, 1);
		assert_int_equal(feed(text + cut, length - cut, NULL, 0), whole);
	}
	assert_in_range(accepted, 20, 1980);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_whole_message_has_an_id_and_a_descriptor),
		cmocka_unit_test(whole_message_gives_id_pid_traps_and_flags),
		cmocka_unit_test(message_is_whole_at_its_last_byte_whatever_its_strings_hold),
		cmocka_unit_test(descriptor_is_picked_by_name_and_the_others_are_closed),
		cmocka_unit_test(
			malformed_message_is_refused_with_the_reason_and_keeps_no_descriptor),
		cmocka_unit_test(descriptors_cannot_pile_up),
		cmocka_unit_test(leaving_at_once_differs_from_leaving_midway),
		cmocka_unit_test(one_mebibyte_is_the_limit),
		cmocka_unit_test(peer_that_is_not_this_user_is_refused),
		cmocka_unit_test(damaged_message_gives_one_result_however_it_is_cut),
	};

	return lacks_listener() ? exit_status(0) : cmocka_run_group_tests(tests, set_up, NULL);
}
