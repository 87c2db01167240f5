/* SPDX-License-Identifier: MIT */
/*
 * A Unix socket that stands in for a program's TCP socket.
 *
 * It is made in the container's own network namespace, where abstract names
 * are the container's, and we connect or bind it with our view of the files.
 * So it can do nothing that the container could not do with one of its own,
 * except talk to that peer. One that is accepted has the client's namespace,
 * but comes with its listener's name and a peer, and can change neither.
 *
 * Its TCP and IP options are notes of ours. A scratch TCP socket that is given
 * the notes judges each new value and reports the rest.
 */
#pragma once

#include "request/call.h"

struct stand_in {
	int parked[2]; /* or negative: a listener's connections that are not yet handed over */
	size_t count;
	struct note {
		uint8_t level, name, length;
		char value[16];
	} notes[];
};

/* Makes sock a stand-in for the call's socket, or for one accepted from it, with its options. */
int stand_in_new(const struct call *call, int sock, struct socket_state **state);
struct stand_in *stand_in_empty(void);
void stand_in_free(struct stand_in *stand_in);

/* Whether it has a peer or listens. */
bool stand_in_is_busy(int sock);
/* A name for one end of a connection, which has none that TCP programs know. */
struct address stand_in_make_up_name(const struct call *call, bool v4);

/* Gives the noted options to a TCP socket. */
int stand_in_apply(const struct stand_in *stand_in, int sock);
int stand_in_setsockopt(const struct call *call);
