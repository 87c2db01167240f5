/* SPDX-License-Identifier: MIT */
#include "emulated_tcp.h"

#include <netinet/tcp.h>
#include <string.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "sockopts/option_table.h"
#include "sockopts/sockopts.h"

#define FIRST_MADE_UP_PORT 32768

struct stand_in *stand_in_empty(void)
{
	struct stand_in *stand_in = malloc(sizeof(*stand_in));

	if (stand_in)
		*stand_in = (struct stand_in){ .parked = { -1, -1 } };
	return stand_in;
}

void stand_in_free(struct stand_in *stand_in)
{
	for (size_t i = 0; stand_in && i < ARRAY_SIZE(stand_in->parked); i++)
		close_fd(&stand_in->parked[i]);
	free(stand_in);
}

bool stand_in_is_busy(int sock)
{
	return sock_has_peer(sock) || sock_get(sock, SOL_SOCKET, SO_ACCEPTCONN) > 0;
}

struct address stand_in_make_up_name(const struct call *call, bool v4)
{
	return (struct address){ ip_loopback(v4),
				 call->context->made_up_port++ | FIRST_MADE_UP_PORT };
}

/* There is at most one for each option of the table. */
static int note(struct stand_in **stand_in, const struct note *new)
{
	size_t i = 0;

	while (i < (*stand_in)->count && ((*stand_in)->notes[i].level != new->level ||
					  (*stand_in)->notes[i].name != new->name))
		i++;
	if (i == (*stand_in)->count) {
		struct stand_in *grown =
			realloc(*stand_in, sizeof(*grown) + (i + 1) * sizeof(*new));

		if (!grown)
			return -ENOMEM;
		grown->count++;
		*stand_in = grown;
	}
	(*stand_in)->notes[i] = *new;
	return 0;
}

static int set(int sock, const struct note *note)
{
	return or_errno(setsockopt(sock, note->level, note->name, note->value, note->length));
}

static bool get(int sock, struct note *note)
{
	socklen_t length = sizeof(note->value);
	bool known = retry_on_enomem(
			     getsockopt(sock, note->level, note->name, note->value, &length)) == 0;

	note->length = length;
	return known;
}

/* Notes those in which the call's TCP socket differs from a new one. */
static int note_options(const struct call *call, struct stand_in **stand_in,
			const struct socket_state *old)
{
	cleanup_close int scratch =
		or_errno(socket(call->shown, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP));
	int r = scratch < 0 ? scratch : 0;

	for (size_t i = 0; r == 0 && i < option_count; i++) {
		const struct socket_option *option = &option_table[i];
		struct note its = { option->level, option->name }, usual = its;

		if (option_is_readable(option) && option_needs_tcp(option->level, option->name) &&
		    sockopts_may_have(old ? &old->options : NULL, i) && get(call->sock, &its) &&
		    get(scratch, &usual) && memcmp(&its, &usual, sizeof(its)) != 0)
			r = set(scratch, &its) ?: note(stand_in, &its);
	}
	return r;
}

int stand_in_new(const struct call *call, int sock, struct socket_state **state)
{
	const struct socket_state *old = call_state(call);
	int r = call_track(call, sock, state);

	if (r < 0)
		return r;
	call->context->disguises = true;
	(*state)->shown = call->shown;
	(*state)->is_stand_in = true;
	(*state)->stand_in = stand_in_empty();
	if (!(*state)->stand_in)
		return -ENOMEM;
	if (!old || !old->stand_in)
		return note_options(call, &(*state)->stand_in, old);
	for (size_t i = 0; r == 0 && i < old->stand_in->count; i++)
		r = note(&(*state)->stand_in, &old->stand_in->notes[i]);
	return r;
}

int stand_in_apply(const struct stand_in *stand_in, int sock)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < stand_in->count; i++)
		r = set(sock, &stand_in->notes[i]);
	return r;
}

/* It is never connected, and never leaves this process. */
static int new_scratch(const struct call *call)
{
	cleanup_close int sock =
		or_errno(socket(call->shown, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP));
	bool starved = sock >= 0 && stand_in_apply(call_state(call)->stand_in, sock) == -ENOMEM;

	return starved ? -ENOMEM : take_fd(&sock);
}

int stand_in_setsockopt(const struct call *call)
{
	const struct socket_option *option = option_find((int)call->args[1], (int)call->args[2]);
	int length = (int)call->args[4];

	if (!option || !option_is_readable(option))
		return -ENOPROTOOPT;
	/* The scratch socket has no port, and so would allow it. */
	if (length < 0 ||
	    (option->level == IPPROTO_IPV6 && option->name == IPV6_V6ONLY &&
	     call->shown == AF_INET6 &&
	     (stand_in_is_busy(call->sock) || bindings_find(&call->context->bindings, call->sock))))
		return -EINVAL;

	struct note new = { option->level, option->name };
	new.length = (size_t)length < sizeof(new.value) ? (size_t)length : sizeof(new.value);

	cleanup_close int scratch = new_scratch(call);
	int r = scratch < 0 ? scratch : call_read(call, call->args[3], new.value, new.length);
	if (r == 0)
		r = set(scratch, &new);
	return r < 0 ? r : note(&call_state(call)->stand_in, &new);
}

int handle_getsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2], room;
	uint8_t value[512] = { 0 };

	int r = option_needs_tcp(level, name) ? call_take(call) : -ENOPROTOOPT;
	if (r < 0 || !call_has_stand_in(call))
		return call_pass_on(r);
	/* The scratch socket is the host's, and an unknown option's value may hold a pointer. */
	if (!option_find(level, name) || (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE))
		return -ENOPROTOOPT;

	cleanup_close int scratch = new_scratch(call);
	r = scratch < 0 ? scratch : call_read(call, call->args[4], &room, sizeof(room));
	if (r < 0 || room < 0)
		return r ?: -EINVAL;

	socklen_t length = (size_t)room < sizeof(value) ? (size_t)room : sizeof(value);
	if (getsockopt(scratch, level, name, value, &length) < 0)
		return -errno;
	if (level == IPPROTO_TCP && name == TCP_INFO && stand_in_is_busy(call->sock))
		value[offsetof(struct tcp_info, tcpi_state)] =
			call_state(call)->has_peer ? TCP_ESTABLISHED : TCP_LISTEN;
	r = call_write(call, call->args[3], value, length <= (socklen_t)room ? length : 0);
	return r < 0 ? r : call_write(call, call->args[4], &length, sizeof(length));
}
