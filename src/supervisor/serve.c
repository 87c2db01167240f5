/* SPDX-License-Identifier: MIT */
/* A keeper of the supervisor from the fork on, and then each of its workers. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "cleanup.h"
#include "fdpass.h"
#include "flags.h"
#include "log.h"
#include "refusal.h"
#include "supervisor.h"
#include "worker.h"

static int check_traps(unsigned needed, unsigned traps, struct b4ns_error *error)
{
	static const struct {
		unsigned trap;
		const char *user;
	} uses[] = {
		{ B4NS_TRAP_UDP, "--udp" },
		{ B4NS_TRAP_UNIX, "a unix: path" },
		{ B4NS_TRAP_NAMES, "a published port, a route or a shortcut" },
	};

	/* Under a foreign profile, sockets show the host's names, and work. */
	if (!(traps & B4NS_TRAP_CORE))
		needed &= ~B4NS_TRAP_NAMES;
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (uses[i].trap & needed & ~traps)
			return describe_failure(
				error, -EINVAL,
				"its seccomp profile lacks a trap that %s needs: print it again "
				"with the supervisor's flags and --print-profile=BASE, with the "
				"container's own flags in BASE's listenerMetadata",
				uses[i].user);
	return 0;
}

static int serve(struct worker *worker, struct neighbourhood *hood, unsigned traps)
{
	if (!(traps & B4NS_TRAP_CORE) && !worker->keeper.replaces)
		log_warning(
			"its seccomp profile is not b4ns's, so side doors to the host's network "
			"are open: use one from --print-profile");
	return worker_serve(worker, &(struct watch){ hood->events, neighbourhood_attend, hood });
}

/* Takes the ports, and tells whoever booked how that went. r is the outcome so far. */
static int answer_booking(int connection, int r, struct b4ns_policy *policy, unsigned traps,
			  struct b4ns_error *error)
{
	if (r >= 0)
		r = worker_reserve_ports(policy, error);

	const struct booking_answer answer = { r < 0 ? 0 : B4NS_TRAP_CORE | traps, *error };

	fdpass_send(connection, &answer, sizeof(answer), NULL, 0);
	return r;
}

/* Exchanges the booking's connection for the first hand-over. -ESRCH: there will be none. */
static int await_container(struct assignment *assignment, int channel, bool *reload)
{
	cleanup_close int connection = take_fd(&assignment->fd);
	struct pollfd fds[] = { { channel, POLLIN }, { connection, POLLIN } };

	for (;;) {
		size_t count = 1;

		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 && errno == EINTR)
			continue;
		if (fdpass_receive(channel, &assignment->first, sizeof(assignment->first),
				   &assignment->fd, &count, 0) <= 0)
			return -ESRCH;
		if (count)
			return 0;
		*reload = true;
	}
}

int serve_container(struct b4ns_policy *policy, const struct reach *reach,
		    struct assignment *assignment, int channel)
{
	struct worker worker = { policy, { channel, -1 } };
	struct neighbourhood hood;
	struct b4ns_error error = { "" };
	int served = 0, r = worker_detach(&error);

	if (r >= 0)
		r = flags_parse_metadata(assignment->flags,
					 assignment->booked ? BOOKING_SYSCTL : SOURCE_METADATA,
					 policy, &error);

	unsigned needed = b4ns_policy_traps(policy) | reach_traps(reach);

	if (assignment->booked)
		r = answer_booking(assignment->fd, r, policy, needed, &error)
			    ?: await_container(assignment, channel, &worker.reload);

	pid_t pid = assignment->first.pid;
	unsigned traps = assignment->first.traps;
	const struct status_subject container = { pid, traps, assignment->id };
	cleanup_close int foreign = traps || !pid ? -1 : fcntl(assignment->fd, F_DUPFD_CLOEXEC, 0);

	if (r >= 0)
		r = check_traps(needed, traps, &error);
	if (r >= 0)
		r = neighbourhood_open(&hood, pid, &error);
	if (r >= 0)
		r = worker_start(&worker, &container, take_fd(&assignment->fd), &error);
	close_fd(&assignment->fd);
	if (r >= 0 && flag_dns && (r = dns_for_container(&worker.dns, worker.context)) < 0)
		describe_failure(&error, r, "cannot start the DNS relay: %m");
	if (r >= 0) {
		r = neighbourhood_join(&hood, worker.context, reach, &error);
		if (r >= 0) {
			close_fd(&foreign);
			served = serve(&worker, &hood, traps);
		}
		neighbourhood_leave(&hood);
	}
	worker_release(&worker);
	if (r < 0 && worker.keeper.replaces)
		return log_failure(r, "cannot replace the worker: %s", error.message);
	if (r == -ESRCH) {
		log_debug("already gone");
		return 0;
	}
	if (r >= 0)
		return served;
	log_error("refused: %s", error.message);
	shutdown(channel, SHUT_RDWR);
	if (foreign >= 0)
		refusal_kill(foreign);
	return r;
}
