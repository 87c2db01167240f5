/* SPDX-License-Identifier: MIT */
/* UDP sockets, with --udp. udp_confine.h says what a UDP socket of the host can still reach. */
#pragma once

#include "decision/decision.h"
#include "set_option.h"

/* The operations of handlers/socket_ops.h. */
int udp_connect(struct call *call, const struct decision *decision);
int udp_connect_unswitched(struct call *call);
int udp_disconnect(struct call *call);
int udp_bind_host_socket(struct call *call);
int udp_new_published_socket(const struct call *call, const struct publish *rule);
int udp_listen(struct call *call, int backlog);
int udp_setsockopt(struct call *call, struct option_call *option);

/* Answers a call of socket() with a host socket, if it asks for UDP. */
int udp_socket(const struct call *call, int domain, int type, int protocol);
