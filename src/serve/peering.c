/* SPDX-License-Identifier: MIT */
/* Connects the library's shortcut and relay hooks to b4ns-probe and to b4ns-etcd's table. */
#include "peering.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/events.h"
#include "base/procfs.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"

/* The probe's socket, the probe's timer and remote_inotify. */
#define EVENT_SOURCES 3

static unsigned probe_flags(const struct shortcut_scope *scope)
{
	unsigned flags = 0;

	if (scope->local || scope->remote)
		flags |= PROBE_ANNOUNCE;
	if (scope->local)
		flags |= PROBE_SHORTCUT;
	if (scope->local && scope->probe_firewall)
		flags |= PROBE_FIREWALL;
	return flags;
}

int peering_check(const struct shortcut_scope *scope, struct b4ns_error *error)
{
	if (!probe_flags(scope))
		return 0;

	cleanup_free char *probe = helper_find(PROBE_PROGRAM);

	if (!probe)
		return error_set(error, -ENOENT,
				 "shortcuts need " PROBE_PROGRAM
				 ", which is missing: install it in " B4NS_HELPER_DIR);

	cleanup_close int directory = runtime_dir_open(PEERS_DIR, error);

	return directory < 0 ? directory : 0;
}

static int open_container(struct probe_config *config, pid_t pid)
{
	config->proc_dir = proc_open(pid, O_PATH | O_DIRECTORY, ".");
	if (config->proc_dir < 0)
		return config->proc_dir;
	config->keeper = (int)syscall(SYS_pidfd_open, getpid(), 0);
	if (config->keeper < 0)
		return -errno;
	config->netns_id = openat(config->proc_dir, "net/dev", O_PATH | O_CLOEXEC);
	return config->netns_id < 0 ? -errno : 0;
}

/* The probe may be started much later, when pid could belong to another process. */
int peering_prepare(struct peering *peering, pid_t pid, struct b4ns_error *error)
{
	*peering = (struct peering){
		.events = -1,
		.config = { .proc_dir = -1, .netns_id = -1, .peers_dir = -1, .keeper = -1 },
		.token_lock = -1,
		.runtime_dir = -1,
		.remote_inotify = -1,
	};

	int r = open_container(&peering->config, pid);

	if (r < 0)
		return error_set(error, r == -ENOENT ? -ESRCH : r,
				 "cannot prepare for neighbours: %m");
	return 0;
}

static int find_shortcut(void *data, const struct b4ns_endpoint *destination,
			 struct b4ns_endpoint *host)
{
	const struct peering *peering = data;
	const struct shortcut *local = shortcuts_find(&peering->probe.shortcuts, destination);

	/* The peer may have died since the table was made, and another taken its host port. */
	if (local && token_is_held(peering->config.peers_dir, local->owner)) {
		*host = local->host;
		return B4NS_SHORTCUT_LOCAL;
	}

	const struct shortcut *remote = shortcuts_find(&peering->remote, destination);

	if (remote) {
		*host = remote->host;
		return B4NS_SHORTCUT_REMOTE;
	}
	return B4NS_SHORTCUT_NONE;
}

static void load_remote_table(struct peering *peering)
{
	cleanup_close int file = or_errno(openat(peering->runtime_dir, SHORTCUTS_REMOTE_FILE,
						 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));

	shortcuts_unmap(&peering->remote);

	int r = file < 0 ? file : shortcuts_map(&peering->remote, file);

	if (r < 0 && r != -ENOENT)
		log_failure(r, "cannot read the table of other nodes' ports: %m");
}

static int watch_runtime_dir(struct peering *peering)
{
	peering->remote_inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (peering->remote_inotify < 0)
		return -errno;
	if (inotify_add_watch(peering->remote_inotify, proc_fd_path(peering->runtime_dir).text,
			      IN_MOVED_TO | IN_DELETE) < 0)
		return -errno;
	return events_add_fd(peering->events, peering->remote_inotify, EPOLLIN);
}

static int follow_remote_table(struct peering *peering, struct b4ns_error *error)
{
	peering->runtime_dir = runtime_dir_open(NULL, error);
	if (peering->runtime_dir < 0)
		return peering->runtime_dir;

	int r = watch_runtime_dir(peering);

	if (r < 0)
		return error_set(error, r,
				 "cannot follow other nodes' ports: %m (check "
				 "fs.inotify.max_user_instances)");
	load_remote_table(peering);
	return 0;
}

static int enable_shortcuts(struct peering *peering, const struct shortcut_scope *scope,
			    struct b4ns_error *error)
{
	struct probe_config *config = &peering->config;

	config->peers_dir = runtime_dir_open(PEERS_DIR, error);
	if (config->peers_dir < 0)
		return config->peers_dir;
	peering->token_lock = token_acquire(config->peers_dir, &config->token);
	if (peering->token_lock < 0)
		return error_set(error, peering->token_lock, "cannot join the neighbours: %m");
	b4ns_context_set_shortcuts(peering->context, find_shortcut, peering);
	return scope->remote ? follow_remote_table(peering, error) : 0;
}

int peering_join(struct peering *peering, struct b4ns_context *context,
		 const struct shortcut_scope *scope, struct b4ns_error *error)
{
	b4ns_listener_fn *announce = NULL;

	peering->context = context;
	peering->config.flags = probe_flags(scope);
	peering->events = events_open();
	probe_client_init(&peering->probe, &peering->config, peering->events);
	if (peering->events < 0)
		return error_set(error, peering->events, "cannot prepare for neighbours: %m");
	if (peering->config.flags) {
		int r = enable_shortcuts(peering, scope, error);

		if (r < 0)
			return r;
		announce = probe_client_announce;
	}
	b4ns_context_set_relay(context, announce, probe_client_relay, &peering->probe);
	probe_client_dispatch(&peering->probe);
	return 0;
}

bool peering_dispatch(void *data)
{
	struct peering *peering = data;
	char change[sizeof(struct inotify_event) + NAME_MAX + 1];
	struct epoll_event ignored[EVENT_SOURCES];

	/* This only consumes the timer's edge. Each source is non-blocking, and is just tried. */
	epoll_wait(peering->events, ignored, ARRAY_SIZE(ignored), 0);
	if (peering->remote_inotify >= 0 &&
	    read(peering->remote_inotify, change, sizeof(change)) > 0)
		load_remote_table(peering);
	probe_client_dispatch(&peering->probe);
	return true;
}

void peering_leave(struct peering *peering)
{
	struct probe_config *config = &peering->config;

	if (!peering->context)
		return;
	b4ns_context_set_relay(peering->context, NULL, NULL, NULL);
	b4ns_context_set_shortcuts(peering->context, NULL, NULL);
	if (peering->token_lock >= 0)
		token_remove_files(config->peers_dir, config->token);
	probe_client_release(&peering->probe);
	shortcuts_unmap(&peering->remote);
	close_fd(&peering->token_lock);
	close_fd(&peering->events);
	close_fd(&peering->runtime_dir);
	close_fd(&peering->remote_inotify);
	close_fd(&config->proc_dir);
	close_fd(&config->netns_id);
	close_fd(&config->peers_dir);
	close_fd(&config->keeper);
}
