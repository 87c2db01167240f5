/* SPDX-License-Identifier: MIT */
/* The seccomp notify descriptor's ioctls. -ENOENT: the call is no longer waiting. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

/* 0 if this is a notify descriptor, and otherwise -EBADF. */
int notify_check(int notify);

/* Call it only when poll says so: it ignores O_NONBLOCK. */
int notify_receive(int notify, struct seccomp_notif *request);
bool notify_is_valid(int notify, __u64 id);

/* result is the call's value, or a negative errno. */
int notify_reply(int notify, __u64 id, int result);
/* Lets the kernel run the call, on arguments that may have changed. See call_may_continue. */
int notify_continue(int notify, __u64 id);

int notify_set_fd(int notify, __u64 id, int fd, int number, bool cloexec);
/* Installs the descriptor and makes its number the call's result, in one step. */
int notify_reply_fd(int notify, __u64 id, int fd, bool cloexec);

/* Asks for the caller's CPU to be handed to us and back. Linux 6.6; harmless before. */
void notify_prefer_sync(int notify);
