/* SPDX-License-Identifier: MIT */
/* Makes the device in a child, as there is no way back from the container's user namespace. */
#include "device.h"

#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
/* After the C library's, with which it would clash. */
#include <linux/if_tun.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/events.h"
#include "base/fdpass.h"
#include "base/file.h"
#include "base/join.h"
#include "changes.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "cli/privileges.h"

#define TUN_PATH "/dev/net/tun"
#define PLAIN_NAME "eth0"
#define GROUP 0xb4	  /* marks the link as ours */
#define MTU 65535	  /* so that no datagram is split into fragments */
#define QUEUE_LENGTH 2048 /* packets that wait for the relay */
#define CHILD_TIMEOUT_MS 5000

struct answer {
	int code;
	struct b4ns_error error;
	struct device device; /* the descriptors that are not negative come with it */
};

bool device_is_ours(const struct nlmsghdr *link)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(link);
	const struct nlattr *group = netlink_find(link, sizeof(*header), IFLA_GROUP);

	return header->ifi_type == ARPHRD_NONE && group && mnl_attr_get_u32(group) == GROUP;
}

static int survey_link(const struct nlmsghdr *link, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(link);
	struct device_survey *survey = data;

	if (device_is_ours(link))
		survey->index = header->ifi_index;
	else if (header->ifi_flags & IFF_LOOPBACK)
		survey->has_loopback = header->ifi_flags & IFF_UP;
	else if (header->ifi_flags & IFF_UP)
		survey->has_network = true;
	return MNL_CB_OK;
}

int device_survey(int netlink, struct device_survey *survey)
{
	union netlink_request request;

	*survey = (struct device_survey){ 0 };
	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	return netlink_ask(netlink, &request, survey_link, survey);
}

/* ---- In the child ---- */

/* name has room for IFNAMSIZ bytes. */
static int attach(struct device *device, const char *name)
{
	struct ifreq link = { .ifr_flags = IFF_TUN | IFF_NO_PI };

	memcpy(link.ifr_name, name, IFNAMSIZ);

	int r = or_errno(ioctl(device->fds[DEVICE_FD_TUN], TUNSETIFF, &link));

	if (r < 0 && r != -EBUSY)
		return r;
	if (ioctl(device->fds[DEVICE_FD_ROUTES], SIOCGIFINDEX, &link) < 0)
		return -errno;
	device->index = link.ifr_ifindex;
	return r;
}

/* With the host's index, SO_BINDTOIFINDEX reads the same after a switch. Any other will do. */
static void ask_for_index(const struct device *device, unsigned index)
{
	char taken[IFNAMSIZ];

	if (index && !if_indextoname(index, taken) && errno == ENXIO)
		ioctl(device->fds[DEVICE_FD_TUN], TUNSETIFINDEX, &index);
}

static int create_or_attach(struct device *device, int existing, const char *wanted, char *name)
{
	if (existing)
		return if_indextoname(existing, name) ? attach(device, name) : -errno;
	/* Chromium takes a machine for offline if the names of all its links start so. */
	if (*wanted && strncmp(wanted, "tun", strlen("tun")) != 0) {
		snprintf(name, IFNAMSIZ, "%s", wanted);

		int r = attach(device, name);

		if (r != -EINVAL) /* a link of another kind has the name */
			return r;
	}
	snprintf(name, IFNAMSIZ, PLAIN_NAME);
	return attach(device, name);
}

static int set_sysctl(const char *family, const char *link, const char *name, const char *value)
{
	char path[96];

	snprintf(path, sizeof(path), "%s/conf/%s/%s", family, link, name);
	return namespaces_set_sysctl(path, value);
}

static int configure_ipv4(const char *name, bool takes_loopback)
{
	/* The relay writes packets whose source is local here, or has no route back. */
	int r = set_sysctl("ipv4", name, "accept_local", "1");

	if (r == 0)
		r = set_sysctl("ipv4", name, "rp_filter", "0");
	if (r == 0)
		r = set_sysctl("ipv4", "all", "rp_filter", "0");
	if (r == 0 && takes_loopback)
		r = set_sysctl("ipv4", name, "route_localnet", "1");
	return r;
}

/* Returns whether the link has IPv6. It then makes up no address, and solicits no router. */
static bool configure_ipv6(const char *name)
{
	char path[96], disabled[4] = "";

	snprintf(path, sizeof(path), "/proc/sys/net/ipv6/conf/%s/disable_ipv6", name);
	file_read_head(AT_FDCWD, path, disabled, sizeof(disabled));
	return *disabled == '0' && set_sysctl("ipv6", name, "addr_gen_mode", "1") == 0 &&
	       set_sysctl("ipv6", name, "accept_ra", "0") == 0;
}

static int configure_link(int netlink, int index)
{
	union netlink_request request;
	struct ifinfomsg *link = netlink_begin(&request, RTM_NEWLINK, 0, sizeof(*link));

	link->ifi_index = index;
	mnl_attr_put_u32(&request.header, IFLA_GROUP, GROUP);
	mnl_attr_put_u32(&request.header, IFLA_MTU, MTU);
	mnl_attr_put_u32(&request.header, IFLA_TXQLEN, QUEUE_LENGTH);
	return change_apply(netlink, &request);
}

/* The relay can then choose between a socket inside and the host, which has these addresses too. */
static int route_own_udp_through_device(int netlink, int family)
{
	union netlink_request request;

	/* For a routing rule, what this namespace sends comes in through loopback. */
	change_begin_rule(&request, family, IPPROTO_UDP, PRIORITY_OWN_UDP, OWN_UDP_TABLE);
	mnl_attr_put_strz(&request.header, FRA_IIFNAME, "lo");

	int r = change_apply(netlink, &request);

	if (r < 0)
		return r;
	change_begin_rule(&request, family, 0, PRIORITY_LOCAL, RT_TABLE_LOCAL);
	r = change_apply(netlink, &request);
	if (r < 0)
		return r;
	change_begin_rule(&request, family, 0, 0, RT_TABLE_LOCAL);
	request.header.nlmsg_type = RTM_DELRULE;
	request.header.nlmsg_flags = NLM_F_REQUEST;
	r = change_apply(netlink, &request);
	return r == -ENOENT ? 0 : r;
}

/* Nothing would answer a SYN there. Links that the container makes itself still carry TCP. */
static int keep_tcp_out_of_device(int netlink, int family)
{
	union netlink_request request;

	change_begin_rule(&request, family, IPPROTO_TCP, PRIORITY_OTHER_LINKS, RT_TABLE_MAIN);
	mnl_attr_put_u32(&request.header, FRA_SUPPRESS_IFGROUP, GROUP);

	int r = change_apply(netlink, &request);

	if (r < 0)
		return r;
	change_begin_rule(&request, family, IPPROTO_TCP, PRIORITY_NO_TCP, RT_TABLE_UNSPEC);
	return change_apply(netlink, &request);
}

static int add_rules(int netlink, int family)
{
	int r = route_own_udp_through_device(netlink, family);

	return r < 0 ? r : keep_tcp_out_of_device(netlink, family);
}

static int configure(struct device *device, const char *name, bool takes_loopback)
{
	const int netlink = device->fds[DEVICE_FD_ROUTES];
	int r = configure_link(netlink, device->index);

	if (r == 0)
		r = configure_ipv4(name, takes_loopback);
	if (r == 0)
		r = add_rules(netlink, AF_INET);
	if (r == 0)
		r = change_link_up(netlink, LOOPBACK_INDEX);
	if (r < 0)
		return r;
	device->has_ipv6 = configure_ipv6(name) && add_rules(netlink, AF_INET6) == 0;
	return change_link_up(netlink, device->index);
}

/*
 * Opens ping sockets to as many groups as one range can name: both of its ends must be mapped, and
 * must be in order outside too. It starts at our own group, which keep-id maps out of order.
 */
static void allow_ping(void)
{
	char text[1024] = "";
	char *rest = text;
	unsigned long first = ULONG_MAX, first_outside = 0, last = 0;

	file_read_head(AT_FDCWD, "/proc/self/gid_map", text, sizeof(text));
	for (char *line; (line = strsep(&rest, "\n")) && rest;) {
		unsigned long inside = strtoul(line, &line, 10), outside = strtoul(line, &line, 10);
		unsigned long count = strtoul(line, NULL, 10);

		if (first == ULONG_MAX || inside == getegid()) {
			first = last = inside;
			first_outside = outside;
		}
		if (inside >= first && outside >= first_outside)
			last = MAX(last, MIN(inside + count - 1, INT_MAX));
	}
	snprintf(text, sizeof(text), "%lu %lu", first, last);

	int r = namespaces_set_sysctl("ipv4/ping_group_range", text);

	if (r < 0)
		log_debug("ping needs CAP_NET_RAW: cannot set ping_group_range: %s", strerror(-r));
}

static int enter(int netns)
{
	/* In an engine's user namespace, joining brings no capability that we have not raised. */
	int r = privileges_keep(UINT64_MAX, 0);

	return r < 0 ? r : join_network(netns);
}

static int open_inside(struct device *device, const struct device_request *request,
		       struct b4ns_error *error)
{
	int *fds = device->fds;
	struct device_survey survey;
	char name[IFNAMSIZ] = "";

	fds[DEVICE_FD_ROUTES] = netlink_open(NETLINK_ROUTE, 0);

	int r = fds[DEVICE_FD_ROUTES] < 0 ? fds[DEVICE_FD_ROUTES]
					  : device_survey(fds[DEVICE_FD_ROUTES], &survey);

	if (r < 0)
		return r;
	if (survey.has_network && !survey.index)
		return error_set(error, -EISCONN, "it has a network");
	allow_ping();
	/* The device is made in the namespace of the process that opens this. */
	fds[DEVICE_FD_TUN] = open(TUN_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (fds[DEVICE_FD_TUN] < 0)
		return error_set(error, -ENODEV, "cannot open " TUN_PATH ": %s", strerror(errno));
	ask_for_index(device, request->index);
	r = create_or_attach(device, survey.index, request->name, name);
	if (r == -EBUSY) {
		fds[DEVICE_FD_LINK_EVENTS] = netlink_open(NETLINK_ROUTE, RTMGRP_LINK);
		if (fds[DEVICE_FD_LINK_EVENTS] < 0)
			return fds[DEVICE_FD_LINK_EVENTS];
		/* The other may have gone before we subscribed. */
		r = attach(device, name);
	}
	if (r < 0)
		return r;
	close_fd(&fds[DEVICE_FD_LINK_EVENTS]);
	fds[DEVICE_FD_DIAG] = netlink_open(NETLINK_SOCK_DIAG, 0);
	if (fds[DEVICE_FD_DIAG] < 0)
		return fds[DEVICE_FD_DIAG];
	return configure(device, name, request->takes_loopback);
}

static _Noreturn void run_child(int link, int netns, const struct device_request *request)
{
	const int keep[] = { link, netns };
	struct answer answer = { .device = DEVICE_INIT };
	int sent[DEVICE_FDS];
	size_t count = 0;

	descriptors_close_others(keep, ARRAY_SIZE(keep));
	answer.code = enter(netns);
	if (answer.code == 0)
		answer.code = open_inside(&answer.device, request, &answer.error);
	for (int i = 0; i < DEVICE_FDS; i++) {
		int *fd = &answer.device.fds[i];

		if (answer.code < 0 && (answer.code != -EBUSY || i != DEVICE_FD_LINK_EVENTS))
			close_fd(fd);
		if (*fd >= 0)
			sent[count++] = *fd;
	}
	fdpass_send(link, &answer, sizeof(answer), sent, count);
	_exit(EXIT_SUCCESS);
}

/* ---- In the caller ---- */

static int receive_answer(int link, struct device *device, struct b4ns_error *error)
{
	struct pollfd readable = for_reading(link);
	struct answer answer;
	int fds[DEVICE_FDS];
	size_t count = ARRAY_SIZE(fds), next = 0;

	if (TEMP_FAILURE_RETRY(poll(&readable, 1, CHILD_TIMEOUT_MS)) <= 0)
		return -ETIMEDOUT;

	int length = fdpass_receive(link, &answer, sizeof(answer), fds, &count, 0);

	if (length != sizeof(answer))
		return length < 0 ? length : -EINTR;
	*device = answer.device;
	*error = answer.error;
	for (int i = 0; i < DEVICE_FDS; i++)
		device->fds[i] = device->fds[i] >= 0 && next < count ? fds[next++] : -1;
	return answer.code;
}

static int ask_child(struct device *device, int netns, const struct device_request *request,
		     struct b4ns_error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];
	pid_t child = or_errno(fork());

	if (child < 0)
		return child;
	if (child == 0)
		run_child(theirs, netns, request);
	close_fd(&theirs);

	int r = receive_answer(ours, device, error);

	if (r == -ETIMEDOUT)
		kill(child, SIGKILL);
	child_wait(child);
	return r;
}

/*
 * The device outlasts a worker, and in between anyone could attach unless it has an owner. That is
 * named from out here, where there are ids that the container's user namespace lacks.
 */
static int make_persistent(int tun)
{
	const uid_t strangers[] = { (uid_t)-2, 65534, geteuid() == 0 ? 1 : 0 };

	for (size_t i = 0; i < ARRAY_SIZE(strangers); i++)
		if (strangers[i] != geteuid() &&
		    ioctl(tun, TUNSETOWNER, (unsigned long)strangers[i]) == 0)
			break;
	return or_errno(ioctl(tun, TUNSETPERSIST, 1UL));
}

int device_open(struct device *device, int netns, const struct device_request *request,
		struct b4ns_error *error)
{
	*device = DEVICE_INIT;
	*error->message = '\0';

	int r = ask_child(device, netns, request, error);

	if (r == 0)
		r = make_persistent(device->fds[DEVICE_FD_TUN]);
	if (r < 0 && !*error->message)
		error_set(error, r, "cannot set up a tun device: %m");
	return r;
}

void device_give_up(const struct device *device)
{
	if (device->fds[DEVICE_FD_TUN] >= 0)
		ioctl(device->fds[DEVICE_FD_TUN], TUNSETPERSIST, 0UL);
}

void device_close(struct device *device)
{
	for (int i = 0; i < DEVICE_FDS; i++)
		close_fd(&device->fds[i]);
}
