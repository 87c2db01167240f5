/* SPDX-License-Identifier: MIT */
/* The neighbours' listeners that the container may be able to reach, and the evidence for each. */
#pragma once

#include "packet.h"
#include "peers/announcement.h"

#define CANDIDATES_MAX 1024

/* Evidence outlasts one lost probe, and a new firewall rule still shows within 5 s. */
#define ROUND_MS 1500
#define EVIDENCE_MS (2 * ROUND_MS + 500)

struct candidate {
	struct announced entry;
	uint64_t owner;
	bool shares_mac; /* another neighbour announces this address and MAC */
	bool due;	 /* to be probed */
	struct syn syn;	 /* the last probe */
	int64_t probed_at;
	bool answered, witnessed;
	int64_t proven_until; /* 0 if it is no shortcut */
};

struct candidates {
	struct candidate *list;
	size_t count;
	bool changed; /* the shortcuts may differ from the last table */
};

/* Reads the announcements again. What is unchanged keeps its evidence, and the unproven are due. */
int candidates_read(struct candidates *candidates, int directory, const struct network *network);

/* Until 0 withdraws the shortcut. */
void candidates_prove(struct candidates *candidates, struct candidate *candidate, int64_t until);

/* Notes a SYN-ACK, or with a witness that neighbour's word. A probe needs both. */
void candidates_note(struct candidates *candidates, const struct syn *syn, const uint64_t *witness);

/* Withdraws what is too old, and returns when that is next needed, or INT64_MAX. */
int64_t candidates_expire(struct candidates *candidates, int64_t now);

/* Returns a sealed file with the table of shortcuts (peers.h). */
int candidates_table(const struct candidates *candidates);
