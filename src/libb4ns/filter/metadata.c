/* SPDX-License-Identifier: MIT */
/* Writing and parsing the --traps= word of listenerMetadata. */
#include "metadata.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "traps.h"

#define TRAPS_FLAG "--traps="
#define SPACES " \t\n\v\f\r"

/* Profiles are stored, so these spellings and their order cannot change. */
struct traps_word traps_word(unsigned traps)
{
	struct traps_word word;

	snprintf(word.text, sizeof(word.text), TRAPS_FLAG "core%s%s%s%s%s%s%s",
		 traps & B4NS_TRAP_NAMES ? ",names" : "", traps & B4NS_TRAP_UNIX ? ",unix" : "",
		 traps & B4NS_TRAP_UDP ? ",udp" : "", traps & B4NS_TRAP_SOCKET ? ",socket" : "",
		 traps & B4NS_TRAP_DUP ? ",dup" : "", traps & B4NS_TRAP_EARLY ? ",early" : "",
		 traps & B4NS_TRAP_ACCEPT ? ",accept" : "");
	return word;
}

/* Accepts exactly the words that traps_word makes, and returns 0 for any other. */
static unsigned traps_of_word(const char *word, size_t length)
{
	for (unsigned traps = B4NS_TRAP_CORE; traps <= TRAPS_ALL; traps++) {
		const struct traps_word known = traps_word(traps);

		if ((traps & B4NS_TRAP_CORE) && strlen(known.text) == length &&
		    !memcmp(word, known.text, length))
			return traps;
	}
	return 0;
}

int traps_cut_word(char *metadata, struct b4ns_error *error)
{
	const char *word = metadata + strspn(metadata, SPACES);
	char *kept = metadata; /* where the next word that we keep goes */
	char *end = metadata;  /* of the last word that we kept */
	unsigned traps = 0;

	while (*word) {
		size_t length = strcspn(word, SPACES);
		size_t with_spaces = length + strspn(word + length, SPACES);

		if (strncmp(word, TRAPS_FLAG, strlen(TRAPS_FLAG)) == 0) {
			bool repeated = traps != 0;

			traps = traps_of_word(word, length);
			if (repeated || !traps)
				return error_set(
					error, -EINVAL,
					"listenerMetadata has an unknown or second record of its "
					"traps: make the profile again with this version of b4ns");
		} else {
			memmove(kept, word, with_spaces);
			end = kept + length;
			kept += with_spaces;
		}
		word += with_spaces;
	}
	*end = '\0';
	return (int)traps;
}
