/* SPDX-License-Identifier: MIT */
/*
 * What b4ns would do with a traced socket, in a container that has only loopback.
 *
 * Where a call goes is the policy's verdict, and what an option means is in the option table: both
 * are the library's own code. This adds only what such an answer means for the program.
 */
#pragma once

#include "base/json.h"
#include "copies.h"
#include "history.h"
#include "services.h"

/* What the predictions of one trace share. */
struct predictor {
	const struct b4ns_policy *policy;
	int routing; /* see base/routing.h */
	struct services services;
};

struct prediction {
	bool switched;
	const char *reason;
	char suggested_publish[sizeof("65535:65535/udp")]; /* the -p that would switch it, or "" */
	cJSON *differences; /* from a native run: an object with a sentence under each name */

	const struct publish *rule; /* the --publish that it is bound under, or NULL */
	bool connect_kept_inside;   /* UDP: although the peer is not local, as with --ignore */
	bool needs_service;	    /* its peer is local, so only a traced socket can answer */
	struct {
		bool found;
		int level, name;
	} blocking_option; /* the first that cannot be carried to a host socket */
	struct copies copies;
};

/* listener is that of the socket which accepted this one, or NULL. */
void prediction_init(struct prediction *prediction, const struct predictor *predictor,
		     const struct socket_history *history, const struct prediction *listener);
/* Takes the record that has just been added to the history. Logs a failure. */
int prediction_add(struct prediction *prediction, struct predictor *predictor,
		   const struct socket_history *history, enum operation operation,
		   const struct record *record);
/* Call once the whole trace is read: a client's record can precede its server's. */
void prediction_finish(struct prediction *prediction, const struct predictor *predictor,
		       const struct socket_history *history);
void prediction_clear(struct prediction *prediction);
