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
	bool reported;	    /* its failure is in the log */
};

struct servers {
	struct server list[SERVERS_MAX];
	size_t count;
	const char *cacert, *cert, *key;
};

/* The files must be set by now. The servers point into text, which is cut up. */
int servers_parse(struct servers *servers, char *text, struct b4ns_error *error);
