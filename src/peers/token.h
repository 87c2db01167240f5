/* SPDX-License-Identifier: MIT */
/*
 * Tokens name the files of a worker in a directory that one user's workers share.
 *
 * A worker takes a random token and holds a lock on TOKEN.lock. The other files with that token
 * count only while the lock is held, so those that a killed worker leaves behind do no harm. In the
 * peers' directory, the worker holds the lock until just before it releases its host ports.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/runtime_dir.h"

/* Where containers announce themselves to their peers. For runtime_dir_open. */
#define PEERS_DIR "neighbours"

struct token_file {
	char text[16 + sizeof(".json.new")];
};

/* A file's name: the token in hex, and a suffix such as ".lock". */
struct token_file token_file(uint64_t token, const char *suffix);

/* Takes a new token, which is never 0. Returns the descriptor that holds its lock. */
int token_acquire(int directory, uint64_t *token);

/* False also if that cannot be told, and errno is then neither 0 nor ENOENT. */
bool token_is_held(int directory, uint64_t token);

/* For the caller's own token, or for one that is no longer held. */
void token_remove_files(int directory, uint64_t token);
