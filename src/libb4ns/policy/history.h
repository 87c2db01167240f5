/* SPDX-License-Identifier: MIT */
/*
 * The settings that made a policy, in order, and in the form of base/server_protocol.h. A server
 * makes its own policy from them, and makes it again with new files at a reload.
 */
#pragma once

#include <stddef.h>

struct policy_history {
	char *bytes;
	size_t length, capacity;
};

/*
 * text is NULL unless the setting is a file. It also leaves room for policy_history_end_defaults,
 * which cannot report a failure.
 */
int policy_history_add(struct policy_history *history, const char *name, const char *value,
		       const char *text, size_t text_length);
void policy_history_end_defaults(struct policy_history *history);
