/* SPDX-License-Identifier: MIT */
/*
 * The ioctls of a seccomp notify descriptor; see seccomp_unotify(2). From any of them, -ENOENT
 * means that the call is no longer waiting: a signal has interrupted it, or its thread has died.
 */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

/* 0 if this is a notify descriptor, and otherwise -EBADF. */
int notify_check(int notify);

/* Call it only when poll reports POLLIN: the ioctl ignores O_NONBLOCK. */
int notify_receive(int notify, struct seccomp_notif *request);
bool notify_is_valid(int notify, __u64 id);

/* result is the call's return value, or a negative errno. */
int notify_reply(int notify, __u64 id, int result);
/*
 * Lets the kernel run the call. It reads the descriptor and the caller's memory afresh, so this is
 * safe only if nothing that another thread could put there would break the policy.
 */
int notify_continue(int notify, __u64 id);

/* Installs fd in the caller as `number`, like dup2. The call goes on waiting. */
int notify_set_fd(int notify, __u64 id, int fd, int number, bool cloexec);
/* Installs fd under a free number, and returns that. The call goes on waiting. */
int notify_add_fd(int notify, __u64 id, int fd, bool cloexec);
/* Installs fd under a free number, and returns that as the call's result, in one step. */
int notify_reply_fd(int notify, __u64 id, int fd, bool cloexec);

/* Asks the scheduler to wake us on the caller's CPU, and it on ours. No effect before Linux 6.6. */
void notify_prefer_sync(int notify);
