/* SPDX-License-Identifier: MIT */
/* What the unit tests share. */
#pragma once

#include <netinet/in.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "b4ns.h"
#include "base/cleanup.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define foreach(item, table)                                                                       \
	for (__typeof__ (&(table)[0])(item) = (table); (item) < (table) + ARRAY_SIZE(table);       \
	     (item)++)

/* Like assert_true, with a message that tells the case. */
#define expect(condition, ...)                                                                     \
	do {                                                                                       \
		if (!(condition))                                                                  \
			fail_msg(__VA_ARGS__);                                                     \
	} while (0)

/* A group set-up: root becomes an ordinary user. */
int drop_root(void **state);

/* The same sequence in every run. */
uint64_t random_bits(void);
#define random_item(table) ((table)[random_bits() % ARRAY_SIZE(table)])

/* Overwrites a few bytes of text, mostly with others of its own. */
void mutate(char *text, size_t length);

/* Returns a string to be freed. */
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* Turns ' into ", so that JSON can be read in C source. Returns text. */
char *requote(char *text);

int count_open_fds(void);

int tcp_socket(void);

/* A listener on 127.0.0.1, and the port that the kernel chose for it. */
int listen_on_loopback(struct sockaddr_in *address);

/* The exit status of a child, or 128 and its signal. */
int wait_for(pid_t child);

/* In a child, where cmocka cannot report: exits with 1 unless the condition holds. */
#define require(condition) require_at(condition, #condition, __LINE__)
void require_at(bool holds, const char *text, int line);

/* What a build host's sandbox or emulator may lack. If so, they print why, and the caller skips. */
bool lacks_listener(void);
bool lacks_long_options(void);

/* The exit status for that many failed tests. Meson reports 77 as a skip. */
int exit_status(int failed);

/*
 * Runs body in a child under b4ns's filter, and returns the notify descriptor.
 * The child exits with 0 when body returns, and is killed if that takes too long.
 */
int spawn_filtered(pid_t *child, unsigned *traps, void (*body)(void));
