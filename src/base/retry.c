/* SPDX-License-Identifier: MIT */
#include "retry.h"

#include <poll.h>
#include <stddef.h>

#define PAUSE_MS 10

bool insist_again(void)
{
	if (errno != ENOMEM)
		return errno == EINTR;
	poll(NULL, 0, PAUSE_MS);
	return true;
}
