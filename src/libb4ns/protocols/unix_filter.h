/* SPDX-License-Identifier: MIT */
/* Connects to Unix sockets, for a runtime that keeps some of them from the container. */
#pragma once

#include "request/call.h"

/* Whether the runtime wants to check this connect. */
bool unix_filter_applies(const struct call *call);
/* Connects the call's socket as the caller, if the runtime agrees. */
int unix_filter_connect(const struct call *call);
