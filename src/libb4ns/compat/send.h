/* SPDX-License-Identifier: MIT */
/*
 * sendto, sendmsg and sendmmsg through socketcall. Their flags are in memory, where MSG_FASTOPEN
 * can appear after any check. So if a host socket is within the caller's reach, a namespace
 * helper sends a copy of the message.
 */
#pragma once

#include "request/call.h"

call_handler handle_send;
