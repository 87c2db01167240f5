/* SPDX-License-Identifier: MIT */
/* For a program that serves no container, and so may simply exit when memory runs out. */
#pragma once

#include <stdlib.h>

#include "log.h"

/* Wraps an allocation, and returns its result. */
__attribute__((returns_nonnull)) static inline void *exit_if_null(void *allocated)
{
	if (allocated)
		return allocated;
	log_error("out of memory");
	exit(EXIT_FAILURE);
}
