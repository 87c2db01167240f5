/* SPDX-License-Identifier: MIT */
/* A service of the runtime's inside the container's network, such as a DNS relay. */
#pragma once

#include "request/call.h"

/* Whether it takes the connect. If so, a link-local address in the call is moved to loopback. */
bool runtime_service_takes(struct call *call);

/* Tells the runtime if the bind is a datagram socket's. */
void runtime_service_note_bind(const struct call *call);
