/* SPDX-License-Identifier: MIT */
#include "runtime_service.h"

#include "api/context.h"

#define LOOPBACK_INTERFACE 1

void b4ns_context_set_service(struct b4ns_context *context, b4ns_service_fn *takes, void *data)
{
	context->service_takes = takes;
	context->service_data = data;
}

static bool is_concerned(const struct call *call)
{
	return call->context->service_takes && call->inet && call->place != PLACE_OTHER;
}

bool runtime_service_takes(struct call *call)
{
	const struct b4ns_context *context = call->context;
	struct address to;

	if (!is_concerned(call) || !(call->tcp || call->type == SOCK_DGRAM) ||
	    !address_from_raw(&to, &call->address, call->address.any.sa_family))
		return false;

	const struct b4ns_endpoint endpoint = address_to_endpoint(&to);

	if (!context->service_takes(context->service_data, &endpoint, call->type))
		return false;
	/* The program names an interface of the host's, or none if it has not found that. */
	if (IN6_IS_ADDR_LINKLOCAL(&to.ip))
		call->address.in6.sin6_scope_id = LOOPBACK_INTERFACE;
	return true;
}

void runtime_service_note_bind(const struct call *call)
{
	const struct b4ns_context *context = call->context;

	if (is_concerned(call) && call->type == SOCK_DGRAM)
		context->service_takes(context->service_data, NULL, SOCK_DGRAM);
}
