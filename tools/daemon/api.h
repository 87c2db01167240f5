/* SPDX-License-Identifier: MIT */
/* bypass4netnsd's REST interface. A request that waits for a supervisor is suspended meanwhile. */
#pragma once

#include "children.h"

/* Its entries in an array for poll. */
enum {
	API_LISTENER,
	API_CONNECTIONS,
	API_FDS,
};

struct api {
	struct MHD_Daemon *http;
	int sock;
	int64_t accept_after; /* when to try again after a failed accept, or 0 */
};

/* Serves on sock (consumed), from the caller's loop. Logs a failure. */
int api_start(struct api *api, int sock, struct children *children);
/* No request may be suspended. */
void api_stop(struct api *api);

/* Fills in API_FDS entries, and returns when to dispatch at the latest, or INT64_MAX. */
int64_t api_prepare_poll(const struct api *api, struct pollfd *fds);
void api_dispatch(struct api *api, const struct pollfd *fds);
