/* SPDX-License-Identifier: MIT */
#include "modes.h"

struct modes modes = { .tracer = true };

const struct flag mode_flags[] = {
	{ "handle-c2c-connections", 0, FLAG_BOOL, &modes.neighbours, NULL,
	  "connect straight to the published ports of this\nuser's other containers" },
	{ "tracer", 0, FLAG_BOOL, &modes.tracer, NULL,
	  "only where their network lets a probe through\n(default: true)" },
	{ "multinode", 0, FLAG_BOOL, &modes.nodes, NULL,
	  "connect straight to containers on other nodes" },
	{ "multinode-etcd-address", 0, FLAG_TEXT, &modes.etcd_address, "URL[,URL...]",
	  "the etcd that the nodes share" },
	{ "multinode-host-address", 0, FLAG_TEXT, &modes.host_address, "ADDR",
	  "where other nodes reach this one" },
	{ "multinode-etcd-cacert", 0, FLAG_TEXT, &modes.cacert, "FILE",
	  "the authority that signed etcd's certificate" },
	{ "multinode-etcd-cert", 0, FLAG_TEXT, &modes.cert, "FILE",
	  "a client certificate for etcd" },
	{ "multinode-etcd-key", 0, FLAG_TEXT, &modes.key, "FILE", "its private key" },
	{ 0 },
};
