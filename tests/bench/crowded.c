/* SPDX-License-Identifier: MIT */
/*
 * Connects in a process with a busy server's descriptor table: idle TCP sockets, all in one epoll
 * set. Each load has a small and a large crowd, to show whether its cost grows with the process.
 */
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "load.h"

#define SMALL_CROWD 100
#define LARGE_CROWD 10000
#define FEWEST_STEPS 2
#define WARM_UP_STEPS 3

static int epoll_fd;
static double *seconds_in_children; /* shared with them */

static void watch(int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.fd = fd };

	must(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

static void open_crowd(int size)
{
	static struct epoll_event events[LARGE_CROWD];

	allow_most_descriptors();
	epoll_fd = must(epoll_create1(0));
	for (int i = 0; i < size; i++)
		watch(new_socket());
	/* An unconnected socket reports one hang-up; collecting those leaves the set quiet. */
	if (must(epoll_wait(epoll_fd, events, size, 0)) != size)
		errx(1, "the epoll set does not hold all %d sockets", size);
	/* Even where only its children connect, this is a process that has dialled out. */
	step_connect();
}

static void open_small_crowd(void)
{
	open_crowd(SMALL_CROWD);
}

static void open_large_crowd(void)
{
	open_crowd(LARGE_CROWD);
}

/* As nginx connects to an upstream: non-blocking, and in the epoll set before connect. */
static void step_registered(void)
{
	cleanup_close int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	struct epoll_event event = { 0 };

	watch(fd);
	if (connect(fd, &greeter.any, size_of(&greeter)) < 0 && errno != EINPROGRESS)
		err(1, "connect");
	while (event.data.fd != fd || !(event.events & EPOLLIN))
		if (must(epoll_wait(epoll_fd, &event, 1, 1000)) == 0)
			errx(1, "no epoll event within a second of connect");
	receive_byte(fd);
}

/* Reading from the duplicate shows that it is connected too. */
static void step_duplicated(void)
{
	cleanup_close int fd = new_socket();
	cleanup_close int duplicate = must(dup(fd));

	connect_to(fd, &greeter);
	receive_byte(duplicate);
}

static void step_after_new_set(void)
{
	close(must(epoll_create1(0)));
	step_connect();
}

/* The child makes a socket of its own if it is given none. */
static void connect_in_child(int inherited)
{
	const pid_t child = must(fork());
	int status;

	if (child == 0) {
		const double start = now();
		const int fd = inherited < 0 ? new_socket() : inherited;

		connect_to(fd, &greeter);
		receive_byte(fd);
		close(fd);
		*seconds_in_children += now() - start;
		_exit(0);
	}
	must(waitpid(child, &status, 0));
	if (status != 0)
		errx(1, "a child failed");
}

static void step_forked(void)
{
	connect_in_child(-1);
}

static void step_inherited(void)
{
	cleanup_close int fd = new_socket();

	connect_in_child(fd);
}

/* Returns the count of steps. One may outlast the sample, so they do not come in batches. */
static long repeat(const struct load *load, double seconds)
{
	const double start = now();
	long steps = 0;

	for (; steps < FEWEST_STEPS || now() - start < seconds; steps++)
		load->step();
	return steps;
}

static void warm_up(const struct load *load)
{
	for (int i = 0; i < WARM_UP_STEPS; i++)
		load->step();
}

static double time_each_step(const struct load *load, double seconds)
{
	warm_up(load);

	const double start = now();
	const long steps = repeat(load, seconds);

	return (now() - start) * 1e6 / (double)steps;
}

/* Leaves out fork and exit, which take time for each descriptor even natively. */
static double time_children(const struct load *load, double seconds)
{
	seconds_in_children = mmap(NULL, sizeof(double), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (seconds_in_children == MAP_FAILED)
		err(1, "mmap");
	warm_up(load);
	*seconds_in_children = 0;

	const long steps = repeat(load, seconds);
	const double microseconds = *seconds_in_children * 1e6 / (double)steps;

	munmap(seconds_in_children, sizeof(double));
	return microseconds;
}

/* clang-format off */
#define IN_BOTH_CROWDS(name, ...)                                                                  \
	{ name "-100", .prepare = open_small_crowd, __VA_ARGS__ },                                 \
	{ name "-10000", .prepare = open_large_crowd, __VA_ARGS__ }
/* clang-format on */

const struct load crowded_loads[] = {
	IN_BOTH_CROWDS("plain", .measure = time_each_step, .step = step_connect),
	IN_BOTH_CROWDS("registered", .measure = time_each_step, .step = step_registered),
	IN_BOTH_CROWDS("duplicated", .measure = time_each_step, .step = step_duplicated),
	IN_BOTH_CROWDS("new-set", .measure = time_each_step, .step = step_after_new_set),
	IN_BOTH_CROWDS("forked", .measure = time_children, .step = step_forked),
	IN_BOTH_CROWDS("inherited", .measure = time_children, .step = step_inherited),
	{ 0 },
};
