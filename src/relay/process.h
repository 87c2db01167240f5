/* SPDX-License-Identifier: MIT */
/* One run of b4ns-relay, as its worker sees it. See relay_protocol.h. */
#pragma once

#include "relay_protocol.h"

/*
 * After any failure, including a relay that leaves us waiting for seconds, `failure` is set, and
 * the functions do nothing until the process is stopped.
 */
struct relay_process {
	pid_t pid;
	int link; /* -1 while none runs */
	int failure;
	struct b4ns_error error; /* with a failure */
	bool paused;		 /* it waits for RELAY_RESUME */
};

typedef void relay_observer(const struct relay_decision *decision);

/* Who gets the decisions, and which ones the processes that start from now on report. */
void relay_process_observe(relay_observer *observer, unsigned reports);

void relay_process_start(struct relay_process *process);
/* Kills and reaps it, so that all its sockets are closed. */
void relay_process_stop(struct relay_process *process);

/* `what` goes before the name of the program in the message. */
void relay_process_fail(struct relay_process *process, int code, const char *what);

void relay_process_send(struct relay_process *process, const struct relay_request *request,
			const int *fds, size_t count);
void relay_process_send_rules(struct relay_process *process, const struct b4ns_policy *policy);
/* Waits until it has carried out all requests. */
void relay_process_confirm(struct relay_process *process);
void relay_process_confirm_within(struct relay_process *process, int timeout_ms);
/* Handles the reports that have come, up to a bound. */
void relay_process_receive(struct relay_process *process);
