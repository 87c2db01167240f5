/* SPDX-License-Identifier: MIT */
/* A service that the runtime offers inside the container's network, such as a DNS relay. */
#pragma once

#include "request/call.h"

/* Whether it takes the connect. If so, a link-local address in the call is moved to loopback. */
bool runtime_service_takes(struct call *call);

/* Tells the runtime of a datagram socket's bind, after which a query can come with no connect. */
void runtime_service_note_bind(const struct call *call);
