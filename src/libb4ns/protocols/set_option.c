/* SPDX-License-Identifier: MIT */
/* Recording an option, and setting it from a copy where the kernel may not run the call. */
#include "set_option.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "request/as_caller.h"
#include "request/race.h"

#ifndef SO_RCVTIMEO_OLD
#define SO_RCVTIMEO_OLD SO_RCVTIMEO
#define SO_SNDTIMEO_OLD SO_SNDTIMEO
#endif

/* A namespace helper gets as much of this as is in use. */
struct option_copy {
	int level, name;
	_Alignas(struct timeval) char value[4096];
};

static int setsockopt_task(const int *fds, void *data, size_t length)
{
	const struct option_copy *copy = data;

	return or_errno(setsockopt(fds[0], copy->level, copy->name, copy->value,
				   length - offsetof(struct option_copy, value)));
}

static int record(const struct call *call, const struct option_call *option,
		  enum option_recording recording, const void *value, size_t length)
{
	struct socket_state *state;

	if (recording == RECORD_NEVER)
		return 0;

	int r = socket_state_get(call->container, call->sock, &state);
	if (r < 0)
		return r;

	const struct socket_option *known = option_find(option->level, option->recorded_name);
	if (known && known->kind == OPTION_WRITE_ONLY)
		r = socket_state_charge_write_only(call->container, 1);
	if (r == 0)
		r = b4ns_sockopts_record(&state->options, option->level, option->recorded_name,
					 value, length);
	if (r == -ENOBUFS && recording == RECORD_IF_ROOM) {
		state->options.write_only_lost = true;
		return 0;
	}
	return r;
}

/* Of the options that can redirect packets, only removal and kernel TLS are harmless. */
static bool is_allowed_on_host(const struct option_copy *copy, size_t length)
{
	if (copy->level == IPPROTO_TCP && copy->name == TCP_ULP)
		return length >= strlen("tls") && strcmp(copy->value, "tls") == 0;
	return length == 0;
}

/* Whether the value surely holds no pointer, which would be followed in the helper's memory. */
static bool can_be_copied(int level, int name, size_t length)
{
	const struct socket_option *known = option_find(level, name);

	if (known)
		return !known->has_pointer_or_fd;
	/* A pointer comes with a length, so it needs more than eight bytes. */
	if (length <= sizeof(uint64_t))
		return true;
	/* The multicast options end where netfilter's begin. */
	return (level == IPPROTO_IP || level == IPPROTO_IPV6) && name >= 0 &&
	       name <= MCAST_MSFILTER;
}

/* A 32-bit program's timeval has 32-bit members. Returns the new length. */
static size_t widen_timeval(struct option_copy *copy, size_t length)
{
	int32_t narrow[2];

	if (copy->level != SOL_SOCKET || length != sizeof(narrow) ||
	    (copy->name != SO_RCVTIMEO_OLD && copy->name != SO_SNDTIMEO_OLD))
		return length;
	memcpy(narrow, copy->value, sizeof(narrow));

	const long wide[] = { narrow[0], narrow[1] };
	memcpy(copy->value, wide, sizeof(wide));
	return sizeof(wide);
}

/* Returns the value's length. */
static int copy_value(const struct call *call, struct option_copy *copy)
{
	size_t length = (uint32_t)call->args[4];

	if (length >= sizeof(copy->value))
		return -EINVAL;
	if (!can_be_copied(copy->level, copy->name, length))
		return -ENOPROTOOPT;

	int r = call_read(call, call->args[3], copy->value, length);
	if (r < 0)
		return r;
	return (int)(call->socketcall ? widen_timeval(copy, length) : length);
}

static void undo_record(const struct call *call, struct b4ns_sockopts before)
{
	struct socket_state *state = call_socket_state(call);

	if (!state)
		return;
	before.write_only = state->options.write_only; /* the array may have been reallocated */
	state->options = before;
}

int set_option_from_copy(const struct call *call, const struct option_call *option,
			 enum option_recording recording)
{
	struct option_copy copy = { .level = option->level, .name = option->name };
	int length = copy_value(call, &copy);

	if (length < 0)
		return length;
	if (call->netns == NETNS_HOST && (option->traits & B4NS_SOCKOPT_REDIRECTS) &&
	    !is_allowed_on_host(&copy, length))
		return -EPERM;

	/* The record comes first, since it can be undone and the option cannot. */
	const struct socket_state *state = call_socket_state(call);
	const struct b4ns_sockopts before = state ? state->options : (struct b4ns_sockopts){ 0 };
	int r = record(call, option, recording, copy.value, length);
	if (r < 0)
		return r;

	const struct nshelper_job job = { .task = setsockopt_task,
					  .data = &copy,
					  .length = offsetof(struct option_copy, value) + length };
	r = as_caller_run(call, job);
	if (r < 0)
		undo_record(call, before);
	return r;
}

int set_option(const struct call *call, const struct option_call *option,
	       enum option_recording recording)
{
	/* What we record must be what the kernel gets, so the call is made from the same copy. */
	if (recording != RECORD_NEVER && (option->traits & B4NS_SOCKOPT_NEEDS_VALUE))
		return set_option_from_copy(call, option, recording);
	if (!option->is_harmless && !call_may_continue(call))
		return set_option_from_copy(call, option, recording);

	int r = record(call, option, recording, NULL, 0);
	return r < 0 ? r : CALL_CONTINUE;
}
