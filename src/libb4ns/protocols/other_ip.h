/* SPDX-License-Identifier: MIT */
/*
 * IP sockets that b4ns never switches: raw, ICMP and SCTP, and UDP without --udp. The container
 * has such a socket of the host only if it was given one.
 */
#pragma once

#include "decision/decision.h"
#include "set_option.h"

/* The operations of handlers/socket_ops.h. */
int other_ip_connect(struct call *call, const struct decision *decision);
int other_ip_connect_unswitched(struct call *call);
int other_ip_bind_host_socket(struct call *call);
int other_ip_listen(struct call *call, int backlog);
int other_ip_setsockopt(struct call *call, struct option_call *option);

/* bind on a socket of the container's namespace. */
int other_ip_bind(struct call *call, const struct address *local);
