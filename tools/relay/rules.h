/* SPDX-License-Identifier: MIT */
/* The relay's copy of its container's policy. */
#pragma once

#include "b4ns.h"

/* The flags that the worker has sent so far. */
struct flag_buffer {
	char *bytes;
	size_t length;
};

int flag_buffer_append(struct flag_buffer *buffer, const char *bytes, size_t length);

/* Makes a policy of them, to be freed even after a failure, and empties the buffer. */
int flag_buffer_parse(struct flag_buffer *buffer, struct b4ns_policy **policy,
		      struct b4ns_error *error);
