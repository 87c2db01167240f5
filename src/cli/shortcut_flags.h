/* SPDX-License-Identifier: MIT */
/*
 * The supervisor's flags for container-to-container shortcuts, which b4nsd takes too and passes on.
 */
#pragma once

#include "flags.h"

struct shortcut_options {
	bool neighbours; /* to containers on this host */
	bool tracer;	 /* only after a probe has got through their network */
	bool nodes;	 /* to containers on other nodes, found through etcd */
	const char *etcd_address, *host_address, *cacert, *cert, *key;
};

extern struct shortcut_options shortcut_options;
extern const struct flag shortcut_flags[8 + 1];
