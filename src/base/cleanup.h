/* SPDX-License-Identifier: MIT */
/* Descriptors and memory that are released with their variable. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Any negative value stands for no descriptor, so a variable may hold a negative errno. */
static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

#define cleanup_close __attribute__((cleanup(close_fd)))
#define cleanup_free __attribute__((cleanup(free_pointer)))

/* Moves ownership out of a variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_pointer(variable)                                                                     \
	({                                                                                         \
		__typeof__(variable) taken_ = (variable);                                          \
		(variable) = NULL;                                                                 \
		taken_;                                                                            \
	})

#ifndef TEMP_FAILURE_RETRY /* musl */
#define TEMP_FAILURE_RETRY(call)                                                                   \
	({                                                                                         \
		long result_;                                                                      \
		while ((result_ = (call)) == -1 && errno == EINTR)                                 \
			;                                                                          \
		result_;                                                                           \
	})
#endif

/* The result of a libc call in our convention: itself, or a negative errno. */
static inline int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}
