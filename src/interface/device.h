/* SPDX-License-Identifier: MIT */
/* The tun device, and the routing rules that decide what enters it. */
#pragma once

#include "base/netlink.h"

/* The routing table that leads UDP for the device's own addresses through it. */
#define OWN_UDP_TABLE 54

/* Whether a link of a dump is such a device. It gives its namespace no network but b4ns. */
bool device_is_ours(const struct nlmsghdr *link);

/* Links that are down do not count: a tunnel module puts one in every namespace. */
struct device_survey {
	int index; /* of our device, or 0 */
	bool has_loopback;
	bool has_network; /* any other link */
};

/* netlink is an rtnetlink socket of the container's namespace. */
int device_survey(int netlink, struct device_survey *survey);

struct device_request {
	const char *name;    /* for a new device; if it is unsuitable, another is taken */
	unsigned index;	     /* for a new device, if it is free; or 0 */
	bool takes_loopback; /* packets from the device may be for a loopback address */
};

/* Each is of the container's namespace, or -1. */
enum device_fd {
	DEVICE_FD_LINK_EVENTS, /* only while another process is attached to the device */
	DEVICE_FD_ROUTES,      /* rtnetlink, opened with CAP_NET_ADMIN */
	DEVICE_FD_DIAG,
	DEVICE_FD_TUN,
	DEVICE_FDS
};

struct device {
	int index;
	bool has_ipv6;
	int fds[DEVICE_FDS];
};

#define DEVICE_INIT ((struct device){ .fds = { -1, -1, -1, -1 } })

/*
 * Attaches to the device of the namespace, and makes it if there is none. A child enters the
 * namespace for that. These failures have a meaning:
 *
 *   -EBUSY    another process is attached: only index and DEVICE_FD_LINK_EVENTS are set
 *   -EISCONN  the namespace has a network
 *   -ENODEV   /dev/net/tun cannot be opened
 */
int device_open(struct device *device, int netns, const struct device_request *request,
		struct b4ns_error *error);

/* From now on, the device goes away with the last copy of DEVICE_FD_TUN. */
void device_give_up(const struct device *device);

void device_close(struct device *device);
