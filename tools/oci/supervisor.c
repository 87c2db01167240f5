/* SPDX-License-Identifier: MIT */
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
#include "base/fdpass.h"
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
	cleanup_close int fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
	char map[64] = "", *cursor = map;

	return geteuid() == 0 && read(fd, map, sizeof(map) - 1) > 0 &&
	       strtoul(cursor, &cursor, 10) == 0 && strtoul(cursor, &cursor, 10) != 0 &&
	       strtoul(cursor, &cursor, 10) == 1;
}

/*
 * A rootless engine cannot own the host's network namespace, and the kernel does
 * not reveal an owner above the caller. So one that it reveals is RootlessKit's.
 */
bool book_is_shared(void)
{
	cleanup_close int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	cleanup_close int owner = ioctl(network, NS_GET_USERNS);

	return owner >= 0 && is_rootless();
}

int book_locate(struct ticket *ticket, struct b4ns_error *error)
{
	cleanup_close int directory = runtime_dir_open(NULL, error);
	char name[32] = "supervisor";
	uint64_t token;

	if (directory < 0)
		return directory;
	if (!ticket->shared) {
		if (getrandom(&token, sizeof(token), 0) < 0)
			return describe_failure(error, -errno, "cannot name a socket: %m");
		snprintf(name, sizeof(name), "oci-%016" PRIx64, token);
	}
	ticket->listener.sun_family = AF_UNIX;
	if (snprintf(ticket->listener.sun_path, sizeof(ticket->listener.sun_path),
		     "%s/b4ns/%s.sock", getenv("XDG_RUNTIME_DIR"),
		     name) >= (int)sizeof(ticket->listener.sun_path))
		return describe_failure(error, -ENAMETOOLONG,
					"XDG_RUNTIME_DIR is too long for a socket: shorten it");
	return 0;
}

/* link is the supervisor's input and output: it says there that it is ready, and ends with it. */
static _Noreturn void become_supervisor(const char *program, const char *socket, int link, int log)
{
	if (dup2(link, STDIN_FILENO) >= 0 && dup2(link, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0 && chdir("/") == 0)
		execl(program, program, "--socket", socket, "--exit-fd=0", "--ready-fd=1",
		      "--default-config=false", NULL);
	log_failure(-errno, "cannot run %s: %m", program);
	_exit(EXIT_FAILURE);
}

static int start_supervisor(struct ticket *ticket, const char *bundle, struct b4ns_error *error)
{
	cleanup_free char *program = helper_find("b4ns-supervisor");
	cleanup_free char *path = text_format("%s/" LOG_NAME, bundle);
	char said[400] = "";
	int link[2];

	if (!program || !path)
		return describe_failure(error, -ENOENT,
					"b4ns-supervisor is missing: install it beside b4ns-oci");

	cleanup_close int log =
		open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (log < 0)
		return describe_failure(error, -errno, "cannot write %s: %m", path);

	int r = or_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link));

	if (r == 0) {
		ticket->lifeline = link[0];
		r = fork_detached();
		if (r == 0)
			become_supervisor(program, ticket->listener.sun_path, link[1], log);
		close(link[1]);
	}
	if (r < 0)
		return describe_failure(error, r, "cannot start b4ns-supervisor: %m");
	if (read(ticket->lifeline, said, 1) == 1)
		return 0;
	if (pread(log, said, sizeof(said) - 1, 0) <= 0)
		return describe_failure(error, -EIO, "b4ns-supervisor ended without a word");
	return describe_failure(error, -EIO, "%.*s", (int)strcspn(said, "\n"), said);
}

static int connect_to(const struct sockaddr_un *address)
{
	const struct timeval patience = { ANSWER_SECONDS };
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (sock < 0 ||
	    setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(sock, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -errno;
	return take_fd(&sock);
}

int book_connect(const char *name)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s",
		 getenv("XDG_RUNTIME_DIR") ?: "/dev/null", name);
	return connect_to(&address);
}

bool book_has_supervisor(void)
{
	cleanup_close int sock = book_connect("b4ns/supervisor.sock");

	return sock >= 0;
}

static int connect_to_supervisor(struct ticket *ticket, struct b4ns_error *error)
{
	int r = ticket->connection = connect_to(&ticket->listener);

	if (r >= 0)
		return 0;
	if (ticket->shared && (r == -ENOENT || r == -ECONNREFUSED))
		return describe_failure(
			error, r,
			"this engine runs in a network namespace of its own, and no "
			"supervisor on the host listens on %s: run `systemctl --user "
			"enable --now b4ns-supervisor.socket`, or b4ns-supervisor",
			ticket->listener.sun_path);
	return describe_failure(error, r, "cannot connect to %s: %m", ticket->listener.sun_path);
}

int book_worker(struct ticket *ticket, const char *bundle, const char *id, const char *flags,
		struct reservation booking, struct b4ns_error *error)
{
	struct reservation_answer answer;

	strcpy(booking.magic, RESERVATION_MAGIC);
	if (!memccpy(booking.id, id, '\0', sizeof(booking.id)))
		return describe_failure(error, -ENAMETOOLONG,
					"a container's id may have at most %zu bytes",
					sizeof(booking.id) - 1);
	if (!memccpy(booking.flags, flags, '\0', sizeof(booking.flags)))
		return describe_failure(error, -E2BIG,
					"the flags may have at most %zu bytes: put them in a file, "
					"and give --config FILE",
					sizeof(booking.flags) - 1);

	int r = ticket->shared ? 0 : start_supervisor(ticket, bundle, error);

	if (r >= 0)
		r = connect_to_supervisor(ticket, error);
	if (r < 0)
		return r;
	if (fdpass_send(ticket->connection, &booking, sizeof(booking), NULL, 0) < 0 ||
	    recv(ticket->connection, &answer, sizeof(answer), MSG_WAITALL) != sizeof(answer))
		return describe_failure(error, -EPROTO,
					"the supervisor on %s did not answer: see its log, and "
					"restart it if it is older than b4ns-oci",
					ticket->listener.sun_path);
	if (!answer.traps)
		return describe_failure(error, -EINVAL, "%.*s",
					(int)sizeof(answer.error.message) - 1,
					answer.error.message);
	return (int)answer.traps;
}

void book_close(struct ticket *ticket)
{
	close_fd(&ticket->connection);
	close_fd(&ticket->lifeline);
}
