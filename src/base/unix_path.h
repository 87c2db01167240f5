/* SPDX-License-Identifier: MIT */
/*
 * The host's Unix sockets that a policy names, by absolute paths.
 *
 * The container may be able to write to their directories. A symbolic link put
 * there would lead us to any socket of the user's, so none is followed: the
 * policy resolved those that were there when it was made.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Opens any file with O_PATH, under these RESOLVE_ flags of openat2. */
int path_open(const char *path, uint64_t resolve);

/* Whether both lead to one file, and neither through a symbolic link. */
bool path_leads_straight(const char *given, const char *resolved);

/* -ELOOP: the path has a symbolic link. */
int path_connect(int sock, const char *path);

/*
 * Binds, replacing a stale socket file. -EADDRINUSE if any other file is there. Closes *made,
 * which may be -1, and sets it to an O_PATH descriptor of the new file.
 */
int path_bind(int sock, const char *path, int *made);

/* The inode number of such a descriptor, or 0. */
ino_t path_inode(int made);
/* For a replacement worker: opens *made again, if it is -1 and the file still has that inode. */
void path_recall(const char *path, ino_t inode, int *made);

/*
 * Removes a stale socket file, or the one that path_bind made (-1 for none), whose
 * socket may outlive its process for a moment. Returns 0 if path_bind would
 * now find room and permission.
 */
int path_clear(const char *path, int made);
