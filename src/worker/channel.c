/* SPDX-License-Identifier: MIT */
/* Receives and checks requests, and answers them. */
#include "channel.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/procfs.h"
#include "base/sock.h"
#include "cli/listen_socket.h"
#include "cli/log.h"
#include "cli/privileges.h"

void request_clear(struct request *request)
{
	for (size_t i = 0; i < REQUEST_FDS; i++)
		close_fd(&request->fds[i]);
}

/* For a socket pair, the peer is the process that made it. After a failure its pid is 0. */
static struct ucred peer_of(int sock)
{
	struct ucred peer = { .uid = (uid_t)-1 };
	socklen_t length = sizeof(peer);

	getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	return peer;
}

int request_receive(int sock, struct request *request)
{
	struct server_request *message = &request->message;
	size_t count = REQUEST_FDS;

	*request = (struct request){ .fds = { -1, -1, -1, -1 } };

	int r = fdpass_receive(sock, message, sizeof(*message), request->fds, &count, 0);

	/* ECONNRESET only says that the peer closed with data unread. Our own queue is intact. */
	if (r <= 0)
		return r == -ECONNRESET ? -EAGAIN : r;
	if (r != sizeof(*message) || message->protocol != SERVER_PROTOCOL)
		return -EPROTO;
	if (request->fds[REQUEST_FD_ROOT] >= 0)
		message->pid = peer_of(request->fds[REQUEST_FD_ANSWER]).pid;
	return 1;
}

int request_send(int sock, struct server_request message, int notify)
{
	message.protocol = SERVER_PROTOCOL;
	return fdpass_send(sock, &message, sizeof(message), &notify, notify < 0 ? 0 : 1);
}

/*
 * The shutdown reaches every copy of the socket, so no later answer can follow. If the kernel
 * refuses to pass the descriptor, an answer that says so still can.
 */
static int send_answer(int sock, struct server_answer *answer, int fd)
{
	answer->protocol = SERVER_PROTOCOL;

	int r = fdpass_send(sock, answer, sizeof(*answer), &fd, fd < 0 ? 0 : 1);

	if (r >= 0 || fd < 0)
		shutdown(sock, SHUT_WR);
	return r;
}

bool answer_send(int sock, int code, const struct b4ns_error *error)
{
	struct server_answer answer = { 0 };

	if (code < 0)
		answer.code = error_copy(&answer.error, code, error->message);
	return sock >= 0 && send_answer(sock, &answer, -1) >= 0;
}

int channel_offer(const struct channel *channel, int sock, int runtime_end)
{
	return send_answer(sock, &(struct server_answer){ .traps = channel->offered_traps },
			   runtime_end);
}

/* An exec is within the container's reach while it holds the notify descriptor and the channel. */
static int check_own_exec(const struct channel *channel, const struct server_request *exec,
			  struct b4ns_error *error)
{
	uint64_t caps = UINT64_MAX;

	if (exec->is_dumpable)
		return error_set(error, -EPERM,
				 "the container could trace this process: clear PR_SET_DUMPABLE "
				 "before it joins the namespaces");
	proc_status_number(exec->pid, "\nCapBnd:", 16, &caps);
	caps &= channel->forbidden_caps;
	if (caps)
		return error_set(
			error, -EPERM,
			"an exec may not have %s here: drop it from the bounding set first",
			caps & CAPABILITY(SYS_PTRACE) ? "CAP_SYS_PTRACE" : "CAP_NET_ADMIN");
	return 0;
}

static int check_exec(const struct channel *channel, const struct request *request,
		      struct b4ns_error *error)
{
	const struct server_request *exec = &request->message;

	if (exec->traps != channel->traps)
		return error_set(error, -EINVAL,
				 "its seccomp filter has other traps than the container's");

	/* A runtime may name the first process, which is free to leave; or one that has exited. */
	uint64_t netns = exec->pid == channel->pid ? 0 : proc_inode(exec->pid, "net/dev");

	if (netns && netns != channel->netns)
		return error_set(error, -EINVAL,
				 "process %d is not in the container's network namespace, and a "
				 "server has only one container",
				 exec->pid);
	return request->fds[REQUEST_FD_ROOT] < 0 ? 0 : check_own_exec(channel, exec, error);
}

/* A keeper that took any other descriptor would hand it to every worker, and each would fail. */
static bool is_notify_descriptor(int fd)
{
	return ioctl(fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &(uint64_t){ 0 }) < 0 && errno == ENOENT;
}

int channel_receive(const struct channel *channel, struct request *request)
{
	struct b4ns_error error;
	int r = request_receive(channel->sock, request);

	if (r <= 0)
		return r;
	if (request->message.kind == REQUEST_TRAPS) {
		channel_offer(channel, request->fds[0], -1);
		return -EAGAIN;
	}

	/* A supervisor, which wants no answer, has made its own checks. */
	int answer = request->fds[REQUEST_FD_ANSWER];

	if (answer < 0)
		return 1;
	if (!is_notify_descriptor(request->fds[REQUEST_FD_NOTIFY]))
		r = error_set(&error, -EBADF, "that is not a seccomp notify descriptor");
	else
		r = channel->pid ? check_exec(channel, request, &error) : 0;
	if (r == 0)
		return 1;
	answer_send(answer, r, &error);
	return -EAGAIN;
}

bool channel_accept(const struct channel *channel)
{
	cleanup_close int sock =
		or_errno(accept4(channel->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

	/* After EMFILE the listener stays readable. Refuse connections, and do not spin. */
	if (sock < 0 && sock != -EAGAIN && sock != -ECONNABORTED) {
		log_failure(sock, "it can no longer be found by its id: %m");
		shutdown(channel->listener, SHUT_RDWR);
		return false;
	}
	/* The socket is of the client's network namespace. A container may see our file too. */
	if (sock < 0 || channel->runtime_end < 0 || peer_of(sock).uid != geteuid() ||
	    sock_netns(sock) != sock_netns(channel->listener))
		return true;

	struct b4ns_error error;
	int r = channel_offer(channel, sock, channel->runtime_end);

	if (r < 0)
		answer_send(sock, error_set(&error, r, "cannot answer the runtime: %m"), &error);
	return true;
}

bool channel_shut_down(const struct channel *channel)
{
	char byte;

	/* A runtime would take a hang-up for our end, while we still have its ports. */
	shutdown(channel->sock, channel->offered_traps ? SHUT_RD : SHUT_RDWR);
	return recv(channel->sock, &byte, 1, MSG_PEEK) > 0;
}

void channel_release(struct channel *channel)
{
	close_fd(&channel->runtime_end);
	if (channel->listener < 0)
		return;
	close_fd(&channel->listener);
	listen_socket_remove_stale(channel->address.sun_path);
}
