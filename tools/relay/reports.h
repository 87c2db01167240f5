/* SPDX-License-Identifier: MIT */
/* What the relay tells its worker. See relay/relay_protocol.h. */
#pragma once

#include <syslog.h>

#include "policy/policy.h"
#include "relay/relay_protocol.h"

#define WORKER_LINK 0 /* standard input */

/* Waits until the worker has room for it. */
void report_send(const struct relay_report *report);

/* For RELAY_REPORTS. */
void reports_choose(unsigned reports);

/* The decision on a new flow. An ICMP one has the echo's identifier as its source port. */
void report_flow(int protocol, const struct address *from, const struct address *to,
		 const struct verdict *verdict);
/* client is the container's socket, of that protocol, which has asked. */
void report_refused_name(const struct b4ns_policy *rules, const char *name, int protocol,
			 const struct address *client);
/* A resolver has answered that the name exists. */
void report_resolved_name(const char *name);

/* A line for the worker's log. The rate is bounded, so that a flood costs the worker nothing. */
void report_log(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));
