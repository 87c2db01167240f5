/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdlib.h>

#include "log.h"

/* The result of an allocation, for a program that serves no container and so may just exit. */
__attribute__((returns_nonnull)) static inline void *exit_if_null(void *allocated)
{
	if (allocated)
		return allocated;
	log_error("out of memory");
	exit(EXIT_FAILURE);
}
