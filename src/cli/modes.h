/* SPDX-License-Identifier: MIT */
/* The supervisor's flags for shortcuts, which b4nsd takes too and passes on. */
#pragma once

#include "flags.h"

struct modes {
	bool neighbours, tracer, nodes;
	const char *etcd_address, *host_address, *cacert, *cert, *key;
};

extern struct modes modes;
extern const struct flag mode_flags[8 + 1];
