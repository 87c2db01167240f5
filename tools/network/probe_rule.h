/* SPDX-License-Identifier: MIT */
/* The rule in an engine's namespace that reports and drops the probes of engine/syn_probe.h. */
#pragma once

#include "nftables.h"

/* Adds it to the caller's namespace, unless it is there. All containers share it, and it stays. */
int probe_rule_add(void);

/* Makes the rule that has been begun apply to probes alone. */
void probe_rule_match(struct nft *nft);
