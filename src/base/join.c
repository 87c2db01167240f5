/* SPDX-License-Identifier: MIT */
#include "join.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "cleanup.h"

/*
 * The container's root has every capability there, and only the dumpable flag
 * keeps it from us. A change of credentials can reset the flag.
 */
int join_network(int netns)
{
	cleanup_close int owner = ioctl(netns, NS_GET_USERNS);

	/* EINVAL: we are in the owner already. */
	if (owner < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    (setns(owner, CLONE_NEWUSER) < 0 && errno != EINVAL) ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	return or_errno(setns(netns, CLONE_NEWNET));
}
