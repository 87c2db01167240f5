/* SPDX-License-Identifier: MIT */
/*
 * The word in an OCI profile's listenerMetadata that records its traps, such as
 * "--traps=core,names". A filter cannot be read back, so this is how the listener learns of them.
 */
#pragma once

#include "b4ns.h"

struct traps_word {
	char text[64];
};

struct traps_word traps_word(unsigned traps);

/* Removes that word from metadata, and returns the traps that it names: 0 if there is none. */
int traps_cut_word(char *metadata, struct b4ns_error *error);
