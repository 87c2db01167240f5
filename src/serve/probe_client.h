/* SPDX-License-Identifier: MIT */
/*
 * The worker's end of peers/probe_protocol.h. b4ns-probe is started at once if there are PROBE_
 * flags, and otherwise for the first connection to relay. It is restarted if it dies. What it has
 * not read yet is queued here, so the worker never blocks on it.
 */
#pragma once

#include <stdbool.h>

#include "peers/shortcuts.h"

/* What each new probe is sent in PROBE_START and PROBE_KEEPER. */
struct probe_config {
	unsigned flags;
	uint64_t token;
	int proc_dir;
	int netns_id;
	int peers_dir; /* -1 without flags */
	int keeper;
};

struct probe_client {
	const struct probe_config *config;
	int events; /* the caller's epoll set, to which sock and timer are added */

	pid_t pid;
	int sock;  /* -1 while no probe runs */
	int timer; /* expires at start_after; -1 until it is first needed */
	int64_t start_after;
	struct shortcut_table shortcuts; /* the last that the probe has sent */
	struct published_listener *listeners;
	struct relayed_connection *queue_head, *queue_tail;
	size_t queue_length;
};

/* config and events must outlast the client. */
void probe_client_init(struct probe_client *client, const struct probe_config *config, int events);

/* The callbacks for b4ns_context_set_relay, with the client as their data. */
b4ns_listener_fn probe_client_announce;
b4ns_relay_fn probe_client_relay;

/* Call it once to begin, and then whenever the epoll set is readable. */
void probe_client_dispatch(struct probe_client *client);

/* The probe is not killed: it finishes the connections that it has. */
void probe_client_release(struct probe_client *client);
