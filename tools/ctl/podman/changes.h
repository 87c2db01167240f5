/* SPDX-License-Identifier: MIT */
/* Changes to the user's files. Each is atomic, makes missing directories, and is printed. */
#pragma once

#include "setup.h"

int change_link(const char *path, const char *target, struct b4ns_error *error);
int change_file(const char *path, const char *text, struct b4ns_error *error);
/* Removes a file, a link or an empty directory, if it is there. */
int change_remove(const char *path, struct b4ns_error *error);
/* Removes the links of one of port_helpers, and their directories if those are then empty. */
int change_remove_helper(const struct setup *setup, const char *name, struct b4ns_error *error);
