/* SPDX-License-Identifier: MIT */
/* The process that stays beside a forwarder, and speaks engine/port_offer.h. */
#pragma once

#include "cli/listen_socket.h"
#include "forwarder.h"

/* Listens for that network namespace, in place of any earlier process. */
bool offer_listen(struct listen_socket *listener, const char *netns);

/* Also removes the file, if no other process has the socket. */
void offer_close(struct listen_socket *listener);

/*
 * Returns true in a new process, which has left Podman's session and has no descriptors but the
 * listener, the forwarder's pidfd and `keep`, which may be -1. The caller loses the listener.
 */
bool offer_fork(struct listen_socket *listener, const struct forwarder *forwarder, int keep);

/* Answers takers for as long as the forwarder runs. */
_Noreturn void offer_serve(struct listen_socket *listener, struct forwarder *forwarder);
