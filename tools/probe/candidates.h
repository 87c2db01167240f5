/* SPDX-License-Identifier: MIT */
/*
 * A candidate is a peer's listener whose address is in one of this container's subnets. It is a
 * shortcut for as long as a recent check shows that the container really reaches it.
 */
#pragma once

#include "network.h"
#include "packet.h"
#include "peers/announcement.h"

#define CANDIDATES_MAX 1024

/* A shortcut outlasts one lost probe, and a new firewall rule still takes effect within 5 s. */
#define ROUND_MS 1500
#define SHORTCUT_LIFETIME_MS (2 * ROUND_MS + 500)

struct candidate {
	struct announced entry;
	uint64_t owner;	 /* the token of the peer that announced it */
	bool shares_mac; /* another peer announces the same address and MAC */
	bool due;	 /* to be checked */

	/* The last probe. */
	struct syn syn;
	int64_t probed_at;
	bool answered;	/* by a SYN-ACK */
	bool confirmed; /* by the owner */

	int64_t valid_until; /* 0 if it is no shortcut */
};

struct candidates {
	struct candidate *list;
	size_t count;
	bool changed; /* the shortcuts may differ from the last table that was sent */
};

/*
 * Reads the announcements again. An unchanged candidate keeps its state. All that are no shortcuts
 * become due.
 */
int candidates_read(struct candidates *candidates, int directory, const struct network *network);

void candidates_validate(struct candidates *candidates, struct candidate *candidate, int64_t until);
void candidates_withdraw(struct candidates *candidates, struct candidate *candidate);

/* A candidate is validated once its last probe has had both. */
void candidates_note_syn_ack(struct candidates *candidates, const struct syn *syn);
void candidates_note_confirmation(struct candidates *candidates, const struct syn *syn,
				  uint64_t sender);

/* Withdraws the shortcuts that have expired. Returns when the next will, or INT64_MAX. */
int64_t candidates_expire(struct candidates *candidates, int64_t now);

/* Returns a sealed memfd with the table of shortcuts (peers/shortcuts.h). */
int candidates_table(const struct candidates *candidates);
