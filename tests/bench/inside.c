/* SPDX-License-Identifier: MIT */
/* Loads whose sockets, or some of them, stay in the container: the price of early sockets. */
#include <signal.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "load.h"

static union address inside_greeter;

/* Greets as bench-server does, from a process that ends with this one. */
static void start_inside_greeter(void)
{
	cleanup_close int listener = listen_on(ipv4_address("127.0.0.1", 0));
	const pid_t parent = getpid();

	must(getsockname(listener, &inside_greeter.any, &(socklen_t){ sizeof(inside_greeter) }));
	if (must(fork()) != 0)
		return;
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	while (getppid() == parent) {
		cleanup_close int fd = must(accept(listener, NULL, NULL));

		send(fd, "!", 1, MSG_MORE);
	}
	_exit(0);
}

static void step_tcp_socket(void)
{
	close(must(socket(AF_INET, SOCK_STREAM, 0)));
}

static void step_unix_socket(void)
{
	close(must(socket(AF_UNIX, SOCK_STREAM, 0)));
}

static void step_inside(void)
{
	fetch_greeting(&inside_greeter);
}

static void step_alternating(void)
{
	static bool inside;

	inside = !inside;
	fetch_greeting(inside ? &inside_greeter : &greeter);
}

/* The seed is fixed, so every contender meets the same sequence. */
static void step_random(void)
{
	static unsigned short state[3] = { 1, 2, 3 };

	fetch_greeting(erand48(state) < 0.5 ? &inside_greeter : &greeter);
}

const struct load inside_loads[] = {
	{ "tcp-socket", .measure = time_steps, .step = step_tcp_socket },
	{ "unix-socket", .measure = time_steps, .step = step_unix_socket },
	{ "inside", .measure = time_steps, .step = step_inside, .prepare = start_inside_greeter },
	{ "alternating", .measure = time_steps, .step = step_alternating,
	  .prepare = start_inside_greeter },
	{ "random", .measure = time_steps, .step = step_random, .prepare = start_inside_greeter },
	{ 0 },
};
