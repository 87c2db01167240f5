/* SPDX-License-Identifier: MIT */
/* An open file description lock (F_OFD_SETLK), because children share such a lock after fork. */
#include "instance_lock.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdint.h>

static int directory = -1;
static off_t offset;

/* Keepers of earlier versions hold the lock at this offset too, so the hash must not change. */
static off_t offset_for(const char *name)
{
	uint32_t hash = 0;

	for (const char *c = name; *c; c++)
		hash = hash * 16777619 + (unsigned char)*c;
	return hash / 2; /* off_t may have 32 bits, and is signed */
}

void instance_lock_take(const struct sockaddr_un *address)
{
	struct sockaddr_un copy = *address; /* dirname writes to its argument */

	offset = offset_for(basename(copy.sun_path));
	directory = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	struct flock lock = { .l_type = F_RDLCK, .l_start = offset, .l_len = 1 };

	fcntl(directory, F_OFD_SETLK, &lock);
}

/* Our own keepers share our open file description, whose lock F_OFD_GETLK does not report. */
bool instance_lock_held_by_others(void)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = offset, .l_len = 1 };

	return fcntl(directory, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
