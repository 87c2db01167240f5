/* SPDX-License-Identifier: MIT */
/* The other containers in a network namespace, as their status entries describe them. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "worker/status.h"

struct sharers {
	pid_t member;	/* the first process of one of them, or 0 if there are none */
	bool served;	/* another keeper has the very container that pid is the first process of */
	bool net_admin; /* one has CAP_NET_ADMIN */
	bool restricted;	 /* one has egress rules */
	bool other_rules;	 /* one has other rules of its own than `ours` */
	struct timespec read_at; /* when the directory had last changed */
};

/* Of the namespace that pid is in, or with pid 0 of the one whose nsfs file has that inode. */
void sharers_find(struct sharers *sharers, const struct status_traits *ours, pid_t pid,
		  ino_t netns);

/* The same, unless no entry has come or gone since the last time. */
void sharers_follow(struct sharers *sharers, const struct status_traits *ours, pid_t pid);

/* Whether a firewall holds egress rules in the network of a container that has this id. */
bool netns_members_have_firewall(const char *id);
