/* SPDX-License-Identifier: MIT */
/*
 * The host's Unix sockets that the policy names.
 *
 * The container may be able to write to their directories. A symbolic link put
 * there would lead us to any socket of the user's, so none is followed: the
 * policy resolved those that were there when it was made.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether both lead to one file, and neither through a symbolic link. */
bool path_leads_straight(const char *given, const char *resolved);

/* -ELOOP: the path has a symbolic link. */
int path_connect(int sock, const char *path);

/*
 * Takes the place of a socket file that nothing is bound to. -EADDRINUSE for any
 * other file. *made, or -1, is replaced by a descriptor of the new one.
 */
int path_bind(int sock, const char *path, int *made);

/* For a successor, which gets `made` back if the file is still the same. The inode may be 0. */
ino_t path_inode(int made);
void path_recall(const char *path, ino_t inode, int *made);

/*
 * Removes such a file, or the one that path_bind made (-1 for none), whose
 * socket may outlive its process for a moment. Returns 0 if path_bind would
 * now find room and permission.
 */
int path_clear(const char *path, int made);
