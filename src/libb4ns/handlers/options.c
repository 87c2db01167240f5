/* SPDX-License-Identifier: MIT */
/* setsockopt and getsockopt. protocols/set_option.h says when the kernel may set an option. */
#include <errno.h>

#include "handlers.h"
#include "protocols/udp_confine.h"
#include "publish/published.h"
#include "socket_ops.h"

static struct option_call describe_option(const struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2];
	unsigned traits = b4ns_sockopts_classify(level, name, NULL);
	bool withheld = call->container->has_udp && udp_option_is_withheld(level, name);

	return (struct option_call){
		.level = level,
		.name = name,
		.traits = traits,
		.is_harmless = !call->socketcall && !withheld && !(traits & B4NS_SOCKOPT_REDIRECTS),
		.recorded_name = name,
	};
}

/*
 * Only a filter that is not ours traps SO_REUSEADDR. That filter does not trap listen, for which
 * a published socket needs the option. So the socket keeps it, and we note the program's value.
 */
static int set_reuse_address(struct call *call)
{
	int value;

	if ((int)call->args[4] < (int)sizeof(value) ||
	    call_read(call, call->args[3], &value, sizeof(value)) < 0 || call_take_socket(call) < 0)
		return CALL_CONTINUE;

	struct binding *binding = published_find(call);
	if (!binding || !binding->rule || call->kind != SOCKET_TCP)
		return CALL_CONTINUE;
	binding->reuse_address = value != 0;
	return 0;
}

/* A switch reads such an option back from the socket, so only an emulated socket needs us. */
static int set_option_that_is_read_back(struct call *call, struct option_call *option)
{
	if (!(call->container->flags & B4NS_TRAP_UNIX) ||
	    !option_needs_tcp(option->level, option->name))
		return CALL_CONTINUE;

	int r = call_take_socket(call);
	if (r < 0 || call->kind != SOCKET_EMULATED_TCP)
		return call_continue_unless_shortage(r);
	return socket_ops[call->kind].setsockopt(call, option);
}

int handle_setsockopt(struct call *call)
{
	struct option_call option = describe_option(call);

	if (option.is_harmless && option.level == SOL_SOCKET && option.name == SO_REUSEADDR)
		return set_reuse_address(call);
	if (option.is_harmless && (option.traits & B4NS_SOCKOPT_READ_BACK))
		return set_option_that_is_read_back(call, &option);

	int r = call_take_socket(call);
	/* A thread that we cannot inspect gets no switch either, so it needs no record. */
	if (r == -EPERM && option.is_harmless)
		return CALL_CONTINUE;
	/* Any other socket could later be switched without the option. */
	if (r < 0)
		return r;
	return socket_ops[call->kind].setsockopt(call, &option);
}

/* It is trapped only for emulated TCP. On any socket it is harmless, so the kernel may run it. */
int handle_getsockopt(struct call *call)
{
	if (!option_needs_tcp((int)call->args[1], (int)call->args[2]))
		return CALL_CONTINUE;

	int r = call_take_socket(call);
	if (r < 0 || !socket_ops[call->kind].getsockopt)
		return call_continue_unless_shortage(r);
	return socket_ops[call->kind].getsockopt(call);
}
