/* SPDX-License-Identifier: MIT */
/* $XDG_RUNTIME_DIR/b4ns, which only its owner may write to. */
#pragma once

#include "b4ns.h"

/*
 * Opens it, or unless that is NULL a directory in it. Makes what is missing, and
 * follows no link.
 */
int runtime_dir_open(const char *subdirectory, struct b4ns_error *error);
