/* SPDX-License-Identifier: MIT */
/* The supervisor's flags for shortcuts, which b4nsd takes too and passes on. */
#pragma once

#include "flags.h"

struct shortcut_options {
	bool neighbours, tracer, nodes;
	const char *etcd_address, *host_address, *cacert, *cert, *key;
};

extern struct shortcut_options shortcut_options;
extern const struct flag shortcut_flags[8 + 1];
