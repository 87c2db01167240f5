/* SPDX-License-Identifier: MIT */
/* The order of a switch: prepare, inject and connect, then move what refers to the old socket. */
#include "replace.h"

#include "as_caller.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "switch/switch.h"
#include "tied_socket.h"

static int set_owner_task(const int *fds, void *owner, size_t length)
{
	(void)length;
	return or_errno(fcntl(fds[0], F_SETOWN_EX, owner));
}

static int set_owner_as_caller(void *call, int sock, const struct f_owner_ex *owner)
{
	return as_caller_run(call, (struct nshelper_job){ .task = set_owner_task,
							  .fds = &sock,
							  .fd_count = 1,
							  .data = owner,
							  .length = sizeof(*owner),
							  .any_groups = true });
}

/*
 * As a rule the socket is injected before it is connected. If a signal then restarts the call,
 * the restart finds this socket, and the server sees one connection and not two. Under
 * WAIT_KILLABLE_RECV there is no restart, so the handshake can run during the injection, unless
 * its SIGIO could arrive before the socket does.
 */
static bool may_connect_first(const struct call *call, const struct replacement *replacement,
			      const struct switch_op *op)
{
	return replacement->connect && !replacement->may_be_replaced_again &&
	       (call->container->flags & B4NS_TRAP_KILLABLE) && !(op->old_info.flags & O_ASYNC);
}

static void adopt_socket(struct call *call, const struct replacement *replacement)
{
	call->was_replaced = true;
	call->sock = replacement->sock;
	call->kind = replacement->kind;
	call->netns = replacement->netns;
	call->domain = replacement->domain;
	if (replacement->netns == NETNS_CONTAINER)
		sock_local(call->sock, &call->local);
}

int call_replace_socket(struct call *call, struct replacement replacement)
{
	struct switch_op op = { .notify = call->notify,
				.id = call->request.id,
				.thread = call->thread,
				.number = (int)call->args[0],
				.old = call->sock,
				.new = replacement.sock,
				.new_flags = replacement.netns == NETNS_HOST ? O_NONBLOCK : 0,
				.extra_flags = replacement.connect ? O_NONBLOCK : 0,
				.set_owner = set_owner_as_caller,
				.data = call };
	call->container->journal->replacing_id = call->request.id;

	int r = switch_prepare(call->container->sw, &op);
	bool connect_first = may_connect_first(call, &replacement, &op);

	if (r == 0 && !connect_first)
		r = switch_install(&op);
	if (r < 0) {
		close(replacement.sock);
		return r;
	}
	adopt_socket(call, &replacement);

	int result = 0;
	if (replacement.connect)
		result = replacement.connect(call, &call->destination,
					     !(op.old_info.flags & O_NONBLOCK));

	r = connect_first ? switch_install(&op) : 0;
	if (r < 0) {
		/* The program has no host socket, whatever became of this one. */
		close(op.old);
		call->netns = NETNS_OTHER;
		return r;
	}

	r = switch_finish(call->container->sw, &op);
	/* An interrupted call (ENOENT) gets no reply, but its restart must learn of the result. */
	return r < 0 && r != -ENOENT ? r : result;
}

int call_replay_options(const struct call *call, const struct socket_state *state, int sock,
			int domain)
{
	struct b4ns_error error;
	struct socket_state *tied =
		state && tied_socket_is_on_interface(call) ? call_socket_state(call) : NULL;

	if (tied)
		sockopts_forget_device(&tied->options);

	int r = sockopts_replay(state ? &state->options : NULL, domain, call->sock, sock, &error);

	if (r < 0)
		container_log(call->container, LOG_WARNING, "thread %u gets no host socket: %s",
			      call->request.pid, error.message);
	return r;
}
