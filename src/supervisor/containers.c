/* SPDX-License-Identifier: MIT */
/* Decides which keeper gets a notify descriptor, and forks new keepers. */
#include "containers.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "adoption.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/same_file.h"
#include "cli/log.h"
#include "engine/inspect.h"
#include "serve/kill.h"
#include "start.h"
#include "supervisor.h"
#include "worker/channel.h"

#define SWEEP_INTERVAL_MS 500

struct container {
	struct container *next;
	pid_t keeper;  /* 0 once it has exited, though its worker may carry on */
	int channel;   /* to the keeper, for a struct server_request */
	int netns_id;  /* see open_netns_id; or negative */
	bool reserved; /* its hand-over has not come yet */
	bool adopted;  /* from an earlier supervisor, so its keeper is not our child */
	unsigned traps;
	char *id;
	char *flags;
};

static void container_free(struct container *container)
{
	close_fd(&container->channel);
	close_fd(&container->netns_id);
	free(container->id);
	free(container->flags);
	free(container);
}

/* netns_id is consumed. NULL without memory. */
static struct container *container_new(const struct keeper_args *args, int netns_id)
{
	struct container *container = malloc(sizeof(*container));

	if (!container) {
		close_fd(&netns_id);
		return NULL;
	}
	*container = (struct container){
		.channel = -1,
		.netns_id = netns_id,
		.traps = args->handover.traps,
		.id = strdup(args->id),
		.flags = strdup(args->flags),
	};
	if (!container->id || !container->flags) {
		container_free(container);
		return NULL;
	}
	return container;
}

/* The keeper and its worker have shut the channel down, or have both exited. */
static bool has_hung_up(const struct container *container)
{
	struct pollfd hangup = { .fd = container->channel };

	return poll(&hangup, 1, 0) > 0;
}

/*
 * Opens a file whose inode number identifies a process's network namespace. Unlike ns/net, net/dev
 * can be opened for a process that is not dumpable. The descriptor keeps the number from being
 * reused, and does not keep the namespace alive.
 */
static int open_netns_id(pid_t pid)
{
	int fd = proc_open(pid, O_PATH, "net/dev");

	return fd == -ENOENT ? -ESRCH : fd;
}

/*
 * Returns how many running containers match, and one of them in *found. With a negative netns_id,
 * the id alone must do: crun sends no pid with an exec, and an exec'd process may have exited
 * already and left a daemon behind.
 */
static size_t find_running(const struct supervisor *supervisor, const char *id, int netns_id,
			   const struct container **found)
{
	size_t count = 0;

	for (const struct container *c = supervisor->containers; c; c = c->next) {
		if (c->reserved || strcmp(c->id, id) != 0)
			continue;
		if (netns_id >= 0 && !same_inode(c->netns_id, netns_id))
			continue;
		if (has_hung_up(c))
			continue;
		*found = c;
		count++;
	}
	return count;
}

/* Finds the newest match. An older one is left over from a `create` that failed. */
static struct container *find_reserved(const struct supervisor *supervisor,
				       const struct keeper_args *args)
{
	for (struct container *c = supervisor->containers; c; c = c->next)
		if (c->reserved && !strcmp(c->id, args->id) && !strcmp(c->flags, args->flags))
			return c;
	return NULL;
}

/* Logs a failure, except -EPIPE: the keeper is exiting, so the caller starts another. */
static int send_to_keeper(const struct container *container, const struct keeper_args *args)
{
	if (container->traps != args->handover.traps || strcmp(container->flags, args->flags) != 0)
		return log_failure(
			-EINVAL,
			"refused an exec: its seccomp profile differs from the container's");

	int r = request_send(container->channel, args->handover, args->fd);

	if (r == -EPIPE || r == -ECONNRESET || r == -ECONNREFUSED)
		return -EPIPE;
	if (r < 0)
		return log_failure(r, "refused an exec: its keeper does not take it: %m");
	return 0;
}

/* Turns a reservation into a running container, which takes *netns_id. -EPIPE if there is none. */
static int send_to_reserved(const struct supervisor *supervisor, const struct keeper_args *args,
			    int *netns_id)
{
	struct container *container = find_reserved(supervisor, args);

	if (!container || *netns_id < 0)
		return -EPIPE;
	container->traps = args->handover.traps;

	int r = send_to_keeper(container, args);

	if (r == -EPIPE)
		return r;
	container->netns_id = take_fd(netns_id);
	container->reserved = false;
	return r;
}

static _Noreturn void become_keeper(struct supervisor *supervisor, struct keeper_args *args,
				    int channel, int supervisors_end)
{
	supervisor_release(supervisor);
	args->supervisor = supervisor->listener.address.sun_path;

	int r = start_keeper(supervisor->policy, &supervisor->scope, args, channel,
			     supervisors_end);

	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Returns only in the supervisor. */
static int fork_keeper(struct supervisor *supervisor, struct container *container,
		       struct keeper_args *args)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	container->channel = pair[0];

	cleanup_close int keeper_end = pair[1];

	container->keeper = fork();
	if (container->keeper == 0) {
		container->channel = -1;
		container_free(container);
		become_keeper(supervisor, args, keeper_end, pair[0]);
	}
	return or_errno(container->keeper);
}

/* netns_id is consumed. */
static int add_container(struct supervisor *supervisor, struct keeper_args *args, int netns_id)
{
	struct container *container = container_new(args, netns_id);

	if (!container)
		return -ENOMEM;

	container->reserved = netns_id < 0;
	/* Containers share the ports in our flags only if they inherit them from us. */
	if (supervisor->lacks_ports)
		supervisor->lacks_ports = b4ns_policy_reserve(supervisor->policy, NULL) < 0;

	int r = fork_keeper(supervisor, container, args);

	if (r < 0) {
		container_free(container);
		return r;
	}
	container->next = supervisor->containers;
	supervisor->containers = container;
	return 0;
}

/* netns_id is consumed. If negative, it is the reason why the namespace is unknown. */
static int send_to_new_keeper(struct supervisor *supervisor, struct keeper_args *args, int netns_id)
{
	int r = netns_id < 0 ? netns_id : add_container(supervisor, args, netns_id);

	if (!args->handover.pid)
		log_error("refused an exec: the runtime sent no pid, and this supervisor has no "
			  "worker for the container: restart the container");
	else if (r == -ESRCH)
		log_debug("already gone");
	else if (r < 0)
		log_failure(r, "refused: cannot start a worker: %m");
	return r;
}

/*
 * Succeeds if a keeper has got the notify descriptor, and logs why not. For an exec, *traps is
 * replaced by those of its container.
 */
static int route_handover(struct supervisor *supervisor, struct keeper_args *args, unsigned *traps)
{
	cleanup_close int netns_id = open_netns_id(args->handover.pid);
	const struct container *running = NULL;
	size_t matches = find_running(supervisor, args->id, netns_id, &running);
	int r;

	if (matches > 1)
		return log_failure(-EEXIST,
				   "refused an exec: %zu containers have this id, and the runtime "
				   "does not say which it means: give them different ids",
				   matches);
	if (running) {
		*traps = running->traps;
		r = send_to_keeper(running, args);
	} else {
		r = send_to_reserved(supervisor, args, &netns_id);
	}
	if (r != -EPIPE)
		return r;
	return send_to_new_keeper(supervisor, args, take_fd(&netns_id));
}

void containers_hand_over(struct supervisor *supervisor, struct b4ns_handover *handover)
{
	cleanup_close int notify = b4ns_handover_take_fd(handover);
	unsigned traps = b4ns_handover_traps(handover);
	struct keeper_args args = {
		.id = b4ns_handover_id(handover),
		.flags = b4ns_handover_metadata(handover),
		.under_engine = bundle_belongs_to_engine(b4ns_handover_bundle(handover)),
		.fd = notify,
		.handover = { .kind = REQUEST_ATTACH,
			      .pid = b4ns_handover_pid(handover),
			      .traps = traps },
	};

	log_set_container(args.id);
	/* A profile that records no traps is a foreign one, which may block the runtime. */
	if (route_handover(supervisor, &args, &traps) < 0 && !traps)
		kill_first_caller_async(notify);
	log_set_container(NULL);
	b4ns_handover_free(handover);
}

void containers_reserve(struct supervisor *supervisor, const struct reservation *reservation,
			int sock)
{
	struct keeper_args args = {
		.id = reservation->id,
		.flags = reservation->flags,
		.reservation = reservation,
		.under_engine = true,
		.fd = sock,
	};

	log_set_container(args.id);

	int r = add_container(supervisor, &args, -1);

	if (r < 0)
		log_failure(r, "refused: cannot start a worker: %m");
	log_set_container(NULL);
	close(sock);
}

static int adopt(void *data, const struct kept_container *kept, int channel)
{
	struct supervisor *supervisor = data;
	const struct keeper_args args = { .id = kept->id,
					  .flags = kept->flags,
					  .handover.traps = kept->traps };
	struct container *container = container_new(&args, open_netns_id(kept->pid));

	if (!container) {
		close(channel);
		return -ENOMEM;
	}
	container->channel = channel;
	container->adopted = true;
	container->next = supervisor->containers;
	supervisor->containers = container;
	return 0;
}

void containers_adopt(struct supervisor *supervisor)
{
	adoption_find(supervisor->listener.address.sun_path, adopt, supervisor);
}

bool containers_have_adopted(const struct supervisor *supervisor)
{
	for (const struct container *c = supervisor->containers; c; c = c->next)
		if (c->adopted && !has_hung_up(c))
			return true;
	return false;
}

void containers_keeper_exited(struct supervisor *supervisor, pid_t pid, int status)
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

/* An engine may stop a container without telling b4nsd, and the next may want the same ports. */
static void become_idle(struct supervisor *supervisor)
{
	b4ns_policy_unreserve(supervisor->policy);
	if (write(supervisor->idle_fd, "\2", 1) < 0)
		log_failure(-errno, "cannot write to --idle-fd: %m");
}

/* A worker whose keeper has died is not our child and sends us no SIGCHLD, so it is polled. */
int64_t containers_sweep(struct supervisor *supervisor)
{
	struct container **link = &supervisor->containers;
	bool has_orphans = false;

	if (!supervisor->containers)
		return INT64_MAX;
	while (*link) {
		struct container *c = *link;

		if (!c->keeper && has_hung_up(c)) {
			*link = c->next;
			container_free(c);
			continue;
		}
		/* An adopted one may run for months, so it is polled only if someone waits. */
		if (!c->keeper && (!c->adopted || supervisor->idle_fd >= 0))
			has_orphans = true;
		link = &c->next;
	}
	if (!supervisor->containers && supervisor->idle_fd >= 0)
		become_idle(supervisor);
	return has_orphans ? now_ms() + SWEEP_INTERVAL_MS : INT64_MAX;
}

/* A message is used because a worker that is still starting would miss a signal. */
void containers_reload(const struct supervisor *supervisor)
{
	const struct server_request reload = { .kind = REQUEST_RELOAD };

	for (const struct container *c = supervisor->containers; c; c = c->next) {
		int r = request_send(c->channel, reload, -1);

		if (r < 0 && !has_hung_up(c))
			log_failure(r,
				    "container %s: kept the old rules: its keeper is stalled: %m",
				    c->id);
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
