/* SPDX-License-Identifier: MIT */
/* The keeper's socket and its description of the container, and a supervisor's search for them. */
#include "adoption.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "base/fdpass.h"
#include "cli/listen_socket.h"
#include "cli/log.h"
#include "cli/runtime_dir.h"

#define SOCKET_PREFIX "keeper-"
#define ANSWER_SECONDS 2

/* Part of SERVER_PROTOCOL. */
struct description {
	int32_t pid;
	uint32_t traps;
	char texts[]; /* the id and the flags, each with a NUL */
};

struct socket_name {
	char text[32];
};

/* With a pid of 0, the start that all of this supervisor's names share. */
static struct socket_name socket_name(const char *supervisor, pid_t keeper)
{
	struct socket_name name;

	snprintf(name.text, sizeof(name.text), SOCKET_PREFIX "%08" PRIx32 "-%.0d",
		 (uint32_t)digest_add(0, supervisor, strlen(supervisor)), keeper);
	return name;
}

static int open_directory(void)
{
	struct b4ns_error ignored;
	struct stat st;

	/* After su, the variable may name the directory of another user. */
	if (stat(getenv("XDG_RUNTIME_DIR") ?: "", &st) < 0 || st.st_uid != geteuid())
		return -ENOENT;
	return runtime_dir_open(NULL, &ignored);
}

static bool locate(struct sockaddr_un *address, const char *name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	size_t length = snprintf(address->sun_path, sizeof(address->sun_path), "%s/b4ns/%s",
				 getenv("XDG_RUNTIME_DIR"), name);

	return length < sizeof(address->sun_path);
}

static int describe(int channel, const struct kept_container *container)
{
	size_t id_size = strlen(container->id) + 1, flags_size = strlen(container->flags) + 1;
	size_t size = sizeof(struct description) + id_size + flags_size;
	cleanup_free struct description *description = malloc(size);

	if (!description)
		return -ENOMEM;
	*description = (struct description){ .pid = container->pid, .traps = container->traps };
	memcpy(description->texts, container->id, id_size);
	memcpy(description->texts + id_size, container->flags, flags_size);
	return fdpass_send(channel, description, size, NULL, 0);
}

static int offer(struct channel *channel, const char *supervisor,
		 const struct kept_container *container)
{
	cleanup_close int directory = open_directory();
	struct listen_socket listener = { .sock = -1 };

	if (directory < 0)
		return directory;
	if (!locate(&listener.address, socket_name(supervisor, getpid()).text))
		return -ENAMETOOLONG;

	int r = describe(channel->sock, container);

	if (r < 0)
		return r;
	r = listen_socket_bind(&listener);
	if (r < 0) {
		close_fd(&listener.sock);
		return r;
	}
	channel->listener = listener.sock;
	channel->address = listener.address;
	return 0;
}

void adoption_offer(struct channel *channel, const char *supervisor,
		    const struct kept_container *container)
{
	int r = offer(channel, supervisor, container);

	if (r < 0)
		log_debug("a restarted supervisor will not find it in XDG_RUNTIME_DIR: %s",
			  strerror(-r));
}

static int fetch_channel(const struct sockaddr_un *address)
{
	const struct timeval timeout = { .tv_sec = ANSWER_SECONDS };
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (sock < 0 || setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    connect(sock, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -errno;

	cleanup_close int channel = -1;
	struct server_answer answer;
	size_t count = 1;
	int r = fdpass_receive(sock, &answer, sizeof(answer), &channel, &count, 0);

	if (r < 0)
		return r == -EAGAIN ? -ETIMEDOUT : r;
	if (r != sizeof(answer) || answer.protocol != SERVER_PROTOCOL || !count)
		return -EPROTO;
	return take_fd(&channel);
}

static int adopt_one(const struct sockaddr_un *address, adopt_fn *adopt, void *data)
{
	cleanup_close int channel = fetch_channel(address);

	if (channel < 0)
		return channel;

	ssize_t size = recv(channel, NULL, 0, MSG_PEEK | MSG_TRUNC);

	if (size <= (ssize_t)sizeof(struct description))
		return -EPROTO;

	/* With these NULs, both texts end whatever was sent. */
	cleanup_free struct description *description = calloc(1, size + 2);

	if (!description || recv(channel, description, size, MSG_PEEK) < 0)
		return -errno;

	const struct kept_container container = {
		.pid = description->pid,
		.traps = description->traps,
		.id = description->texts,
		.flags = description->texts + strlen(description->texts) + 1,
	};

	return adopt(data, &container, take_fd(&channel));
}

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

void adoption_find(const char *supervisor, adopt_fn *adopt, void *data)
{
	const struct socket_name ours = socket_name(supervisor, 0);
	struct sockaddr_un address;

	if (!getenv("XDG_RUNTIME_DIR") || !locate(&address, ""))
		return;

	DIR *listing = opendir(address.sun_path);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!starts_with(entry->d_name, SOCKET_PREFIX) || !locate(&address, entry->d_name))
			continue;
		listen_socket_remove_stale(address.sun_path);
		if (!starts_with(entry->d_name, ours.text))
			continue;

		int r = adopt_one(&address, adopt, data);

		/* These three mean that it has ended. */
		if (r < 0 && r != -ENOENT && r != -ECONNREFUSED && r != -ECONNRESET)
			log_warning("an exec or a reload will not reach the container of keeper %s "
				    "(%s): restart that container",
				    entry->d_name + strlen(ours.text), strerror(-r));
	}
	closedir(listing);
}
