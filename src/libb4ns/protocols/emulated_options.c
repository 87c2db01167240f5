/* SPDX-License-Identifier: MIT */
/*
 * The TCP and IP options of an emulated socket, which a Unix socket lacks.
 *
 * We store their values. For each setsockopt or getsockopt, a scratch TCP socket is given the
 * stored values, so that the kernel itself checks a new value and reports the rest.
 */
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/retry.h"
#include "emulated_tcp.h"
#include "publish/published.h"

static struct stored_option *find_stored(struct emulated_tcp *emulated, int level, int name)
{
	for (size_t i = 0; i < emulated->option_count; i++)
		if (emulated->options[i].level == level && emulated->options[i].name == name)
			return &emulated->options[i];
	return NULL;
}

/* The array is bounded, as it has at most one entry for each option of the table. */
static int store(struct emulated_tcp **emulated, const struct stored_option *option)
{
	struct stored_option *stored = find_stored(*emulated, option->level, option->name);

	if (!stored) {
		size_t count = (*emulated)->option_count + 1;
		struct emulated_tcp *grown =
			realloc(*emulated, sizeof(*grown) + count * sizeof(*option));

		if (!grown)
			return -ENOMEM;
		*emulated = grown;
		stored = &grown->options[grown->option_count++];
	}
	*stored = *option;
	return 0;
}

static int set(int sock, const struct stored_option *option)
{
	return or_errno(
		setsockopt(sock, option->level, option->name, option->value, option->length));
}

/* Only a value that the kernel accepts is stored. */
static int set_and_store(int scratch, struct emulated_tcp **emulated,
			 const struct stored_option *option)
{
	int r = set(scratch, option);

	return r < 0 ? r : store(emulated, option);
}

static bool get(int sock, const struct socket_option *option, struct stored_option *result)
{
	socklen_t length = sizeof(result->value);

	*result = (struct stored_option){ .level = option->level, .name = option->name };

	int r = retry_on_enomem(
		getsockopt(sock, option->level, option->name, result->value, &length));
	result->length = length;
	return r == 0;
}

/* It is never connected, and never leaves this process. */
static int new_scratch_socket(const struct call *call)
{
	return or_errno(socket(call->program_domain, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP));
}

/* Stores the options in which the call's TCP socket differs from a new one. */
static int copy_from_tcp(const struct call *call, const struct socket_state *state,
			 struct emulated_tcp **emulated)
{
	cleanup_close int scratch = new_scratch_socket(call);

	if (scratch < 0)
		return scratch;
	for (size_t i = 0; i < option_count; i++) {
		const struct socket_option *option = &option_table[i];
		struct stored_option actual, initial;

		if (!option_is_readable(option) || !option_needs_tcp(option->level, option->name) ||
		    !sockopts_may_have(state ? &state->options : NULL, i))
			continue;
		if (!get(call->sock, option, &actual) || !get(scratch, option, &initial) ||
		    memcmp(&actual, &initial, sizeof(actual)) == 0)
			continue;

		int r = set_and_store(scratch, emulated, &actual);
		if (r < 0)
			return r;
	}
	return 0;
}

int emulated_options_copy(const struct call *call, struct emulated_tcp **emulated)
{
	const struct socket_state *state = call_socket_state(call);

	if (!state || !state->emulated)
		return copy_from_tcp(call, state, emulated);
	for (size_t i = 0; i < state->emulated->option_count; i++) {
		int r = store(emulated, &state->emulated->options[i]);

		if (r < 0)
			return r;
	}
	return 0;
}

int emulated_options_apply(const struct emulated_tcp *emulated, int sock)
{
	for (size_t i = 0; i < emulated->option_count; i++) {
		int r = set(sock, &emulated->options[i]);

		if (r < 0)
			return r;
	}
	return 0;
}

static int new_scratch_socket_with_options(const struct call *call)
{
	cleanup_close int sock = new_scratch_socket(call);

	if (sock < 0)
		return sock;
	if (emulated_options_apply(call_socket_state(call)->emulated, sock) == -ENOMEM)
		return -ENOMEM;
	return take_fd(&sock);
}

/* The kernel refuses IPV6_V6ONLY once a socket has a port, but the scratch socket has none. */
static bool is_too_late(const struct call *call, const struct option_call *option)
{
	return option->level == IPPROTO_IPV6 && option->name == IPV6_V6ONLY &&
	       call->program_domain == AF_INET6 &&
	       (emulated_tcp_is_busy(call->sock) || published_find(call));
}

int emulated_tcp_setsockopt(struct call *call, struct option_call *option)
{
	if (!option_needs_tcp(option->level, option->name))
		return set_option(call, option, RECORD_ALWAYS);

	const struct socket_option *known = option_find(option->level, option->name);
	struct stored_option stored = { .level = option->level, .name = option->name };
	int length = (int)call->args[4];

	if (!known || !option_is_readable(known))
		return -ENOPROTOOPT;
	if (length < 0 || is_too_late(call, option))
		return -EINVAL;

	cleanup_close int scratch = new_scratch_socket_with_options(call);
	if (scratch < 0)
		return scratch;
	stored.length = MIN((size_t)length, sizeof(stored.value));

	int r = call_read(call, call->args[3], stored.value, stored.length);
	if (r < 0)
		return r;
	return set_and_store(scratch, &call_socket_state(call)->emulated, &stored);
}

int emulated_tcp_getsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2];
	uint8_t value[512] = { 0 };
	int room;

	/* The scratch socket is the host's, and an unknown option's value may hold a pointer. */
	if (!option_find(level, name) || (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE))
		return -ENOPROTOOPT;

	cleanup_close int scratch = new_scratch_socket_with_options(call);
	if (scratch < 0)
		return scratch;

	int r = call_read(call, call->args[4], &room, sizeof(room));
	if (r < 0)
		return r;
	if (room < 0)
		return -EINVAL;

	socklen_t length = MIN((size_t)room, sizeof(value));
	if (getsockopt(scratch, level, name, value, &length) < 0)
		return -errno;
	if (level == IPPROTO_TCP && name == TCP_INFO && emulated_tcp_is_busy(call->sock))
		value[offsetof(struct tcp_info, tcpi_state)] =
			call_socket_state(call)->has_peer ? TCP_ESTABLISHED : TCP_LISTEN;

	/* Some options answer a short buffer with the length that they need, and no value. */
	r = call_write(call, call->args[3], value, length <= (socklen_t)room ? length : 0);
	if (r < 0)
		return r;
	return call_write(call, call->args[4], &length, sizeof(length));
}
