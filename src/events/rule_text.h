/* SPDX-License-Identifier: MIT */
/* The value of the narrowest --allow for an event. */
#pragma once

#include "event.h"

struct rule_text {
	/* Empty if no rule could allow it. It has only letters, digits and ._-:[]/ */
	char text[B4NS_NAME_SIZE + sizeof(":65535/tcp")];
	size_t name_length; /* or 0 if it has the address */
};

struct rule_text rule_text_for(const struct event *event);
