/* SPDX-License-Identifier: MIT */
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

/* The kernel says who is waiting, so no pid in a hand-over can aim the signal. */
void refusal_kill(int notify)
{
	struct pollfd call = { notify, POLLIN };
	struct seccomp_notif request = { 0 };

	if (poll(&call, 1, -1) > 0 && call.revents & POLLIN &&
	    ioctl(notify, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0 && request.pid)
		kill((pid_t)request.pid, SIGKILL);
}

void refusal_kill_later(int notify)
{
	struct b4ns_error error;

	if (fork() != 0)
		return;
	descriptors_close_others(&notify, 1);
	worker_detach(&error); /* it reads nothing of the container's, so this may fail */
	refusal_kill(notify);
	_exit(EXIT_SUCCESS);
}

void refusal_kill_process(int process)
{
	/* In an engine's user namespace, a worker keeps that capability in reserve. */
	privileges_keep(CAPABILITY(KILL), UINT64_MAX);
	syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0);
	privileges_drop();
}

bool refusal_is_of_exec(pid_t pid)
{
	struct sharers sharers;

	sharers_find(&sharers, &(struct status_traits){ 0 }, pid, 0);
	return sharers.served;
}

bool refusal_needs_kill(pid_t pid, bool under_engine)
{
	return pid > 0 && process_is_filtered(pid) && !refusal_is_of_exec(pid) &&
	       (under_engine || process_has_network(pid));
}
