/* SPDX-License-Identifier: MIT */
/* The members of the etcd cluster, as --endpoints names them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "b4ns.h"

#define SERVERS_MAX 16

struct server {
	const char *name;   /* as it was given */
	char *url;	    /* ends with a slash */
	const char *socket; /* the path of a Unix socket, or NULL */
	bool failure_logged;
};

struct servers {
	struct server list[SERVERS_MAX];
	size_t count;
	const char *cacert, *cert, *key;
};

/* Set cacert, cert and key first. text is split in place, and the servers point into it. */
int servers_parse(struct servers *servers, char *text, struct b4ns_error *error);
