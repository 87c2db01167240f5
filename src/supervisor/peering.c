/* SPDX-License-Identifier: MIT */
#include "peering.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"

static unsigned probe_flags(const struct reach *reach)
{
	if (reach->neighbours)
		return PROBE_ANNOUNCE | PROBE_SHORTCUT | (reach->firewall ? PROBE_FIREWALL : 0);
	return reach->nodes ? PROBE_ANNOUNCE : 0;
}

int neighbourhood_check(const struct reach *reach, struct b4ns_error *error)
{
	if (!probe_flags(reach))
		return 0;

	cleanup_free char *probe = helper_find(PROBE_PROGRAM);

	if (!probe)
		return describe_failure(error, -ENOENT,
					"shortcuts need " PROBE_PROGRAM
					", which is missing: install it in " B4NS_HELPER_DIR);

	cleanup_close int directory = runtime_dir_open(PEERS_DIR, error);

	return directory < 0 ? directory : 0;
}

static int find_shortcut(void *data, const struct b4ns_endpoint *dialled,
			 struct b4ns_endpoint *host)
{
	const struct neighbourhood *hood = data;
	const struct shortcut *peer = shortcuts_find(&hood->prober.shortcuts, dialled);

	/* The table may be older than a neighbour's death, and its host port another's by now. */
	if (peer && token_is_held(hood->directory, peer->owner)) {
		*host = peer->host;
		return B4NS_SHORTCUT_LOCAL;
	}
	peer = shortcuts_find(&hood->remote, dialled);
	if (!peer)
		return B4NS_SHORTCUT_NONE;
	*host = peer->host;
	return B4NS_SHORTCUT_REMOTE;
}

static void map_remote(struct neighbourhood *hood)
{
	cleanup_close int file = or_errno(openat(hood->runtime_dir, SHORTCUTS_REMOTE_FILE,
						 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));

	shortcuts_unmap(&hood->remote);

	int r = file < 0 ? file : shortcuts_map(&hood->remote, file);

	if (r < 0 && r != -ENOENT)
		log_failure(r, "cannot read the table of other nodes' ports: %m");
}

static int follow_remote(struct neighbourhood *hood, struct b4ns_error *error)
{
	char path[32];

	hood->runtime_dir = runtime_dir_open(NULL, error);
	if (hood->runtime_dir < 0)
		return hood->runtime_dir;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", hood->runtime_dir);
	hood->remote_changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (hood->remote_changes < 0 ||
	    inotify_add_watch(hood->remote_changes, path, IN_MOVED_TO | IN_DELETE) < 0 ||
	    epoll_ctl(hood->events, EPOLL_CTL_ADD, hood->remote_changes,
		      &(struct epoll_event){ EPOLLIN }) < 0)
		return describe_failure(error, -errno,
					"cannot follow other nodes' ports: %m (check "
					"fs.inotify.max_user_instances)");
	map_remote(hood);
	return 0;
}

static int take_token(struct neighbourhood *hood, struct b4ns_error *error)
{
	hood->directory = runtime_dir_open(PEERS_DIR, error);
	if (hood->directory < 0)
		return hood->directory;
	hood->lock = token_acquire(hood->directory, &hood->prober.token);
	if (hood->lock < 0)
		return describe_failure(error, hood->lock, "cannot join the neighbours: %m");
	return 0;
}

/* Now, while pid is sure to be the container, though the probe may start much later. */
int neighbourhood_open(struct neighbourhood *hood, pid_t pid, struct b4ns_error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	hood->process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (hood->process < 0 || (hood->keeper = (int)syscall(SYS_pidfd_open, getpid(), 0)) < 0 ||
	    (hood->network = openat(hood->process, "net/dev", O_PATH | O_CLOEXEC)) < 0)
		return describe_failure(error, errno == ENOENT ? -ESRCH : -errno,
					"cannot prepare for neighbours: %m");
	return 0;
}

int neighbourhood_join(struct neighbourhood *hood, struct b4ns_context *context,
		       const struct reach *reach, struct b4ns_error *error)
{
	struct prober *prober = &hood->prober;

	*hood = (struct neighbourhood){
		.context = context,
		.prober = { .flags = probe_flags(reach),
			    .keeper = hood->keeper,
			    .link = -1,
			    .timer = -1 },
		.process = hood->process,
		.network = hood->network,
		.keeper = hood->keeper,
		.directory = -1,
		.lock = -1,
		.runtime_dir = -1,
		.remote_changes = -1,
	};
	prober->events = hood->events = epoll_create1(EPOLL_CLOEXEC);

	int r = hood->events < 0 ? -errno : 0;

	if (r < 0)
		return describe_failure(error, r, "cannot prepare for neighbours: %m");
	if (prober->flags)
		r = take_token(hood, error);
	if (r == 0 && reach->nodes)
		r = follow_remote(hood, error);
	if (r < 0)
		return r;
	prober->start_fds[0] = hood->process;
	prober->start_fds[1] = hood->network;
	prober->start_fds[2] = hood->directory;
	b4ns_context_set_relay(context, prober->flags ? prober_announce : NULL, prober_relay,
			       prober);
	if (prober->flags)
		b4ns_context_set_shortcuts(context, find_shortcut, hood);
	prober_attend(prober);
	return 0;
}

bool neighbourhood_attend(void *data)
{
	struct neighbourhood *hood = data;
	char changes[sizeof(struct inotify_event) + NAME_MAX + 1];
	struct epoll_event events[3];

	/* This only clears the timer's edge: to ask each source costs no more than to sort them. */
	epoll_wait(hood->events, events, ARRAY_SIZE(events), 0);
	if (hood->remote_changes >= 0 && read(hood->remote_changes, changes, sizeof(changes)) > 0)
		map_remote(hood);
	prober_attend(&hood->prober);
	return true;
}

void neighbourhood_leave(struct neighbourhood *hood)
{
	int *const fds[] = { &hood->lock,	    &hood->directory, &hood->events,
			     &hood->process,	    &hood->network,   &hood->runtime_dir,
			     &hood->remote_changes, &hood->keeper };

	b4ns_context_set_relay(hood->context, NULL, NULL, NULL);
	b4ns_context_set_shortcuts(hood->context, NULL, NULL);
	if (hood->lock >= 0)
		token_remove_files(hood->directory, hood->prober.token);
	prober_release(&hood->prober);
	shortcuts_unmap(&hood->remote);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close_fd(fds[i]);
}
