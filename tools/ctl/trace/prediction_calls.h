/* SPDX-License-Identifier: MIT */
/* Between fate.c, which sorts the calls, and fate_tcp.c and fate_datagram.c, which judge them. */
#pragma once

#include "prediction.h"

void decide(struct fate *fate, bool switched, const char *reason);

/* Notes a difference, unless there is one of that name. */
void differs(struct fate *fate, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void differs_by_protocol(struct fate *fate);
void differs_by_staying(struct fate *fate);
void differs_in_dns(struct fate *fate);

bool is_loopback(const struct b4ns_endpoint *endpoint);
/* The policy takes IPv4 in its mapped form too. */
struct sockaddr_in6 sockaddr_of(const struct b4ns_endpoint *endpoint);
/* b4ns_policy_would_connect, to the fate's peer. */
int would_connect(const struct fate *fate, const struct b4ns_policy *policy, const char **why);

/* The address that a call names is in the fate by now. */
void tcp_on_setsockopt(struct fate *fate, const struct record *record, bool on);
void tcp_on_bind(struct fate *fate, const struct b4ns_policy *policy, const struct record *record);
void tcp_on_listen(struct fate *fate, struct scene *scene);
void tcp_on_connect(struct fate *fate, const struct b4ns_policy *policy,
		    const struct record *record);
void datagram_on_bind(struct fate *fate, struct scene *scene);
void datagram_on_send(struct fate *fate);
void udp_on_connect(struct fate *fate, const struct b4ns_policy *policy);
