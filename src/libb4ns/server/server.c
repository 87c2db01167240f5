/* SPDX-License-Identifier: MIT */
/* The runtime's side of base/server_protocol.h. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/server_protocol.h"
#include "filter/filter.h"
#include "policy/policy.h"
#include "spawn.h"

#define HAS_ENDED SERVER_PROGRAM " has ended"

struct b4ns_server {
	int channel;
	unsigned traps;
	struct sock_fprog filter;
};

/* ---- Requests. All is async-signal-safe here. ---- */

/* Returns the answer's code. Unless `channel` is NULL, success brings one. */
static int receive_answer(int sock, unsigned *traps, int *channel, struct b4ns_error *error)
{
	struct server_answer answer = { 0 };
	size_t count = channel ? 1 : 0;
	int r = fdpass_receive(sock, &answer, sizeof(answer), channel, &count, MSG_WAITALL);

	if (r == 0 || r == -ECONNRESET)
		return error_copy(error, -EPIPE, HAS_ENDED " without an answer");
	if (r < 0)
		return error_copy_errno(error, r, "cannot read the answer of " SERVER_PROGRAM);
	if (r != sizeof(answer) || answer.protocol != SERVER_PROTOCOL)
		return error_copy(error, -EPROTO,
				  SERVER_PROGRAM " and libb4ns are of different versions: install "
						 "the same of both, and restart the container");
	if (answer.code < 0)
		return error_copy(error, answer.code, answer.error.message);
	if (traps)
		*traps = answer.traps;
	return 0;
}

static int send_request(int channel, struct server_request request, const int *fds, size_t count)
{
	request.protocol = SERVER_PROTOCOL;

	int r = fdpass_send(channel, &request, sizeof(request), fds, count);

	return r == -ECONNRESET ? -EPIPE : r;
}

/* Puts a socket for the answer in *answer_slot, which is one of fds, and waits for that answer. */
static int ask(int channel, struct server_request request, int *fds, size_t count, int *answer_slot,
	       unsigned *traps, struct b4ns_error *error)
{
	int pair[2];

	/* The server learns our pid and our network namespace from this socket too. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_copy_errno(error, -errno, "cannot make a socket to " SERVER_PROGRAM);

	cleanup_close int ours = pair[0];

	*answer_slot = pair[1];

	int r = send_request(channel, request, fds, count);

	close_fd(answer_slot);
	if (r == -EPIPE)
		return error_copy(error, r, HAS_ENDED);
	if (r < 0)
		return error_copy_errno(error, r, "cannot reach " SERVER_PROGRAM);
	return receive_answer(ours, traps, NULL, error);
}

int b4ns_server_attach(const struct b4ns_server *server, int notify_fd, unsigned traps, pid_t pid,
		       struct b4ns_error *error)
{
	if (pid < 0)
		return error_copy(error, -EINVAL, "a process id cannot be negative");

	bool is_own = pid == getpid();
	/* The server could not open our root: a runtime's process is often not dumpable. */
	cleanup_close int root = is_own ? open("/", O_PATH | O_CLOEXEC) : -1;
	const struct server_request request = {
		.kind = REQUEST_ATTACH,
		.is_dumpable = is_own && prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) == 1,
		.traps = traps,
		.pid = pid,
	};
	int fds[REQUEST_FDS] = {
		[REQUEST_FD_NOTIFY] = notify_fd,
		[REQUEST_FD_CHANNEL] = server->channel,
		[REQUEST_FD_ROOT] = root,
	};

	if (is_own && root < 0)
		return error_copy_errno(error, -errno, "cannot open the root directory");
	return ask(server->channel, request, fds, is_own ? REQUEST_FDS : REQUEST_FD_ROOT,
		   &fds[REQUEST_FD_ANSWER], NULL, error);
}

int b4ns_server_enter(const struct b4ns_server *server, unsigned flags, struct b4ns_error *error)
{
	unsigned traps = server->traps;

	if (flags & ~B4NS_NO_NEW_PRIVS)
		return error_copy(error, -EINVAL, "unknown flags");

	cleanup_close int notify = filter_load(&server->filter, &traps, flags, error);

	if (notify < 0)
		return notify;
	return b4ns_server_attach(server, notify, traps, getpid(), error);
}

int b4ns_server_stop(const struct b4ns_server *server)
{
	struct pollfd ended = { .fd = server->channel, .events = POLLIN };
	int r = send_request(server->channel, (struct server_request){ .kind = REQUEST_STOP }, NULL,
			     0);

	if (r < 0 && r != -EPIPE)
		return r;
	return TEMP_FAILURE_RETRY(poll(&ended, 1, -1)) < 0 ? -errno : 0;
}

/* ---- Getting a server ---- */

void b4ns_server_free(struct b4ns_server *server)
{
	if (!server)
		return;
	close_fd(&server->channel);
	free(server->filter.filter);
	free(server);
}

static void free_server(struct b4ns_server **server)
{
	b4ns_server_free(*server);
}

#define cleanup_server __attribute__((cleanup(free_server)))

/* Compiles the filter. The channel is still to be set. */
static int new_server(struct b4ns_server **server, unsigned traps, struct b4ns_error *error)
{
	*server = malloc(sizeof(**server));
	if (!*server)
		return error_set(error, -ENOMEM, "%m");
	**server = (struct b4ns_server){ .channel = -1, .traps = traps };
	return filter_compile(traps, &(*server)->filter, error);
}

/* Takes *channel if it succeeds. */
static int adopt_channel(struct b4ns_server **server, int *channel, unsigned traps,
			 struct b4ns_error *error)
{
	cleanup_server struct b4ns_server *made = NULL;
	int r = new_server(&made, traps, error);

	if (r < 0)
		return r;
	made->channel = take_fd(channel);
	*server = take_pointer(made);
	return 0;
}

static unsigned choose_traps(const struct b4ns_policy *policy)
{
	unsigned traps = b4ns_policy_traps(policy) | B4NS_TRAP_DUP | B4NS_TRAP_KILLABLE;

	/*
	 * This filter is apart from any of the runtime's, so their rules for socket cannot clash.
	 */
	if (policy->settings.early_sockets != EARLY_SOCKETS_OFF)
		traps |= B4NS_TRAP_EARLY;
	/* Rules must be in place before the first datagram, and a reload may bring some. */
	if (policy->egress.count || policy->settings.has_file)
		traps |= B4NS_TRAP_SOCKET;
	return traps;
}

static int send_all(int sock, const void *data, size_t length)
{
	for (size_t sent = 0; sent < length;) {
		int r = fdpass_send(sock, (const char *)data + sent, length - sent, NULL, 0);

		if (r < 0)
			return r;
		sent += r;
	}
	return 0;
}

static int send_policy(int sock, const struct b4ns_policy *policy, unsigned traps)
{
	const struct server_start start = {
		.protocol = SERVER_PROTOCOL,
		.traps = traps,
		.length = policy->history.length,
	};
	int r = send_all(sock, &start, sizeof(start));

	if (r < 0)
		return r;
	r = send_all(sock, policy->history.bytes, policy->history.length);
	if (r < 0)
		return r;
	return or_errno(shutdown(sock, SHUT_WR));
}

int b4ns_server_start(struct b4ns_server **server, struct b4ns_policy *policy, const char *id,
		      const char *const *options, struct b4ns_error *error)
{
	cleanup_server struct b4ns_server *made = NULL;
	unsigned traps = choose_traps(policy);

	if (policy->references > 1)
		return error_set(error, -EBUSY, "a context uses the policy: make a new one");
	b4ns_policy_unreserve(policy);

	cleanup_close int sock = spawn_server(id, options, error);

	if (sock < 0)
		return sock;

	int r = send_policy(sock, policy, traps);

	/* A server that has stopped reading has sent the reason. */
	if (r < 0 && r != -EPIPE && r != -ECONNRESET)
		return error_set(error, r, "cannot send the policy to " SERVER_PROGRAM ": %m");
	/* This takes about as long as the server does to start, so they run side by side. */
	r = new_server(&made, traps, error);
	if (r < 0)
		return r;
	r = receive_answer(sock, NULL, &made->channel, error);
	if (r < 0)
		return r;
	*server = take_pointer(made);
	return 0;
}

static int connect_to_server(const struct sockaddr_un *address)
{
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct ucred peer = { 0 };
	socklen_t length = sizeof(peer);

	if (sock < 0)
		return -errno;
	if (TEMP_FAILURE_RETRY(connect(sock, (const struct sockaddr *)address, sizeof(*address))) <
	    0)
		return errno == ENOENT || errno == ECONNREFUSED ? -ESRCH : -errno;
	if (getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return -errno;
	/* Another user's server would get our container's notify descriptor. */
	return peer.uid == geteuid() ? take_fd(&sock) : -EPERM;
}

int b4ns_server_find(struct b4ns_server **server, const char *id, struct b4ns_error *error)
{
	struct sockaddr_un address;

	if (!id)
		return error_set(error, -EINVAL, "a server without an id cannot be found");
	if (!server_address(&address, getenv("XDG_RUNTIME_DIR"), id))
		return error_set(error, -EINVAL, SERVER_NEEDS_RUNTIME_DIR);

	cleanup_close int sock = connect_to_server(&address);
	cleanup_close int channel = -1;
	unsigned traps = 0;

	if (sock < 0 && sock != -ESRCH)
		return error_set(error, sock, "cannot reach the server of container '%.200s': %m",
				 id);

	int r = sock < 0 ? sock : receive_answer(sock, &traps, &channel, error);

	if (r == -ESRCH || r == -EPIPE)
		return error_set(error, -ESRCH, "b4ns serves no container '%.200s'", id);
	if (r < 0)
		return r;
	return adopt_channel(server, &channel, traps, error);
}

int b4ns_server_from_fd(struct b4ns_server **server, int fd, struct b4ns_error *error)
{
	cleanup_close int channel = fd;
	unsigned traps = 0;
	int answer;

	if (fcntl(channel, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(error, -errno, "cannot use descriptor %d: %m", fd);

	int r = ask(channel, (struct server_request){ .kind = REQUEST_TRAPS }, &answer, 1, &answer,
		    &traps, error);

	if (r < 0)
		return r;
	return adopt_channel(server, &channel, traps, error);
}

int b4ns_server_fd(const struct b4ns_server *server)
{
	return server->channel;
}

unsigned b4ns_server_traps(const struct b4ns_server *server)
{
	return server->traps;
}

const struct sock_fprog *b4ns_server_filter(const struct b4ns_server *server)
{
	return &server->filter;
}
