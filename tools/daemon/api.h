/* SPDX-License-Identifier: MIT */
/* bypass4netnsd's REST interface. A request that waits for a supervisor is suspended meanwhile. */
#pragma once

#include <microhttpd.h>

#include "children.h"

/* Serves on sock (consumed), from the caller's loop: see MHD_run(). NULL on failure. */
struct MHD_Daemon *api_start(int sock, struct children *children);
