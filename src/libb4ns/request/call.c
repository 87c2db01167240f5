/* SPDX-License-Identifier: MIT */
/* Copying a call's arguments, taking and classifying its socket, and replying. */
#include "call.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/retry.h"
#include "base/sock.h"
#include "restart.h"
#include "switch/notify.h"
#include "switch/switch.h"

#ifndef IPPROTO_MPTCP
#define IPPROTO_MPTCP 262
#endif

int call_read(const struct call *call, uint64_t address, void *buffer, size_t length)
{
	return b4ns_switch_read(call->container->sw, &call->request, address, buffer, length);
}

int call_write(const struct call *call, uint64_t address, const void *buffer, size_t length)
{
	/* A call that a signal has ended no longer owns its buffers. */
	if (!notify_is_valid(call->notify, call->request.id))
		return -ENOENT;
	return switch_write(call->container->sw, &call->request, address, buffer, length);
}

int call_write_address(const struct call *call, const struct address *address)
{
	const struct raw_address raw = address_to_raw(address, call->program_domain);
	int room;

	int r = call_read(call, call->args[2], &room, sizeof(room));
	if (r < 0)
		return r;
	if (room < 0)
		return -EINVAL;
	r = call_write(call, call->args[1], &raw.storage, MIN((socklen_t)room, raw.length));
	if (r < 0)
		return r;
	return call_write(call, call->args[2], &raw.length, sizeof(raw.length));
}

/* One getsockname gives both the domain and the local address. Some families lack the call. */
static int read_domain_and_local_address(struct call *call)
{
	struct raw_address name = { .length = sizeof(name.storage) };

	if (retry_on_enomem(getsockname(call->sock, &name.any, &name.length)) == 0)
		call->domain = name.any.sa_family;
	else
		call->domain = sock_get(call->sock, SOL_SOCKET, SO_DOMAIN);
	if (call->domain < 0)
		return call->domain;
	if (call_has_ip_socket(call) && !address_from_raw(&call->local, &name, call->domain))
		return -EPERM;
	return 0;
}

static int program_domain_of(const struct call *call)
{
	const struct socket_state *state =
		call->container->sockets.any_domain_changed ? call_socket_state(call) : NULL;

	return state && state->program_domain ? state->program_domain : call->domain;
}

static enum socket_kind kind_of(const struct call *call)
{
	if (call->domain == AF_UNIX && call->program_domain != AF_UNIX)
		return SOCKET_EMULATED_TCP;
	if (!call_has_ip_socket(call))
		return SOCKET_NON_IP;

	int protocol = sock_get(call->sock, SOL_SOCKET, SO_PROTOCOL);
	if (call->type == SOCK_STREAM && (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP))
		return SOCKET_TCP;
	if (call->type == SOCK_DGRAM && protocol == IPPROTO_UDP && call->container->has_udp)
		return SOCKET_UDP;
	return SOCKET_OTHER_IP;
}

int call_take_socket(struct call *call)
{
	close_fd(&call->sock);
	call->sock = switch_take(call->container->sw, call->notify, &call->request,
				 (int)call->args[0], &call->thread);
	if (call->sock < 0)
		return call->sock;
	call->type = sock_get(call->sock, SOL_SOCKET, SO_TYPE);
	if (call->type < 0)
		return call->type;

	int r = read_domain_and_local_address(call);
	if (r < 0)
		return r;
	call->program_domain = program_domain_of(call);
	call->kind = kind_of(call);
	/* An emulated socket leads to a file of the host, whichever namespace it was made in. */
	call->netns = call->kind == SOCKET_EMULATED_TCP ? NETNS_HOST : NETNS_OTHER;
	return call_has_ip_socket(call) ? netns_classify_socket(call) : 0;
}

static int copy_address(struct call *call)
{
	uint32_t length = (uint32_t)call->args[2];

	if (length > sizeof(call->address.storage))
		return -EINVAL;
	call->address.length = length;
	return call_read(call, call->args[1], &call->address.storage, length);
}

int call_take_socket_and_address(struct call *call)
{
	int address_error = copy_address(call);
	int r = call_take_socket(call);

	/*
	 * The kernel's order of errors: connect copies the address before it checks for a socket.
	 */
	if (address_error && (r == 0 || (r == -ENOTSOCK && call->syscall == SYSCALL_CONNECT)))
		r = address_error;
	if (r == -EPERM)
		container_log(
			call->container, LOG_WARNING,
			"cannot inspect thread %u, so its socket calls fail (it may run a file "
			"that it cannot read, or need b4ns-memopen)",
			call->request.pid);
	if (r < 0)
		return r;

	/* getaddrinfo begins with a netlink bind, so the runtime must start its DNS relay now. */
	if (call->domain == AF_NETLINK && call->container->netns.tell_runtime)
		netns_enter(call);
	return 0;
}

int call_continue_unless_shortage(int take_result)
{
	return error_is_shortage(take_result) ? take_result : CALL_CONTINUE;
}

bool call_clear_blocking(const struct call *call)
{
	return call_connect_can_block(call) && sock_blocks(call->sock) &&
	       sock_set_blocking(call->sock, false) == 0;
}

void call_restore_blocking(const struct call *call, bool was_blocking)
{
	if (was_blocking)
		sock_set_blocking(call->sock, true);
}

/*
 * If ADDFD also replies, the program runs while we still hold the socket. Its close would then not
 * be the last, and would leave the socket in its epoll sets. So we close our copy before we reply,
 * unless a signal could come in between and leave the program a descriptor that it never learns of.
 */
int call_give_socket(const struct call *call, int sock, bool cloexec)
{
	if (call->container->flags & B4NS_TRAP_KILLABLE)
		return notify_add_fd(call->notify, call->request.id, sock, cloexec);

	int r = notify_reply_fd(call->notify, call->request.id, sock, cloexec);
	return r < 0 ? r : CALL_ANSWERED;
}

int call_return_socket(const struct call *call, int sock, bool cloexec)
{
	cleanup_close int ours = sock;

	return call_give_socket(call, ours, cloexec);
}

void call_reply(struct call *call, int result)
{
	if (result != CALL_CONTINUE)
		result = restart_adjust_result(call, result);
	/* Before the reply, or the program's next close would not be the socket's last. */
	close_fd(&call->sock);
	if (result == CALL_PENDING || result == CALL_ANSWERED)
		return;

	int r = result == CALL_CONTINUE ? notify_continue(call->notify, call->request.id)
					: notify_reply(call->notify, call->request.id, result);
	restart_note_reply(call, result, r == 0);
}
