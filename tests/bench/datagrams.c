/* SPDX-License-Identifier: MIT */
/* The UDP loads. Only what the server has counted makes a figure. */
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "load.h"

#define BURST 32
#define TRIES 100

static int udp_fd;

/* The socket stays unconnected. */
static ssize_t send_datagram(int fd, size_t size, bool asks_for_count)
{
	static char datagram[LARGE_DATAGRAM];

	datagram[0] = (char)asks_for_count;
	return sendto(fd, datagram, size, 0, &greeter.any, size_of(&greeter));
}

/* The last datagram asks for the server's count. */
static void send_burst(int count, size_t size)
{
	while (count--)
		must(send_datagram(udp_fd, size, !count));
}

/* 0 if no answer comes in time. */
static uint64_t await_count(int milliseconds)
{
	uint64_t count = 0;

	if (must(poll(&(struct pollfd){ .fd = udp_fd, .events = POLLIN }, 1, milliseconds)))
		must(recv(udp_fd, &count, sizeof(count), 0));
	return count;
}

/* Datagrams may be lost while a relay or a neighbour entry is not ready, and after a flood. */
static uint64_t ask_until_answered(void)
{
	uint64_t count;
	int tries = 0;

	do {
		if (tries++ == TRIES)
			errx(1, "no answer to %d datagrams", TRIES);
		send_burst(1, SMALL_DATAGRAM);
	} while (!(count = await_count(20)));
	/* Discard late answers to the earlier tries. */
	while (tries > 1 && await_count(100))
		continue;
	return count;
}

static void open_datagrams(void)
{
	udp_fd = must(socket(AF_INET, SOCK_DGRAM, 0));
	ask_until_answered();
}

static void expect_count(uint64_t sent)
{
	if (await_count(1000) != sent)
		errx(1, "a datagram was lost");
}

/* Two bursts are under way at a time, so neither end waits and no queue overflows. */
static double time_datagrams(const struct load *load, double seconds)
{
	send_burst(1, SMALL_DATAGRAM);

	const uint64_t before = await_count(1000);
	const double start = now();
	uint64_t sent = BURST;

	send_burst(BURST, load->datagram_size);
	for (; now() - start < seconds; sent += BURST) {
		send_burst(BURST, load->datagram_size);
		expect_count(before + sent);
	}
	expect_count(before + sent);
	return (double)sent / (now() - start);
}

static void step_round_trip(void)
{
	send_burst(1, SMALL_DATAGRAM);
	if (!await_count(1000))
		errx(1, "a datagram was lost");
}

/* Returns once the child has sent a burst. It goes on until it is killed. */
static pid_t start_flood(void)
{
	int started[2];

	must(pipe(started));

	pid_t child = must(fork());

	if (child == 0) {
		int fd = must(socket(AF_INET, SOCK_DGRAM, 0));

		must(prctl(PR_SET_PDEATHSIG, SIGKILL));
		/* With autogroup scheduling, it would otherwise use up the client's share. */
		must(setsid());
		for (uint64_t sent = 1;; sent++) {
			must(send_datagram(fd, SMALL_DATAGRAM, false));
			if (sent == BURST)
				close(started[1]);
		}
	}
	close(started[1]);
	must(read(started[0], &(char){ 0 }, 1));
	close(started[0]);
	return child;
}

static double time_steps_in_flood(const struct load *load, double seconds)
{
	const uint64_t before = ask_until_answered();
	const pid_t child = start_flood();
	const double time = time_steps(load, seconds);
	int status;

	must(kill(child, SIGKILL));
	must(waitpid(child, &status, 0));
	if (!WIFSIGNALED(status) || ask_until_answered() - before < BURST)
		errx(1, "the flood did not arrive");
	return time;
}

const struct load datagram_loads[] = {
	{ "datagrams-64", .measure = time_datagrams, .prepare = open_datagrams,
	  .datagram_size = SMALL_DATAGRAM },
	{ "datagrams-1400", .measure = time_datagrams, .prepare = open_datagrams,
	  .datagram_size = LARGE_DATAGRAM },
	{ "datagram-round-trip", .measure = time_steps, .step = step_round_trip,
	  .prepare = open_datagrams },
	{ "connect-in-flood", .measure = time_steps_in_flood, .step = step_connect,
	  .prepare = open_datagrams },
	{ 0 },
};
