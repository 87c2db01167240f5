/* SPDX-License-Identifier: MIT */
/* What the files of bench-load share. */
#pragma once

#include <stdbool.h>

#include "bench.h"

struct load {
	const char *name;
	double (*measure)(const struct load *load, double seconds);
	void (*step)(void);
	void (*prepare)(void);
	int streams;
	size_t datagram_size;
	bool no_warm_up;
};

/* Each table ends with a load that has no name. */
extern const struct load crowded_loads[], datagram_loads[], inside_loads[], name_loads[];

/* The server's SERVICE_GREET. */
extern union address greeter;

int new_socket(void);
void connect_to(int fd, const union address *to);
void receive_byte(int fd);

/* Makes a socket, connects it, reads a byte and closes it. */
void fetch_greeting(const union address *from);
void step_connect(void);

/* Returns microseconds a step. */
double time_steps(const struct load *load, double seconds);
