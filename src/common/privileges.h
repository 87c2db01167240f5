/* SPDX-License-Identifier: MIT */
#pragma once

/* Gives up, for good, what a worker does not need. It never gains a capability. */
int privileges_drop(void);
