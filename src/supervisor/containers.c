/* SPDX-License-Identifier: MIT */
/*
 * Which keeper gets a notify descriptor. Ids are unique only within one
 * runtime's state directory, so a container is an id and a network namespace.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fdpass.h"
#include "cli/log.h"
#include "engine/inspect.h"
#include "kill.h"
#include "supervisor.h"

#define SWEEP_INTERVAL_MS 500

struct container {
	struct container *next;
	pid_t keeper; /* 0 once it has ended: its worker may carry on */
	int channel;
	int network; /* -1 while it is only booked */
	unsigned traps;
	char *id;
	char *metadata;
};

static void container_free(struct container *container)
{
	close_fd(&container->channel);
	close_fd(&container->network);
	free(container->id);
	free(container->metadata);
	free(container);
}

/*
 * Stands for a process's network namespace. Unlike ns/net, this file is there
 * for a non-dumpable process too. Holding it with O_PATH keeps its inode number
 * from being reused, and does not keep the namespace alive.
 */
static int open_network(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/net/dev", pid);

	int network = or_errno(open(path, O_PATH | O_CLOEXEC));

	return network == -ENOENT ? -ESRCH : network;
}

static bool same_network(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_ino == second.st_ino;
}

static bool is_leaving(const struct container *container)
{
	struct pollfd hangup = { container->channel };

	return poll(&hangup, 1, 0) > 0;
}

/*
 * Returns how many containers match, and one of them. The id alone must do when
 * the network is unknown: crun sends no pid with an exec, and an exec'd process
 * may be gone already and have left a daemon.
 */
static size_t find(const struct supervisor *supervisor, const char *id, int network,
		   const struct container **found)
{
	size_t count = 0;

	for (const struct container *c = supervisor->containers; c; c = c->next) {
		if (c->network >= 0 && !strcmp(c->id, id) &&
		    (network < 0 || same_network(c->network, network)) && !is_leaving(c)) {
			*found = c;
			count++;
		}
	}
	return count;
}

/* The newest booking comes first: an older one is from a create that has failed. */
static struct container *find_booked(const struct supervisor *supervisor,
				     const struct assignment *wanted)
{
	struct container *c = supervisor->containers;

	while (c && (c->network >= 0 || strcmp(c->id, wanted->id) != 0 ||
		     strcmp(c->metadata, wanted->flags) != 0))
		c = c->next;
	return c;
}

/* Logs a refusal. -EPIPE is none: the keeper turns out to be leaving, so another is needed. */
static int pass_to_keeper(const struct container *container, const struct assignment *arrived)
{
	if (container->traps != arrived->first.traps ||
	    strcmp(container->metadata, arrived->flags) != 0)
		return log_failure(
			-EINVAL,
			"refused an exec: its seccomp profile differs from the container's");

	int r = fdpass_send(container->channel, &arrived->first, sizeof(arrived->first),
			    &arrived->fd, 1);

	if (r == -EPIPE || r == -ECONNRESET || r == -ECONNREFUSED)
		return -EPIPE;
	return r < 0 ? log_failure(r, "refused an exec: keeper %d does not take it: %m",
				   container->keeper)
		     : 0;
}

static _Noreturn void become_keeper(struct supervisor *supervisor, struct assignment *assignment,
				    int channel)
{
	supervisor_release(supervisor);

	int r = serve_container(supervisor->policy, &supervisor->reach, assignment, channel);

	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* network is consumed. */
static int start_keeper(struct supervisor *supervisor, struct assignment *assignment, int network)
{
	struct container *container = malloc(sizeof(*container));
	int pair[2] = { -1, -1 };

	if (!container) {
		close_fd(&network);
		return -ENOMEM;
	}
	*container = (struct container){ .next = supervisor->containers,
					 .network = network,
					 .traps = assignment->first.traps,
					 .id = strdup(assignment->id),
					 .metadata = strdup(assignment->flags) };

	int r = -ENOMEM;

	if (container->id && container->metadata)
		r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
					pair));
	container->channel = pair[0];
	if (r == 0)
		r = container->keeper = or_errno(fork());
	if (r > 0)
		supervisor->containers = container;
	else
		container_free(container);
	if (r == 0)
		become_keeper(supervisor, assignment, pair[1]);
	close_fd(&pair[1]);
	return r;
}

/* Fails unless a keeper has got the descriptor. An exec is foreign if its container is. */
static int admit(struct supervisor *supervisor, const struct b4ns_handover *handover, int notify,
		 bool *foreign)
{
	pid_t pid = b4ns_handover_pid(handover);
	cleanup_close int network = open_network(pid);
	struct assignment arrived = { .id = b4ns_handover_id(handover),
				      .flags = b4ns_handover_metadata(handover),
				      .under_engine =
					      bundle_is_an_engines(b4ns_handover_bundle(handover)),
				      .fd = notify,
				      .first = { pid, b4ns_handover_traps(handover) } };
	struct container *booked = find_booked(supervisor, &arrived);
	const struct container *container = NULL;
	size_t matches = find(supervisor, arrived.id, network, &container);
	int r;

	*foreign = !(matches == 1 ? container->traps : arrived.first.traps);
	if (matches > 1)
		return log_failure(-EEXIST,
				   "refused an exec: %zu containers have this id, and the runtime "
				   "does not say which it means: give them different ids",
				   matches);
	if (!matches && booked && network >= 0) {
		booked->traps = arrived.first.traps;
		if ((r = pass_to_keeper(booked, &arrived)) != -EPIPE) {
			booked->network = take_fd(&network);
			return r;
		}
	}
	if (matches && (r = pass_to_keeper(container, &arrived)) != -EPIPE)
		return r;
	r = network < 0 ? network : start_keeper(supervisor, &arrived, take_fd(&network));
	if (!pid)
		log_error("refused an exec: the runtime sent no pid, and this supervisor has no "
			  "worker for the container: restart the container");
	else if (r == -ESRCH)
		log_debug("already gone");
	else if (r < 0)
		log_failure(r, "refused: cannot start a worker: %m");
	return r;
}

void containers_admit(struct supervisor *supervisor, struct b4ns_handover *handover)
{
	cleanup_close int notify = b4ns_handover_take_fd(handover);
	bool foreign;

	log_set_container(b4ns_handover_id(handover));
	if (admit(supervisor, handover, notify, &foreign) < 0 && foreign)
		refusal_kill_later(notify);
	log_set_container(NULL);
	b4ns_handover_free(handover);
}

void containers_book(struct supervisor *supervisor, const struct reservation *booking,
		     int connection)
{
	struct assignment booked = { booking->id, booking->flags, booking, true, connection };

	log_set_container(booking->id);

	int r = start_keeper(supervisor, &booked, -1);

	if (r < 0)
		log_failure(r, "refused: cannot start a worker: %m");
	log_set_container(NULL);
	close(connection);
}

void containers_keeper_ended(struct supervisor *supervisor, pid_t pid, int status)
{
	struct container *c = supervisor->containers;

	while (c && c->keeper != pid)
		c = c->next;
	if (!c)
		return;
	c->keeper = 0;
	log_set_container(c->id);
	if (WIFSIGNALED(status))
		log_error("keeper %d died (%s), so no worker will be replaced: "
			  "restart the container",
			  pid, strsignal(WTERMSIG(status)));
	else
		log_debug("keeper %d has ended", pid);
	log_set_container(NULL);
}

/* An engine may stop a container without a word, and another may then want its ports. */
static void become_idle(struct supervisor *supervisor)
{
	b4ns_policy_unreserve(supervisor->policy);
	if (write(supervisor->idle_fd, "\2", 1) < 0)
		log_failure(-errno, "cannot write to --idle-fd: %m");
}

/* A worker that has lost its keeper is not our child, so no signal tells of its end. */
int64_t containers_sweep(struct supervisor *supervisor)
{
	bool had_any = supervisor->containers, has_orphans = false;

	for (struct container **link = &supervisor->containers, *c; (c = *link);) {
		if (!c->keeper && is_leaving(c)) {
			*link = c->next;
			container_free(c);
		} else {
			has_orphans |= !c->keeper;
			link = &c->next;
		}
	}
	if (had_any && !supervisor->containers && supervisor->idle_fd >= 0)
		become_idle(supervisor);
	return has_orphans ? now_ms() + SWEEP_INTERVAL_MS : INT64_MAX;
}

/* Unlike a signal, a message is not lost on a worker that is still starting. */
void containers_reload(const struct supervisor *supervisor)
{
	for (const struct container *c = supervisor->containers; c; c = c->next) {
		int r = fdpass_send(c->channel, &(struct order){ 0 }, sizeof(struct order), NULL,
				    0);

		if (r < 0 && !is_leaving(c))
			log_failure(r, "container %s: kept the old rules: keeper %d is stalled: %m",
				    c->id, c->keeper);
	}
}

void containers_release(struct supervisor *supervisor)
{
	while (supervisor->containers) {
		struct container *container = supervisor->containers;

		supervisor->containers = container->next;
		container_free(container);
	}
}
