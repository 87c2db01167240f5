/* SPDX-License-Identifier: MIT */
#pragma once

#include "b4ns.h"

/* Records every option that can be read and carried: for a socket whose history is unknown. */
void sockopts_record_all(struct b4ns_sockopts *options, int sock);

/* b4ns_sockopts_replay, for a caller that knows the sockets' domain. */
int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error);
