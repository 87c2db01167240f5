/* SPDX-License-Identifier: MIT */
/* $XDG_RUNTIME_DIR/b4ns, which only its owner may write to. */
#pragma once

#include "b4ns.h"

/*
 * Opens the directory or, unless NULL, a subdirectory of it. Creates what is missing,
 * and follows no symbolic link below $XDG_RUNTIME_DIR.
 */
int runtime_dir_open(const char *subdirectory, struct b4ns_error *error);
