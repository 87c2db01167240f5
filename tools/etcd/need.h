/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdlib.h>

#include "log.h"

/* Ends the program if an allocation failed. The keys and the table outlast it. */
static inline void *need(void *allocated)
{
	if (allocated)
		return allocated;
	log_error("out of memory");
	exit(EXIT_FAILURE);
}
