/* SPDX-License-Identifier: MIT */
/*
 * Unix, netlink and other sockets that are not IP. b4ns has no interest in these. But the kernel
 * may run the call only if no task can swap in a host socket (request/race.h), and otherwise a
 * namespace helper makes it as the caller.
 */
#pragma once

#include "set_option.h"

/* These do all that their handlers do after taking the socket. */
int non_ip_connect(struct call *call);
int non_ip_bind(struct call *call);
int non_ip_listen(struct call *call, int backlog);
int non_ip_setsockopt(struct call *call, struct option_call *option);
