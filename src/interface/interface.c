/* SPDX-License-Identifier: MIT */
/* When to read the host's network again, and when to take over another container's device. */
#include "interface.h"

#include <fcntl.h>
#include <string.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/events.h"
#include "base/policy_flags.h"
#include "base/routing.h"
#include "changes.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "mirror.h"

#define HOST_EVENTS                                                                                \
	(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV4_RULE |                 \
	 RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE | NETLINK_GROUP(RTNLGRP_IPV6_RULE))

/* From an event to our response. Later events are left unread, so churn costs no more than this. */
#define SETTLE_MS 200
#define READ_ATTEMPTS 4

#define ADDRESS_TIMEOUT_MS 100

struct interface {
	const struct b4ns_policy *policy;
	struct device device;
	int netns;	 /* only while we wait for the device */
	int host_events; /* only once we have it */
	struct host_network host;
	bool is_mirrored; /* the device has all that `host` has */

	/* Each worker's own. */
	int events, timer;
	bool closed;
	relay_getter *get_relay;
	void *data;
	struct relay *relay;
};

uint16_t interface_needed_for(const struct b4ns_policy *policy)
{
	struct b4ns_port port;

	if (b4ns_policy_traps(policy) & B4NS_TRAP_UDP)
		return 0;
	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++)
		if (port.protocol == IPPROTO_UDP)
			return port.host.port;
	return 0;
}

int interface_check_unneeded(const struct b4ns_policy *policy, const char *cause,
			     struct b4ns_error *error)
{
	const uint16_t port = interface_needed_for(policy);

	if (!port)
		return 0;
	return error_set(error, -EINVAL,
			 "cannot publish %u/udp, which needs either the udp setting or an "
			 "interface of b4ns's: %.300s",
			 port, cause);
}

bool interface_is_attached(const struct interface *interface)
{
	return interface && interface->device.fds[DEVICE_FD_TUN] >= 0;
}

unsigned interface_index(const struct interface *interface)
{
	return interface->device.index;
}

/* ---- Copying the host's network ---- */

static int read_host(struct host_network *host)
{
	int r = -EINTR;

	for (int i = 0; r == -EINTR && i < READ_ATTEMPTS; i++)
		r = host_network_read(host);
	return r;
}

/* Even without DAD, a work queue makes an IPv6 address local. Until then, answers are dropped. */
static void await_ipv6_address(const struct interface *interface)
{
	const struct in6_addr *ip = &interface->host.primary[false];
	int netlink = interface->device.fds[DEVICE_FD_ROUTES];
	bool is_local = ip_is_any(ip);

	for (int waited_ms = 0; !is_local && waited_ms < ADDRESS_TIMEOUT_MS; waited_ms++) {
		if (routing_is_local(&netlink, ip, &is_local) < 0)
			return;
		if (!is_local)
			poll(NULL, 0, 1);
	}
}

/*
 * The kernel wants CAP_NET_ADMIN of both the socket's opener and us. We have it over a user
 * namespace that our user made. In an engine's own, it is permitted but must be raised.
 */
static void mirror(struct interface *interface)
{
	privileges_set_effective(CAPABILITY(NET_ADMIN), true);

	int r = mirror_apply(&interface->device, &interface->host,
			     interface_needed_for(interface->policy));

	privileges_set_effective(CAPABILITY(NET_ADMIN), false);
	interface->is_mirrored = r == 0;
	if (r == 0)
		await_ipv6_address(interface);
	if (r < 0)
		log_warning("its interface lacks some of the host's addresses or routes: %s",
			    strerror(-r));
}

static void list_addresses(const struct interface *interface, struct interface_addresses *addresses)
{
	const struct host_network *host = &interface->host;

	memset(addresses, 0, sizeof(*addresses));
	addresses->link = interface->device.index;
	for (int v4 = 0; v4 < 2; v4++)
		addresses->primary[v4] =
			ip_is_any(&host->primary[v4]) ? change_placeholder(v4) : host->primary[v4];
	for (size_t i = 0; i < host->address_count; i++)
		if (ip_is_routable(&host->addresses[i].ip))
			addresses->list[addresses->count++] = host->addresses[i].ip;
}

static void follow_host(struct interface *interface)
{
	struct interface_addresses addresses;
	struct host_network host;
	int r = read_host(&host);

	if (r < 0) {
		log_debug("cannot read the host's addresses: %s", strerror(-r));
		interface_refresh(interface);
		return;
	}
	if (interface->is_mirrored && memcmp(&host, &interface->host, sizeof(host)) == 0)
		return;
	interface->host = host;
	/* First, so that the relay knows each address that a packet can come from. */
	list_addresses(interface, &addresses);
	relay_set_addresses(interface->relay, &addresses);
	mirror(interface);
}

/* ---- Getting the device ---- */

static int note_publish_loopback(void *enabled, const char *name, const char *value)
{
	if (name && strcmp(name, "publish-loopback") == 0)
		flag_parse_bool(value, enabled);
	return 0;
}

/* -EBUSY leaves a subscription to the namespace's links in place of the one to the host. */
static int attach(struct interface *interface, int netns, struct b4ns_error *error)
{
	/* Subscribe first, so that no change falls between the reading and the events. */
	cleanup_close int host_events = netlink_open(NETLINK_ROUTE, HOST_EVENTS);
	struct device_request request = { .name = interface->host.name };
	int r = host_events < 0 ? host_events : read_host(&interface->host);

	if (r < 0)
		return error_set(error, r, "cannot read the host's addresses: %m");
	request.index = if_nametoindex(request.name);
	b4ns_policy_flags(interface->policy, note_publish_loopback, &request.takes_loopback);
	r = device_open(&interface->device, netns, &request, error);
	if (r < 0)
		return r;
	/* One event is as good as many. The kernel rounds this up to its smallest size. */
	setsockopt(host_events, SOL_SOCKET, SO_RCVBUF, &(int){ 0 }, sizeof(int));
	interface->host_events = take_fd(&host_events);
	mirror(interface);
	return 0;
}

int interface_open(struct interface **result, int netns, const struct b4ns_policy *policy,
		   struct b4ns_error *error)
{
	struct interface *interface = malloc(sizeof(*interface));

	*result = NULL;
	if (!interface)
		return error_set(error, -ENOMEM, "%m");
	*interface = (struct interface){
		.policy = policy,
		.device = DEVICE_INIT,
		.netns = -1,
		.host_events = -1,
		.events = -1,
		.timer = -1,
	};

	int r = attach(interface, netns, error);

	if (r < 0 && r != -EBUSY) {
		interface_free(interface);
		return r;
	}
	if (r == -EBUSY)
		interface->netns = fcntl(netns, F_DUPFD_CLOEXEC, 0);
	*result = interface;
	return r;
}

static int give_to_relay(struct interface *interface, struct b4ns_error *error)
{
	const int *fds = interface->device.fds;
	struct interface_addresses addresses;
	int r = interface->get_relay(interface->data, &interface->relay);

	if (r < 0)
		return error_set(error, r, "cannot start b4ns-relay: %m");

	cleanup_close int tun = fcntl(fds[DEVICE_FD_TUN], F_DUPFD_CLOEXEC, 0);

	if (tun < 0)
		return error_set(error, -errno, "cannot start b4ns-relay: %m");
	list_addresses(interface, &addresses);
	return relay_set_device(interface->relay, take_fd(&tun),
				take_fd(&interface->device.fds[DEVICE_FD_DIAG]), interface->closed,
				&addresses, error);
}

/* ---- Events ---- */

static int subscription(const struct interface *interface)
{
	return interface_is_attached(interface) ? interface->host_events
						: interface->device.fds[DEVICE_FD_LINK_EVENTS];
}

static int watch_subscription(const struct interface *interface)
{
	return events_add_fd(interface->events, subscription(interface), EPOLLIN);
}

static void respond_later(const struct interface *interface)
{
	const struct itimerspec delay = { .it_value.tv_nsec = SETTLE_MS * 1000000L };

	events_remove(interface->events, subscription(interface));
	timerfd_settime(interface->timer, 0, &delay, NULL);
}

void interface_refresh(struct interface *interface)
{
	interface->is_mirrored = false;
	respond_later(interface);
}

/* The device has lost its carrier or has gone, if the one who had it has ended. */
static void try_to_take_over(struct interface *interface)
{
	struct b4ns_error error;

	events_remove(interface->events, subscription(interface));
	device_close(&interface->device);

	int r = attach(interface, interface->netns, &error);

	if (r == 0) {
		close_fd(&interface->netns);
		r = give_to_relay(interface, &error);
	}
	if (r < 0 && r != -EBUSY)
		log_warning("UDP and ping may fail: cannot take over the interface: %s",
			    error.message);
	if (r == -EBUSY || interface->relay)
		watch_subscription(interface);
}

void interface_dispatch(struct interface *interface)
{
	uint64_t expirations;

	if (read(interface->timer, &expirations, sizeof(expirations)) < 0) {
		respond_later(interface);
		return;
	}
	if (!interface_is_attached(interface)) {
		try_to_take_over(interface);
		return;
	}
	netlink_drain(interface->host_events);
	watch_subscription(interface);
	follow_host(interface);
}

static int open_events(struct interface *interface)
{
	interface->events = events_open();
	if (interface->events < 0)
		return interface->events;
	interface->timer = or_errno(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
	if (interface->timer < 0)
		return interface->timer;

	int r = events_add_fd(interface->events, interface->timer, EPOLLIN);

	return r < 0 ? r : watch_subscription(interface);
}

int interface_serve(struct interface *interface, bool closed, relay_getter *get_relay, void *data,
		    struct b4ns_error *error)
{
	int r = open_events(interface);

	if (r < 0)
		return error_set(error, r, "cannot follow the host's addresses: %m");
	interface->closed = closed;
	interface->get_relay = get_relay;
	interface->data = data;
	return interface_is_attached(interface) ? give_to_relay(interface, error) : 0;
}

int interface_fd(const struct interface *interface)
{
	return interface->events;
}

void interface_remove(const struct interface *interface)
{
	if (interface)
		device_give_up(&interface->device);
}

void interface_free(struct interface *interface)
{
	if (!interface)
		return;
	device_close(&interface->device);
	close_fd(&interface->netns);
	close_fd(&interface->host_events);
	close_fd(&interface->events);
	close_fd(&interface->timer);
	free(interface);
}
