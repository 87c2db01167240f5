/* SPDX-License-Identifier: MIT */
/* Which program a relayed packet came from. The relay sees only its source port. */
#pragma once

#include "events/event.h"

/* A process in the container's network namespace. */
void senders_set_container(pid_t pid);
/* For a B4NS_VERDICT_SENDER. */
void senders_note(const struct b4ns_decision *decision);
/* Sets the event's pid and program, if they can be found. */
void senders_find(struct event *event, int protocol, uint16_t port);
