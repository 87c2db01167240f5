/* SPDX-License-Identifier: MIT */
/* A neighbours' directory for a group of tests. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "base/address.h"
#include "peers/token.h"
#include "unit.h"

static char directory_path[] = "/tmp/b4ns-unit-XXXXXX";
static int directory;

static inline int make_directory(void **state)
{
	if (drop_root(state) < 0 || !mkdtemp(directory_path))
		return -1;
	directory = open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return directory < 0 ? -1 : 0;
}

static inline int remove_file(const char *path, const struct stat *st __attribute__((unused)),
			      int type __attribute__((unused)),
			      struct FTW *where __attribute__((unused)))
{
	return remove(path);
}

static inline int remove_directory(void **state __attribute__((unused)))
{
	return nftw(directory_path, remove_file, 2, FTW_DEPTH | FTW_PHYS);
}

/* Returns the lock that keeps a new neighbour alive. */
static inline int join(uint64_t *token)
{
	int lock = token_acquire(directory, token);

	assert_true(lock >= 0);
	return lock;
}
