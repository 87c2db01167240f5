/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Whether the kernel has chosen this thread to handle a pending signal. Ask at
 * intervals, with *sightings zero at first.
 */
bool signal_is_waiting(pid_t tid, unsigned *sightings);
