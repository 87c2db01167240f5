/* SPDX-License-Identifier: MIT */
/* Waiting for a blocking connect in a protocol other than TCP, such as SCTP or vsock. */
#pragma once

#include <errno.h>
#include <sys/epoll.h>

#include "base/sock.h"
#include "request/call.h"

static inline int connect_read_result(struct call *call)
{
	int error = sock_get(call->sock, SOL_SOCKET, SO_ERROR);

	return error > 0 ? -error : error;
}

/* Takes the result of the connect that we made without blocking, and returns the handler's. */
static inline int connect_wait_if_in_progress(const struct call *call, int result)
{
	if (result != -EINPROGRESS && result != -EALREADY)
		return result;
	return call_wait(call, (struct wait_spec){ .resume = connect_read_result,
						   .events = EPOLLOUT,
						   .timeout_result = result });
}
