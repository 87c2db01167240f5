/* SPDX-License-Identifier: MIT */
/* Messages with descriptors on a Unix socket. Async-signal-safe; both retry on EINTR. */
#pragma once

#include <stddef.h>

#define FDPASS_MAX 16

/* Returns the bytes sent or a negative errno. Raises no SIGPIPE. */
int fdpass_send(int sock, const void *data, size_t length, const int *fds, size_t count);

/*
 * Returns the bytes received or a negative errno. *count is the room in fds on
 * entry and the number received on return. With more descriptors than room,
 * all are closed and the result is -EMFILE. flags are those of recvmsg.
 */
int fdpass_receive(int sock, void *data, size_t length, int *fds, size_t *count, int flags);
