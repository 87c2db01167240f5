/* SPDX-License-Identifier: MIT */
#include "instance_lock.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdint.h>

static int directory = -1;
static uint32_t byte;

static short lock(int command, short type)
{
	struct flock range = { .l_type = type, .l_start = byte / 2, .l_len = 1 };

	return (short)(fcntl(directory, command, &range) < 0 ? F_UNLCK : range.l_type);
}

void lineage_join(const struct sockaddr_un *socket)
{
	struct sockaddr_un copy = *socket;

	for (const char *c = basename(copy.sun_path); *c; c++)
		byte = byte * 16777619 + (unsigned char)*c;
	directory = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	lock(F_OFD_SETLK, F_RDLCK);
}

/* Our own keepers have the same open file, whose lock does not count. */
bool lineage_has_orphans(void)
{
	return lock(F_OFD_GETLK, F_WRLCK) != F_UNLCK;
}
