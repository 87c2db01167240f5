/* SPDX-License-Identifier: MIT */
/*
 * What the yardsticks share. Each runs a command in a new network namespace and answers its trapped
 * calls. None has a policy, so none confines anything. They serve one process, and IPv4 TCP only.
 */
#pragma once

#include <linux/seccomp.h>
#include <netinet/in.h>
#include <seccomp.h>

struct child {
	int pidfd;
	int notify_fd;
};

struct yardstick {
	/* Or NULL. Adds the rules for what else is trapped, as seccomp_rule_add does. */
	int (*trap_more)(scmp_filter_ctx filter);
	unsigned int filter_flags;
	void (*answer)(const struct child *child, const struct seccomp_notif *call);
};

/* Runs the command in argv, from argv[1] on, and returns its exit status. */
int yardstick_main(const struct yardstick *yardstick, int argc, char **argv);

/* Copies the address of a trapped connect. Returns a negative errno if it cannot. */
int read_destination(const struct seccomp_notif *call, struct sockaddr_in *destination);

/* result is 0 or a negative errno. */
void reply(const struct child *child, const struct seccomp_notif *call, int result);
