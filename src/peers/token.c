/* SPDX-License-Identifier: MIT */
#include "token.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/cleanup.h"

struct token_file token_file(uint64_t token, const char *suffix)
{
	struct token_file name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%s", token, suffix);
	return name;
}

int token_acquire(int directory, uint64_t *token)
{
	if (getrandom(token, sizeof(*token), 0) < 0)
		return -errno;
	*token |= 1; /* 0 stands for another node */

	/* It gets its name once it is locked, or it could be swept away as a dead one's. */
	const struct token_file draft = token_file(*token, ".lock.new");
	cleanup_close int lock =
		openat(directory, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (lock < 0)
		return -errno;
	if (fcntl(lock, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0 &&
	    renameat(directory, draft.text, directory, token_file(*token, ".lock").text) == 0)
		return take_fd(&lock);

	int r = -errno;

	unlinkat(directory, draft.text, 0);
	return r;
}

bool token_is_held(int directory, uint64_t token)
{
	cleanup_close int lock = openat(directory, token_file(token, ".lock").text,
					O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock holder = { .l_type = F_RDLCK };

	if (lock < 0 || fcntl(lock, F_OFD_GETLK, &holder) < 0)
		return false;
	errno = 0;
	return holder.l_type != F_UNLCK;
}

void token_remove_files(int directory, uint64_t token)
{
	/* The lock first: whoever is told that the announcement has gone must find it dead. */
	static const char *const suffixes[] = { ".lock", ".sock", ".json.new", ".json" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		unlinkat(directory, token_file(token, suffixes[i]).text, 0);
}
