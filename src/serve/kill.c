/* SPDX-License-Identifier: MIT */
/* When and how a refused container is killed. */
#include "kill.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "cli/privileges.h"
#include "engine/inspect.h"
#include "engine/netns_members.h"
#include "worker/worker.h"

bool kill_would_hit_served_container(pid_t pid)
{
	const struct status_traits no_traits = { 0 };
	struct netns_members members;

	netns_members_of_process(&members, &no_traits, pid);
	return members.already_served;
}

bool kill_is_needed(pid_t pid, bool under_engine)
{
	if (pid <= 0 || !process_is_filtered(pid) || kill_would_hit_served_container(pid))
		return false;
	/* An engine may add the network after the hand-over. */
	return under_engine || process_has_network(pid);
}

void kill_by_pidfd(int pidfd)
{
	/* In an engine's user namespace, a worker has CAP_KILL permitted but not effective. */
	privileges_keep(CAPABILITY(KILL), UINT64_MAX);
	syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
	privileges_drop();
}

/* The pid comes from the kernel, so a forged hand-over cannot aim the signal elsewhere. */
void kill_first_caller(int notify)
{
	struct pollfd call = { .fd = notify, .events = POLLIN };
	struct seccomp_notif request = { 0 };

	if (poll(&call, 1, -1) <= 0 || !(call.revents & POLLIN))
		return;
	/* The pid is 0 for a caller outside our pid namespace. */
	if (ioctl(notify, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0 && request.pid)
		kill((pid_t)request.pid, SIGKILL);
}

void kill_first_caller_async(int notify)
{
	struct b4ns_error error;

	if (fork() != 0)
		return;
	descriptors_close_others(&notify, 1);
	/* This child parses nothing from the container, so it may go on unconfined. */
	worker_detach(&error);
	kill_first_caller(notify);
	_exit(EXIT_SUCCESS);
}
