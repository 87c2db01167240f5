/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "relays.h"
#include "unit.h"

#define PATIENCE_MS 20000

static struct relays relays;
static int client, server, descriptors;

/* Returns the far end of a connection on loopback. Both are non-blocking. */
static int connection(int *near)
{
	struct sockaddr_in address;
	cleanup_close int listener = listen_on_loopback(&address);
	int far = tcp_socket();

	assert_return_code(connect(far, (struct sockaddr *)&address, sizeof(address)), errno);
	*near = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	fcntl(far, F_SETFL, O_NONBLOCK);
	return far;
}

static int set_up(void **state __attribute__((unused)))
{
	int inside, host;

	descriptors = count_open_fds();
	relays.events = epoll_create1(0);
	client = connection(&inside);
	server = connection(&host);
	return relays_add(&relays, inside, host);
}

static int tear_down(void **state __attribute__((unused)))
{
	relays_finish(&relays, 0);
	close_fd(&relays.events);
	close_fd(&client);
	close_fd(&server);
	return count_open_fds() == descriptors ? 0 : -1;
}

/* A read that runs the relay while it waits. */
static int receive(int sock, void *buffer, size_t size)
{
	struct pollfd fds[] = { { sock, POLLIN }, { relays.events, POLLIN } };

	while (!fds[0].revents) {
		assert_true(poll(fds, ARRAY_SIZE(fds), PATIENCE_MS) > 0);
		relays_dispatch(&relays);
	}
	return or_errno(read(sock, buffer, size));
}

/* Returns how the stream ends after the text: 0, or a negative errno. */
static int ending_after(int sock, const char *text)
{
	char buffer[32] = "";

	assert_int_equal(receive(sock, buffer, sizeof(buffer)), strlen(text));
	assert_string_equal(buffer, text);
	return receive(sock, buffer, sizeof(buffer));
}

TEST(each_direction_ends_by_itself)
{
	assert_int_equal(write(client, "question", 8), 8);
	shutdown(client, SHUT_WR);
	assert_int_equal(ending_after(server, "question"), 0);
	assert_int_equal(write(server, "answer", 6), 6);
	close_fd(&server);
	assert_int_equal(ending_after(client, "answer"), 0);
	assert_int_equal(relays.count, 0);
}

TEST(reset_is_passed_on_after_what_came_before_it)
{
	assert_int_equal(write(server, "part", 4), 4);
	setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close_fd(&server);
	assert_int_equal(ending_after(client, "part"), -ECONNRESET);
	assert_int_equal(relays.count, 0);
}

TEST(slow_reader_holds_up_the_writer_and_loses_nothing)
{
	enum {
		PERIOD = 251,
		BLOCK = 64 * 1024,
		BYTES_MAX = 256 << 20
	};
	static uint8_t pattern[BLOCK + PERIOD], buffer[BLOCK];
	size_t sent = 0, received = 0;
	int n;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i % PERIOD;
	while ((n = or_errno(write(client, pattern + sent % PERIOD, BLOCK))) > 0) {
		assert_in_range(sent += n, 0, BYTES_MAX);
		relays_dispatch(&relays);
	}
	assert_int_equal(n, -EAGAIN);
	close_fd(&client);
	for (; (n = receive(server, buffer, BLOCK)) > 0; received += n)
		assert_true(memcmp(buffer, pattern + received % PERIOD, n) == 0);
	assert_int_equal(n, 0);
	assert_int_equal(received, sent);
}

TEST(last_words_of_a_server_are_delivered_at_the_end)
{
	assert_int_equal(write(server, "bye", 3), 3);
	close_fd(&server);
	relays_finish(&relays, PATIENCE_MS);
	assert_int_equal(ending_after(client, "bye"), 0);
}

TEST(unfinished_stream_is_reset_at_the_end)
{
	relays_finish(&relays, 0);
	assert_int_equal(receive(client, &(char){ 0 }, 1), -ECONNRESET);
}

TEST(connection_past_the_limit_is_reset)
{
	struct relays full = { relays.events, .count = RELAYS_MAX };
	int inside, host;
	cleanup_close int late = connection(&inside), listener = connection(&host);

	assert_int_equal(relays_add(&full, inside, host), -ENOBUFS);
	assert_int_equal(receive(late, &(char){ 0 }, 1), -ECONNRESET);
}

#define relay_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		relay_test(each_direction_ends_by_itself),
		relay_test(reset_is_passed_on_after_what_came_before_it),
		relay_test(slow_reader_holds_up_the_writer_and_loses_nothing),
		relay_test(last_words_of_a_server_are_delivered_at_the_end),
		relay_test(unfinished_stream_is_reset_at_the_end),
		relay_test(connection_past_the_limit_is_reset),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
