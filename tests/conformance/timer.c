/* SPDX-License-Identifier: MIT */
/*
 * storm-timer HERTZ ADDRESS PORT CONNECTIONS
 *
 * Starts non-blocking connects to a silent peer under an SA_RESTART timer, which runs from before
 * the first. Prints the errno of each that does not give EINPROGRESS. If one has not returned
 * after PATIENCE seconds' worth of signals, it prints that and ends.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "../bench/bench.h"

#define PATIENCE 10

static volatile sig_atomic_t ticks_left;

static void on_tick(int number)
{
	static const char message[] = "a connect does not return\n";

	(void)number;
	if (--ticks_left == 0)
		_exit(write(STDOUT_FILENO, message, sizeof(message) - 1) < 0);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: storm-timer HERTZ ADDRESS PORT CONNECTIONS");

	int hertz = (int)strtol(argv[1], NULL, 10);
	const struct sockaddr_in peer = ipv4_address(argv[2], (int)strtol(argv[3], NULL, 10));
	const struct timeval period = { 0, 1000000 / hertz };

	must(sigaction(SIGALRM,
		       &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART }, NULL));
	must(setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL));
	for (long left = strtol(argv[4], NULL, 10); left > 0; left--) {
		int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));

		ticks_left = PATIENCE * hertz;
		if (connect(fd, (const struct sockaddr *)&peer, sizeof(peer)) == 0)
			puts("connected");
		else if (errno != EINPROGRESS)
			puts(strerrorname_np(errno));
		must(close(fd));
	}
	return 0;
}
