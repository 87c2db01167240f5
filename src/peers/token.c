/* SPDX-License-Identifier: MIT */
/* A token's lock is an open file description lock, which the kernel drops when its holder dies. */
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
	*token |= 1; /* in a struct shortcut, 0 stands for another node */

	/* It is locked before it gets its name, or another process could remove it as stale. */
	const struct token_file draft = token_file(*token, ".lock.new");
	const struct token_file final = token_file(*token, ".lock");
	const struct flock whole_file = { .l_type = F_WRLCK };
	cleanup_close int lock =
		openat(directory, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (lock < 0)
		return -errno;
	if (fcntl(lock, F_OFD_SETLK, &whole_file) < 0 ||
	    renameat(directory, draft.text, directory, final.text) < 0) {
		int r = -errno;

		unlinkat(directory, draft.text, 0);
		return r;
	}
	return take_fd(&lock);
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
	/* The lock goes first, so that a reader whom inotify wakes finds the token released. */
	static const char *const suffixes[] = { ".lock", ".sock", ".json.new", ".json",
						".denials" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		unlinkat(directory, token_file(token, suffixes[i]).text, 0);
}
