/* SPDX-License-Identifier: MIT */
/* The bound on retries after ENOMEM. */
#include "retry.h"

#include <poll.h>
#include <stddef.h>

#define PAUSE_MS 10
#define ATTEMPTS 100

bool should_retry(int error, unsigned *attempts)
{
	if ((error != EINTR && error != ENOMEM) || ++*attempts >= ATTEMPTS)
		return false;
	if (error == ENOMEM)
		poll(NULL, 0, PAUSE_MS);
	return true;
}
