/* SPDX-License-Identifier: MIT */
/* setns into a container's user and network namespaces. */
#include "join.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "cleanup.h"

/*
 * The container's root has every capability in its user namespace, so only the dumpable flag keeps
 * it from tracing us there. A change of credentials can reset the flag, so it is cleared twice.
 */
int join_network(int netns)
{
	cleanup_close int userns = ioctl(netns, NS_GET_USERNS);

	if (userns < 0)
		return -errno;
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	/* EINVAL: we are in that user namespace already. */
	if (setns(userns, CLONE_NEWUSER) < 0 && errno != EINVAL)
		return -errno;
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	return or_errno(setns(netns, CLONE_NEWNET));
}
