/* SPDX-License-Identifier: MIT */
/* Having a namespace helper make a call with the caller's credentials, root and directory. */
#pragma once

#include "call.h"

/* Returns the job's result. A job with no descriptors gets the call's socket. */
int as_caller_run(const struct call *call, struct nshelper_job job);

/*
 * The same for a job whose data is the call's address. With a Unix socket the result may be
 * NSHELPER_BLOCKED, since a path can wait for a file system.
 */
int as_caller_run_on_address(const struct call *call, struct nshelper_job job);

/* Binds to the call's address. This too may give NSHELPER_BLOCKED. */
int as_caller_bind(const struct call *call, int sock);

/*
 * After NSHELPER_BLOCKED. `retry` runs the job again, and returns CALL_PENDING while it is blocked.
 */
int as_caller_wait(const struct call *call, call_handler *retry);

/* Whether a job with this address needs the caller's working directory. */
bool as_caller_needs_cwd(const struct call *call, const struct raw_address *address);
