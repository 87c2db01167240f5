/* SPDX-License-Identifier: MIT */
/* Choosing a container's supervisor, starting a private one, and sending the reservation. */
#include "supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/nsfs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/file.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/runtime_dir.h"
#include "detach.h"
#include "text.h"
#include "worker/reservation.h"

#define ANSWER_SECONDS 30
#define LOG_NAME "b4ns.log"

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
enum supervisor_kind supervisor_needed(void)
{
	cleanup_close int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	cleanup_close int owner = ioctl(network, NS_GET_USERNS);

	return owner >= 0 && is_rootless() ? SUPERVISOR_SHARED : SUPERVISOR_PRIVATE;
}

int supervisor_locate(struct supervisor_link *link, enum supervisor_kind kind,
		      struct b4ns_error *error)
{
	cleanup_close int directory = runtime_dir_open(NULL, error);
	char name[32] = "supervisor";
	uint64_t token;

	if (directory < 0)
		return directory;
	if (kind == SUPERVISOR_PRIVATE) {
		if (getrandom(&token, sizeof(token), 0) < 0)
			return error_set(error, -errno, "cannot name a socket: %m");
		snprintf(name, sizeof(name), "oci-%016" PRIx64, token);
	}
	link->kind = kind;
	link->address.sun_family = AF_UNIX;

	size_t length = snprintf(link->address.sun_path, sizeof(link->address.sun_path),
				 "%s/b4ns/%s.sock", getenv("XDG_RUNTIME_DIR"), name);

	if (length >= sizeof(link->address.sun_path))
		return error_set(error, -ENAMETOOLONG,
				 "XDG_RUNTIME_DIR is too long for a socket: shorten it");
	return 0;
}

/* The supervisor writes a byte to `control` when it is ready, and exits when that is closed. */
static _Noreturn void become_supervisor(const char *program, const char *socket, int control,
					int log)
{
	if (dup2(control, STDIN_FILENO) >= 0 && dup2(control, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0 && chdir("/") == 0)
		execl(program, program, "--socket", socket, "--exit-fd=0", "--ready-fd=1",
		      "--default-config=false", NULL);
	log_failure(-errno, "cannot run %s: %m", program);
	_exit(EXIT_FAILURE);
}

static int fork_supervisor(struct supervisor_link *link, const char *program, int log)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	link->exit_fd = pair[0];

	int r = fork_detached();

	if (r == 0)
		become_supervisor(program, link->address.sun_path, pair[1], log);
	close(pair[1]);
	return r;
}

/* If the supervisor exits instead, the first line of its log says why. */
static int wait_until_ready(const struct supervisor_link *link, int log, struct b4ns_error *error)
{
	char byte;
	char text[400] = "";

	if (read(link->exit_fd, &byte, 1) == 1)
		return 0;
	if (pread(log, text, sizeof(text) - 1, 0) <= 0)
		return error_set(error, -EIO, "b4ns-supervisor ended without a word");
	return error_set(error, -EIO, "%.*s", (int)strcspn(text, "\n"), text);
}

static int start_private(struct supervisor_link *link, const char *bundle, struct b4ns_error *error)
{
	cleanup_free char *program = helper_find("b4ns-supervisor");
	cleanup_free char *path = text_format("%s/" LOG_NAME, bundle);

	if (!program)
		return error_set(error, -ENOENT,
				 "b4ns-supervisor is missing: install it beside b4ns-oci");
	if (!path)
		return error_set(error, -ENOMEM, "%m");

	cleanup_close int log =
		open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (log < 0)
		return error_set(error, -errno, "cannot write %s: %m", path);

	int r = fork_supervisor(link, program, log);

	if (r < 0)
		return error_set(error, r, "cannot start b4ns-supervisor: %m");
	return wait_until_ready(link, log, error);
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
	cleanup_close int sock = connect_in_runtime_dir("b4ns/supervisor.sock");

	return sock >= 0;
}

static int open_connection(struct supervisor_link *link, struct b4ns_error *error)
{
	int r = connect_to(&link->address);

	if (link->kind == SUPERVISOR_SHARED && (r == -ENOENT || r == -ECONNREFUSED))
		return error_set(error, r,
				 "this engine runs in a network namespace of its own, and no "
				 "supervisor on the host listens on %s: run `systemctl --user "
				 "enable --now b4ns-supervisor.socket`, or b4ns-supervisor",
				 link->address.sun_path);
	if (r < 0)
		return error_set(error, r, "cannot connect to %s: %m", link->address.sun_path);
	link->connection = r;
	return 0;
}

static int send_reservation(const struct supervisor_link *link,
			    const struct reservation *reservation, struct b4ns_error *error)
{
	struct reservation_answer answer;

	if (fdpass_send(link->connection, reservation, sizeof(*reservation), NULL, 0) < 0 ||
	    recv(link->connection, &answer, sizeof(answer), MSG_WAITALL) != sizeof(answer))
		return error_set(error, -EPROTO,
				 "the supervisor on %s did not answer: see its log, and "
				 "restart it if it is older than b4ns-oci",
				 link->address.sun_path);
	if (!answer.traps)
		return error_set(error, -EINVAL, "%.*s", (int)sizeof(answer.error.message) - 1,
				 answer.error.message);
	return (int)answer.traps;
}

int supervisor_reserve(struct supervisor_link *link, const char *bundle, const char *id,
		       const char *flags, struct reservation *reservation, struct b4ns_error *error)
{
	int r;

	strcpy(reservation->magic, RESERVATION_MAGIC);
	if (!memccpy(reservation->id, id, '\0', sizeof(reservation->id)))
		return error_set(error, -ENAMETOOLONG,
				 "a container's id may have at most %zu bytes",
				 sizeof(reservation->id) - 1);
	if (!memccpy(reservation->flags, flags, '\0', sizeof(reservation->flags)))
		return error_set(error, -E2BIG,
				 "the flags may have at most %zu bytes: put them in a file, "
				 "and give --config FILE",
				 sizeof(reservation->flags) - 1);
	if (link->kind == SUPERVISOR_PRIVATE) {
		r = start_private(link, bundle, error);
		if (r < 0)
			return r;
	}
	r = open_connection(link, error);
	if (r < 0)
		return r;
	return send_reservation(link, reservation, error);
}

void supervisor_close(struct supervisor_link *link)
{
	close_fd(&link->connection);
	close_fd(&link->exit_fd);
}
