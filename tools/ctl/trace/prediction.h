/* SPDX-License-Identifier: MIT */
/* What b4ns would do with a traced socket, worked out call by call. */
#pragma once

#include "b4ns.h"
#include "base/json.h"
#include "copies.h"
#include "record.h"

/* What the sockets of one trace share. */
struct scene {
	const struct b4ns_policy *policy;
	void *services;	    /* a tsearch tree of the names that traced sockets answer to */
	bool ignores_binds; /* known only to fate_finish */
};

struct fate {
	enum {
		KIND_OTHER,
		KIND_TCP,
		KIND_DATAGRAM
	} kind;
	bool mptcp, udp, v6only;
	bool published,
		ignored; /* of UDP: it has a published port; it is connected to an --ignore */

	bool switched;
	const char *reason;
	char publish[16];   /* the value of -p that would switch it */
	cJSON *differences; /* an object: a sentence under each one's name */

	struct b4ns_endpoint local, peer;
	bool bound, has_peer;
	bool needs_service; /* it reached peer or abstract, which only a traced socket can serve */
	char *abstract;
	int obstacle_level, obstacle_option; /* an option that cannot be carried, if has_obstacle */
	bool has_obstacle;
	struct copies copies;
};

/* listener is the socket that accepted this one, or NULL. */
void fate_start(struct fate *fate, const struct scene *scene, const struct record *first,
		const struct fate *listener);
void fate_follow(struct fate *fate, struct scene *scene, const struct record *record);
/* Once the whole trace is read: a client's line can come before its server's. */
void fate_finish(struct fate *fate, const struct scene *scene);
void fate_clear(struct fate *fate);
