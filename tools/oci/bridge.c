/* SPDX-License-Identifier: MIT */
/* Asks for each link's driver, in a child: we could not return to the host's network namespace. */
#include "bridge.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/cleanup.h"

static bool is_veth(int sock, const char *name)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (void *)&info };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return ioctl(sock, SIOCETHTOOL, &request) == 0 && strcmp(info.driver, "veth") == 0;
}

/* The child exits next, and so frees nothing. */
static bool enter_and_find_no_veth(const char *netns)
{
	if (setns(open(netns, O_RDONLY | O_NONBLOCK | O_CLOEXEC), CLONE_NEWNET) < 0)
		return false;

	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const struct if_nameindex *link = if_nameindex();

	if (sock < 0 || !link)
		return false;
	while (link->if_name && !is_veth(sock, link->if_name))
		link++;
	return !link->if_name;
}

bool bridge_may_reach(const char *netns)
{
	pid_t child = fork();

	if (child == 0)
		_exit(enter_and_find_no_veth(netns) ? EXIT_SUCCESS : EXIT_FAILURE);
	return child < 0 || child_wait(child) != 0;
}
