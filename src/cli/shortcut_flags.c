/* SPDX-License-Identifier: MIT */
#include "shortcut_flags.h"

struct shortcut_options shortcut_options = { .tracer = true };

const struct flag shortcut_flags[] = {
	{ "handle-c2c-connections", 0, FLAG_BOOL, &shortcut_options.neighbours, NULL,
	  "connect straight to the published ports of this\nuser's other containers" },
	{ "tracer", 0, FLAG_BOOL, &shortcut_options.tracer, NULL,
	  "only where their network lets a probe through\n(default: true)" },
	{ "multinode", 0, FLAG_BOOL, &shortcut_options.nodes, NULL,
	  "connect straight to containers on other nodes" },
	{ "multinode-etcd-address", 0, FLAG_TEXT, &shortcut_options.etcd_address, "URL[,URL...]",
	  "the etcd that the nodes share" },
	{ "multinode-host-address", 0, FLAG_TEXT, &shortcut_options.host_address, "ADDR",
	  "where other nodes reach this one" },
	{ "multinode-etcd-cacert", 0, FLAG_TEXT, &shortcut_options.cacert, "FILE",
	  "the authority that signed etcd's certificate" },
	{ "multinode-etcd-cert", 0, FLAG_TEXT, &shortcut_options.cert, "FILE",
	  "a client certificate for etcd" },
	{ "multinode-etcd-key", 0, FLAG_TEXT, &shortcut_options.key, "FILE", "its private key" },
	{ 0 },
};
