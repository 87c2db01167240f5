/* SPDX-License-Identifier: MIT */
#include "token.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/cleanup.h"

struct neighbour_name neighbour_name(uint64_t token, const char *suffix)
{
	struct neighbour_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%s", token, suffix);
	return name;
}

int neighbour_join(int directory, uint64_t *token)
{
	if (getrandom(token, sizeof(*token), 0) < 0)
		return -errno;
	*token |= 1; /* 0 stands for another node */

	/* It gets its name once it is locked, or it could be swept away as a dead one's. */
	const struct neighbour_name draft = neighbour_name(*token, ".lock.new");
	cleanup_close int lock =
		openat(directory, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (lock < 0)
		return -errno;
	if (fcntl(lock, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0 &&
	    renameat(directory, draft.text, directory, neighbour_name(*token, ".lock").text) == 0)
		return take_fd(&lock);

	int r = -errno;

	unlinkat(directory, draft.text, 0);
	return r;
}

bool neighbour_is_alive(int directory, uint64_t token)
{
	cleanup_close int lock = openat(directory, neighbour_name(token, ".lock").text,
					O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock holder = { .l_type = F_RDLCK };

	if (lock < 0 || fcntl(lock, F_OFD_GETLK, &holder) < 0)
		return false;
	errno = 0;
	return holder.l_type != F_UNLCK;
}

void neighbour_remove(int directory, uint64_t token)
{
	/* The lock first: whoever is told that the announcement has gone must find it dead. */
	static const char *const suffixes[] = { ".lock", ".sock", ".json.new", ".json" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		unlinkat(directory, neighbour_name(token, suffixes[i]).text, 0);
}
