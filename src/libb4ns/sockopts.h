/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* Records every option that can be read and carried: for a socket whose history is unknown. */
void sockopts_record_all(struct b4ns_sockopts *options, int sock);

/* options may be NULL, and then so is the copy. */
int sockopts_copy(const struct b4ns_sockopts *options, struct b4ns_sockopts **copy);
/* Whether the option at this index of the table may have been set. options may be NULL. */
bool sockopts_may_have(const struct b4ns_sockopts *options, size_t index);

/* b4ns_sockopts_replay, of those options that a socket of `domain` has. */
int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error);
