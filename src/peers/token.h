/* SPDX-License-Identifier: MIT */
/*
 * The directory in which one user's containers find each other:
 * $XDG_RUNTIME_DIR/b4ns/neighbours, mode 0700.
 *
 * Each worker takes a random token, and holds a lock on TOKEN.lock until just
 * before it lets its host ports go. Whatever is filed under a token counts only
 * while that lock is held, so a dead container's entry leads nowhere.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/runtime_dir.h"

#define PEERS_DIR "neighbours" /* for runtime_dir_open */

struct token_file {
	char text[16 + sizeof(".json.new")];
};

/* The token in hex, and a suffix such as ".lock". */
struct token_file token_file(uint64_t token, const char *suffix);

/* Takes a new token, and returns the descriptor that holds its lock. */
int token_acquire(int directory, uint64_t *token);
/* False also when it cannot tell; errno is then neither 0 nor ENOENT. */
bool token_is_held(int directory, uint64_t token);
/* Removes the token's files: one's own on leaving, or those of a dead one. */
void token_remove_files(int directory, uint64_t token);
