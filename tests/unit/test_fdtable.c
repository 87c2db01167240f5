/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "base/fdpass.h"
#include "unit.h"

static struct b4ns_fdtable *table;
static int released; /* the sum of the released states */

static void release(void *state)
{
	released += *(int *)state;
}

static void begin(size_t limit)
{
	b4ns_fdtable_free(table);
	assert_int_equal(b4ns_fdtable_new(&table, sizeof(int), limit, release), 0);
	released = 0;
}

static int *track(int sock, int value)
{
	void *block;

	assert_int_equal(b4ns_fdtable_track(table, sock, &block), 0);
	assert_int_equal(*(int *)block, 0);
	*(int *)block = value;
	return block;
}

TEST(state_follows_the_socket_and_not_its_number)
{
	cleanup_close int sock = tcp_socket(), copy = dup(sock), other = tcp_socket();
	void *again;
	int *block;

	begin(8);
	block = track(sock, 1);
	assert_int_equal(dup2(other, sock), sock);
	assert_null(b4ns_fdtable_find(table, sock));
	assert_int_equal(b4ns_fdtable_sweep(table), 1);
	assert_ptr_equal(b4ns_fdtable_find(table, copy), block);
	assert_int_equal(b4ns_fdtable_track(table, copy, &again), 0);
	assert_ptr_equal(again, block);
}

TEST(socket_in_flight_keeps_its_state)
{
	cleanup_close int sock = tcp_socket();
	size_t count = 1;
	int pair[2], *block;
	char byte = 0;

	begin(8);
	block = track(sock, 1);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	assert_int_equal(fdpass_send(pair[0], &byte, 1, &sock, 1), 1);
	close_fd(&sock);
	assert_int_equal(b4ns_fdtable_sweep(table), 1);
	assert_int_equal(fdpass_receive(pair[1], &byte, 1, &sock, &count, 0), 1);
	assert_ptr_equal(b4ns_fdtable_find(table, sock), block);
	foreach (fd, pair)
		close(*fd);
}

TEST(table_keeps_no_socket_alive)
{
	struct sockaddr_in address;
	cleanup_close int listener = listen_on_loopback(&address), next = tcp_socket();

	begin(8);
	track(listener, 5);
	assert_int_equal(or_errno(bind(next, (struct sockaddr *)&address, sizeof(address))),
			 -EADDRINUSE);
	close_fd(&listener);
	assert_int_equal(bind(next, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(b4ns_fdtable_sweep(table), 0);
	assert_int_equal(released, 5);
}

TEST(limit_counts_live_sockets_only)
{
	cleanup_close int first = tcp_socket(), second = tcp_socket();
	void *block;

	begin(1);
	track(first, 1);
	assert_int_equal(b4ns_fdtable_track(table, second, &block), -ENOBUFS);
	close_fd(&first);
	track(second, 2);
}

TEST(forgotten_socket_starts_afresh)
{
	cleanup_close int sock = tcp_socket();

	begin(8);
	b4ns_fdtable_forget(table, track(sock, 3));
	assert_int_equal(released, 3);
	assert_null(b4ns_fdtable_find(table, sock));
	track(sock, 4);
	assert_int_equal(b4ns_fdtable_sweep(table), 1);
}

TEST(only_sockets_are_tracked)
{
	cleanup_close int file = open("/dev/null", O_RDONLY);
	void *block;

	begin(8);
	assert_int_equal(b4ns_fdtable_track(table, file, &block), -ENOTSOCK);
	assert_int_equal(b4ns_fdtable_track(table, -1, &block), -EBADF);
}

TEST(churn_loses_no_live_record_and_piles_up_no_dead_ones)
{
	int socks[200], *blocks[ARRAY_SIZE(socks)], made = 0, listed = 0;

	begin(SIZE_MAX);
	for (; made < 5000; made++) {
		size_t i = (size_t)made < ARRAY_SIZE(socks) ? (size_t)made
							    : random_bits() % ARRAY_SIZE(socks);

		if (i != (size_t)made) {
			assert_ptr_equal(b4ns_fdtable_find(table, socks[i]), blocks[i]);
			close(socks[i]);
		}
		socks[i] = tcp_socket();
		blocks[i] = track(socks[i], 1);
	}
	for (void *block = NULL; (block = b4ns_fdtable_next(table, block));)
		listed++;
	assert_int_equal(listed, made - released);
	assert_in_range(listed, ARRAY_SIZE(socks), 2 * ARRAY_SIZE(socks));
	b4ns_fdtable_free(take_pointer(table));
	assert_int_equal(released, made);
	foreach (sock, socks)
		close(*sock);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(state_follows_the_socket_and_not_its_number),
		cmocka_unit_test(socket_in_flight_keeps_its_state),
		cmocka_unit_test(table_keeps_no_socket_alive),
		cmocka_unit_test(limit_counts_live_sockets_only),
		cmocka_unit_test(forgotten_socket_starts_afresh),
		cmocka_unit_test(only_sockets_are_tracked),
		cmocka_unit_test(churn_loses_no_live_record_and_piles_up_no_dead_ones),
	};

	return lacks_long_options() ? exit_status(0)
				    : cmocka_run_group_tests(tests, drop_root, NULL);
}
