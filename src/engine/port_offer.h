/* SPDX-License-Identifier: MIT */
/*
 * How b4ns-ports offers the TCP ports of an engine's forwarder to b4ns-oci, on a stream socket that
 * is named for the container's network namespace.
 *
 * Each connection gets a struct port_offer, and the values. If there are any, the taker may send
 * requests of one byte, and gets a struct port_answer to each: PORTS_RELEASE and then
 * PORTS_CONFIRM, or at any point PORTS_REFUSE. Hanging up before that refuses too. One that
 * has confirmed keeps the connection while its container runs, and until then nobody else is
 * offered the ports.
 */
#pragma once

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>

#include "b4ns.h"

/* An upgrade may put different versions at the two ends. */
#define PORT_OFFER_PROTOCOL 1
#define PORT_OFFER_TIMEOUT_SECONDS 15 /* for each message */

struct port_offer {
	uint32_t protocol;
	uint32_t length;      /* of the values of `forward` that follow, each with its NUL */
	char netns[PATH_MAX]; /* as the engine named it to the forwarder */
	char note[256];	      /* which ports are not on offer, and why, or "" */
};

enum port_request {
	PORTS_RELEASE = 'r', /* stop the forwarder; answered once the ports are free */
	PORTS_CONFIRM = 'c', /* they are reserved; answered once it runs without them */
	PORTS_REFUSE = 'x',  /* answered once it runs with them */
};

struct port_answer {
	int32_t code; /* 0, or a negative errno */
	struct b4ns_error error;
};

/* False without a usable XDG_RUNTIME_DIR, or if the path leads nowhere. */
static inline bool port_offer_address(struct sockaddr_un *address, const char *netns)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");
	struct stat st;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!runtime_dir || *runtime_dir != '/' || stat(netns, &st) < 0)
		return false;

	size_t length =
		snprintf(address->sun_path, sizeof(address->sun_path),
			 "%s/b4ns/ports-%" PRIu64 ".sock", runtime_dir, (uint64_t)st.st_ino);

	return length < sizeof(address->sun_path);
}

static inline bool port_offer_set_timeouts(int sock)
{
	const struct timeval timeout = { .tv_sec = PORT_OFFER_TIMEOUT_SECONDS };

	return setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
	       setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0;
}
