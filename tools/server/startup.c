/* SPDX-License-Identifier: MIT */
/* All that can fail before there is a container. */
#include <fcntl.h>
#include <poll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/listen_socket.h"
#include "cli/runtime_dir.h"
#include "cli/settings.h"
#include "server.h"

#define START_MAX (64 << 20)
#define ID_TIMEOUT_MS 250
#define ID_RETRY_MS 5

/* The recorded settings point into it. */
static char *start_message;

static int adopt_settings(struct b4ns_policy *policy, const char *cursor, const char *end,
			  struct b4ns_error *error)
{
	while (cursor < end) {
		const char *fields[SETTING_FIELDS];

		for (size_t i = 0; i < SETTING_FIELDS; i++) {
			if (cursor >= end)
				return error_set(error, -EPROTO, "the policy is cut short");
			fields[i] = cursor;
			cursor += strlen(cursor) + 1;
		}

		int r = settings_adopt(policy, fields, error);

		if (r < 0)
			return r;
	}
	return 0;
}

static int read_policy(struct worker *worker, int sock, struct b4ns_error *error)
{
	struct server_start start = { 0 };
	int length = file_read(sock, START_MAX, &start_message);

	if (length == -EFBIG)
		return error_set(error, length, "the policy's settings and files are over 64 MiB");
	if (length < 0)
		return error_set(error, length, "cannot read the policy: %m");
	if ((size_t)length >= sizeof(start))
		memcpy(&start, start_message, sizeof(start));
	if (start.protocol != SERVER_PROTOCOL || start.length != length - sizeof(start))
		return error_set(error, -EPROTO, "the policy is cut short, or of another version");
	if (settings_new_policy(&worker->policy) < 0)
		return error_set(error, -ENOMEM, "%m");
	worker->keeper.channel.offered_traps = start.traps;
	return adopt_settings(worker->policy, start_message + sizeof(start), start_message + length,
			      error);
}

static int listen_for_id(struct channel *channel, const char *id, struct b4ns_error *error)
{
	struct listen_socket listener = { .sock = -1 };
	int64_t deadline = now_ms() + ID_TIMEOUT_MS;
	int r;

	if (!server_address(&listener.address, getenv("XDG_RUNTIME_DIR"), id))
		return error_set(error, -EINVAL, SERVER_NEEDS_RUNTIME_DIR);

	cleanup_close int directory = runtime_dir_open(NULL, error);

	if (directory < 0)
		return directory;
	/* The server of a container that is being restarted may still be exiting. */
	while ((r = listen_socket_bind(&listener)) == -EADDRINUSE && now_ms() < deadline)
		poll(NULL, 0, ID_RETRY_MS);
	channel->listener = listener.sock;
	channel->address = listener.address;
	if (r == -EADDRINUSE)
		return error_set(error, -EEXIST, "b4ns already serves a container '%.200s'", id);
	if (r < 0)
		return error_set(error, r, "cannot listen on %s: %m", listener.address.sun_path);
	return 0;
}

/* We make the pair, so that no child that the runtime forks meanwhile can hold our end open. */
static int open_channel(struct channel *channel, int sock)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	/* No copy is kept yet, so we see the hang-up if the runtime gives up. */
	cleanup_close int runtime_end = pair[1];

	channel->sock = pair[0];
	if (fcntl(channel->sock, F_SETFL, O_NONBLOCK) < 0)
		return -errno;
	return channel_offer(channel, sock, runtime_end);
}

int startup(struct serve_args *args, int sock, const char *id, struct b4ns_error *error)
{
	struct worker *worker = &args->worker;
	int r = read_policy(worker, sock, error);

	if (r < 0)
		return r;
	r = b4ns_check_kernel(error);
	if (r < 0)
		return r;
	r = id ? listen_for_id(&worker->keeper.channel, id, error) : 0;
	if (r < 0)
		return r;
	r = worker_reserve_ports(worker->policy, error);
	if (r < 0)
		return r;
	r = open_channel(&worker->keeper.channel, sock);
	return r < 0 ? error_set(error, r, "cannot answer the runtime: %m") : 0;
}
