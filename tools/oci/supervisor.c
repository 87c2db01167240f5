/* SPDX-License-Identifier: MIT */
/* Whether the host's supervisor is needed, and sending it a reservation. */
#include "supervisor.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/file.h"

#define ANSWER_SECONDS 30

/* Whether uid 0 here is one ordinary user outside: the map starts with "0 UID 1". */
static bool is_rootless(void)
{
	char map[64];
	char *cursor = map;

	if (geteuid() != 0 || file_read_head(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) <= 0)
		return false;

	unsigned long inside = strtoul(cursor, &cursor, 10);
	unsigned long outside = strtoul(cursor, &cursor, 10);
	unsigned long count = strtoul(cursor, &cursor, 10);

	return inside == 0 && outside != 0 && count == 1;
}

/*
 * A rootless engine's user namespace cannot own the host's network namespace, and NS_GET_USERNS
 * fails for an owner above the caller's. So if it succeeds, we are in RootlessKit's network.
 */
bool supervisor_is_needed(void)
{
	cleanup_close int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	cleanup_close int owner = ioctl(network, NS_GET_USERNS);

	return owner >= 0 && is_rootless();
}

static int connect_to(const struct sockaddr_un *address)
{
	const struct timeval timeout = { .tv_sec = ANSWER_SECONDS };
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (sock < 0 || setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    connect(sock, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -errno;
	return take_fd(&sock);
}

int connect_in_runtime_dir(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *directory = getenv("XDG_RUNTIME_DIR");

	if (!directory)
		return -ENOENT;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", directory, name);
	return connect_to(&address);
}

bool supervisor_is_listening(void)
{
	cleanup_close int sock = connect_in_runtime_dir(SUPERVISOR_SOCKET);

	return sock >= 0;
}

int supervisor_reserve(int *connection, const struct reservation *reservation,
		       struct b4ns_error *error)
{
	const char *directory = getenv("XDG_RUNTIME_DIR");
	struct reservation_answer answer;
	int sock = connect_in_runtime_dir(SUPERVISOR_SOCKET);

	if (sock == -ENOENT || sock == -ECONNREFUSED)
		return error_set(error, sock,
				 "this engine runs in a network namespace of its own, and no "
				 "supervisor on the host listens on %s/" SUPERVISOR_SOCKET
				 ": run `systemctl --user enable --now b4ns-supervisor.socket`, or "
				 "b4ns-supervisor",
				 directory);
	if (sock < 0)
		return error_set(error, sock, "cannot connect to %s/" SUPERVISOR_SOCKET ": %m",
				 directory);
	*connection = sock;
	if (fdpass_send(sock, reservation, sizeof(*reservation), NULL, 0) < 0 ||
	    recv(sock, &answer, sizeof(answer), MSG_WAITALL) != sizeof(answer))
		return error_set(error, -EPROTO,
				 "the supervisor on %s/" SUPERVISOR_SOCKET
				 " did not answer: see its "
				 "log, and restart it if it is older than b4ns-oci",
				 directory);
	if (!answer.traps)
		return error_set(error, -EINVAL, "%.*s", (int)sizeof(answer.error.message) - 1,
				 answer.error.message);
	return (int)answer.traps;
}
