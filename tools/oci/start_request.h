/* SPDX-License-Identifier: MIT */
/*
 * How `b4ns-oci start` has a container's watcher take the forwarder's ports. The connection is the
 * request. Only a watcher that waits for one has a socket, which is named for the container's id.
 */
#pragma once

#include "b4ns.h"
#include "cli/listen_socket.h"

/* Returns once the container may start. */
int start_request_send(const char *id, struct b4ns_error *error);

/* The watcher's side. listener->sock is -1 before, and after a failure. */
bool start_request_listen(struct listen_socket *listener, const char *id);
int start_request_accept(const struct listen_socket *listener);
void start_request_answer(int request, int code, const struct b4ns_error *error);
/* The last process to call it removes the socket's file. */
void start_request_close(struct listen_socket *listener);
