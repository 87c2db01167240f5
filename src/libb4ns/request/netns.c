/* SPDX-License-Identifier: MIT */
#include "netns.h"

#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "switch/switch.h"

int netns_open(struct netns *netns, int mark)
{
	struct stat its, ours;

	*netns = (struct netns){ .fd = -1,
				 .port_start = -1,
				 .addresses = { .events = -1, .requests = -1 } };
	if (fstat(mark, &its) < 0 || stat("/proc/thread-self/net/dev", &ours) < 0)
		return -errno;
	netns->mark_inode = its.st_ino;
	netns->is_hosts = its.st_ino == ours.st_ino;
	return 0;
}

void netns_close(struct netns *netns)
{
	close_fd(&netns->fd);
	close_fd(&netns->port_start);
	addresses_close(&netns->addresses);
}

static int socket_task(const int *fds, void *data, size_t length)
{
	const int *arguments = data;

	(void)fds;
	(void)length;
	return or_errno(socket(arguments[0], arguments[1], arguments[2]));
}

/* Which namespace's setting the file is depends on who opens it. */
static int port_start_task(const int *fds, void *data, size_t length)
{
	(void)data;
	(void)length;
	return or_errno(openat(fds[0], "sys/net/ipv4/ip_unprivileged_port_start", O_RDONLY));
}

static int new_socket(const struct call *call, int netns, bool as_owner, int domain, int type,
		      int protocol)
{
	const int arguments[] = { domain, type, protocol };

	return call_as_caller(call, (struct nshelper_job){ .task = socket_task,
							   .data = arguments,
							   .length = sizeof(arguments),
							   .returns_fd = true,
							   .netns = &netns,
							   .as_owner = as_owner });
}

/* -ENOENT if it is in another namespace than the one with this mark. */
static int check_mark_task(const int *fds, void *mark_inode, size_t length)
{
	struct stat mark;

	(void)length;
	if (fstatat(fds[0], "thread-self/net/dev", &mark, 0) < 0)
		return -errno;
	return mark.st_ino == *(const ino_t *)mark_inode ? 0 : -ENOENT;
}

static int open_inside(const struct call *call, struct netns *netns)
{
	struct addresses *addresses = &netns->addresses;
	struct epoll_event event = { EPOLLIN, { .ptr = addresses } };
	cleanup_close int proc = or_errno(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
	int r = proc;

	/* The thread that led us here may have moved, or its id may be another's by now. */
	if (r >= 0)
		r = call_as_caller(call, (struct nshelper_job){ .task = check_mark_task,
								.fds = &proc,
								.fd_count = 1,
								.data = &netns->mark_inode,
								.length = sizeof(netns->mark_inode),
								.netns = &netns->fd,
								.as_owner = true });
	if (r >= 0)
		r = addresses->events =
			new_socket(call, netns->fd, true, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	if (r >= 0)
		r = addresses->requests =
			new_socket(call, netns->fd, true, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	if (r >= 0)
		r = addresses_follow(addresses);
	if (r >= 0)
		r = or_errno(
			epoll_ctl(call->context->events, EPOLL_CTL_ADD, addresses->events, &event));
	if (r < 0)
		return r;
	netns->port_start = call_as_caller(call, (struct nshelper_job){ .task = port_start_task,
									.fds = &proc,
									.fd_count = 1,
									.returns_fd = true,
									.netns = &netns->fd,
									.as_owner = true });
	netns->cookie = sock_netns(addresses->events);
	if (!netns->cookie)
		return -EAGAIN;
	call->context->journal->ledger->netns_cookie = netns->cookie;
	return 0;
}

/* A thread can change only its own namespace, so not while its call is waiting. */
int netns_has_caller(const struct call *call)
{
	cleanup_close int file = proc_open((pid_t)call->request.pid, O_PATH, "net/dev");
	struct stat mark;

	if (file < 0 || fstat(file, &mark) < 0)
		return file < 0 ? file : -errno;
	return mark.st_ino == call->context->netns.mark_inode;
}

int netns_enter(const struct call *call)
{
	struct b4ns_context *context = call->context;
	struct netns *netns = &context->netns;
	int r = netns->cookie ? 0 : netns_has_caller(call);

	if (r <= 0)
		return r;
	netns->fd = proc_open((pid_t)call->request.pid, O_RDONLY, "ns/net");

	/* It goes on if a signal interrupts the call, or a fast timer would keep it from ending. */
	const struct call detached = { context, -1, call->request, .sock = -1 };
	r = netns->fd < 0 ? netns->fd : open_inside(&detached, netns);
	if (r < 0)
		netns_close(netns);
	else
		doors_reopen(call);
	/* Most containers never need one again. */
	nshelpers_stop(&context->nshelpers);
	if (r == 0 && context->network.found)
		context->network.found(context->network.data, netns->fd, (pid_t)call->request.pid);
	return r;
}

int netns_locate(struct call *call)
{
	uint64_t cookie = sock_netns(call->sock);
	int r = cookie ? netns_enter(call) : -EPERM;

	if (r < 0)
		return r;
	if (cookie == call->context->sw->own_netns)
		call->place = PLACE_HOST;
	else
		call->place = cookie == call->context->netns.cookie ? PLACE_OWN : PLACE_OTHER;
	return 0;
}

int netns_socket_in(const struct call *call, int netns, int domain, int type, int protocol)
{
	return new_socket(call, netns, false, domain, type, protocol);
}

int netns_new_socket(const struct call *call, int domain, int type, int protocol)
{
	const struct netns *own = &call->context->netns;

	return own->cookie ? netns_socket_in(call, own->fd, domain, type, protocol) : -EACCES;
}

bool netns_port_is_unprivileged(const struct netns *netns, uint16_t port)
{
	char text[16];

	return proc_read(netns->port_start, text, sizeof(text)) > 0 &&
	       port >= strtoul(text, NULL, 10);
}
