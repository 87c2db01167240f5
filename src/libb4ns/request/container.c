/* SPDX-License-Identifier: MIT */
/* Logging on behalf of a container. */
#include "container.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void container_write_log(const struct container *container, int priority, const char *format, ...)
{
	char message[768];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	container->log.write(container->log.data, priority, message);
}

int container_at_limit(const struct container *container, int limit, const char *what)
{
	container_log(container, LOG_WARNING,
		      "calls fail with ENOBUFS until the container is within the limit of %d %s",
		      limit, what);
	return -ENOBUFS;
}
