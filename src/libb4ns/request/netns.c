/* SPDX-License-Identifier: MIT */
/* Recognising and entering the container's network namespace, and making sockets in it. */
#include "netns.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/stat.h>

#include "as_caller.h"
#include "base/cleanup.h"
#include "base/events.h"
#include "base/sock.h"
#include "switch/switch.h"

int netns_init(struct netns *netns, int net_dev, void (*on_enter)(const struct call *call))
{
	struct stat containers, ours;

	*netns = (struct netns){ .fd = -1,
				 .unprivileged_port_start = -1,
				 .bindv6only = -1,
				 .unused_socket = -1,
				 .addresses = { .events = -1, .requests = -1 },
				 .on_enter = on_enter };
	if (fstat(net_dev, &containers) < 0 || stat("/proc/thread-self/net/dev", &ours) < 0)
		return -errno;
	netns->net_dev_inode = containers.st_ino;
	netns->is_hosts = containers.st_ino == ours.st_ino;
	return 0;
}

void netns_close(struct netns *netns)
{
	close_fd(&netns->fd);
	close_fd(&netns->unprivileged_port_start);
	close_fd(&netns->bindv6only);
	close_fd(&netns->unused_socket);
	addresses_close(&netns->addresses);
}

struct socket_arguments {
	int domain, type, protocol;
};

static int socket_task(const int *fds, void *data, size_t length)
{
	const struct socket_arguments *arguments = data;

	(void)fds;
	(void)length;
	return or_errno(socket(arguments->domain, arguments->type, arguments->protocol));
}

static struct nshelper_job socket_job(const struct socket_arguments *arguments)
{
	return (struct nshelper_job){ .task = socket_task,
				      .data = arguments,
				      .length = sizeof(*arguments),
				      .returns_fd = true };
}

int netns_new_socket_in(const struct call *call, int netns, int domain, int type, int protocol)
{
	const struct socket_arguments arguments = { domain, type, protocol };
	struct nshelper_job job = socket_job(&arguments);

	job.netns = &netns;
	return as_caller_run(call, job);
}

int netns_new_socket(const struct call *call, int domain, int type, int protocol)
{
	const struct netns *netns = &call->container->netns;

	if (!netns->cookie)
		return -EACCES;

	const struct socket_arguments arguments = { domain, type, protocol };
	struct nshelper_job job = socket_job(&arguments);

	job.netns = &netns->fd;
	job.any_groups = true;
	return as_caller_run(call, job);
}

/* Runs the job in the container's namespace, with the rights of that namespace's owner. */
static int run_as_owner(const struct call *call, struct nshelper_job job)
{
	job.netns = &call->container->netns.fd;
	job.as_owner = true;
	return as_caller_run(call, job);
}

int netns_new_tcp_socket_as_owner(const struct call *call, int domain)
{
	const struct socket_arguments arguments = { domain, SOCK_STREAM | SOCK_NONBLOCK, 0 };

	if (!call->container->netns.cookie)
		return -EACCES;
	return run_as_owner(call, socket_job(&arguments));
}

bool netns_own_address(struct netns *netns, bool v4, struct in6_addr *ip)
{
	struct connect_facts facts;

	if (!netns->cookie || addresses_get(&netns->addresses, &facts) < 0)
		return false;
	for (size_t i = 0; i < facts.count; i++) {
		if (ip_is_v4(&facts.addresses[i].ip) == v4 &&
		    !ip_is_scoped(&facts.addresses[i].ip)) {
			*ip = facts.addresses[i].ip;
			return true;
		}
	}
	return false;
}

/* -ENOENT if the helper is in another namespace than the one with this inode. */
static int check_inode_task(const int *proc, void *inode, size_t length)
{
	struct stat net_dev;

	(void)length;
	if (fstatat(*proc, "thread-self/net/dev", &net_dev, 0) < 0)
		return -errno;
	return net_dev.st_ino == *(const ino_t *)inode ? 0 : -ENOENT;
}

static int open_task(const int *directory, void *path, size_t length)
{
	(void)length;
	return or_errno(openat(*directory, path, O_RDONLY));
}

/* The file shows the setting of the namespace that it was opened in. */
static int open_sysctl(const struct call *call, int proc, const char *path)
{
	return run_as_owner(call, (struct nshelper_job){ .task = open_task,
							 .fds = &proc,
							 .fd_count = 1,
							 .data = path,
							 .length = strlen(path) + 1,
							 .returns_fd = true });
}

/* After a failure, every port counts as privileged, or there are no early sockets. */
static void follow_sysctls(const struct call *call, struct netns *netns, int proc)
{
	static const struct socket_arguments tcp = { AF_INET, SOCK_STREAM, 0 };

	netns->unprivileged_port_start =
		open_sysctl(call, proc, "sys/net/ipv4/ip_unprivileged_port_start");
	if (!container_has_early_sockets(call->container))
		return;
	netns->bindv6only = open_sysctl(call, proc, "sys/net/ipv6/bindv6only");
	netns->unused_socket = run_as_owner(call, socket_job(&tcp));
}

static int follow_addresses(const struct call *call, struct addresses *addresses)
{
	static const struct socket_arguments rtnetlink = { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE };

	addresses->events = run_as_owner(call, socket_job(&rtnetlink));
	if (addresses->events < 0)
		return addresses->events;
	addresses->requests = run_as_owner(call, socket_job(&rtnetlink));
	if (addresses->requests < 0)
		return addresses->requests;

	int r = addresses_subscribe(addresses);
	if (r < 0)
		return r;
	return events_add(call->container->events, addresses->events, EPOLLIN, addresses);
}

static int open_through_caller(const struct call *call, struct netns *netns)
{
	netns->fd = proc_open((pid_t)call->request.pid, O_RDONLY, "ns/net");
	if (netns->fd < 0)
		return netns->fd;

	struct stat st;
	if (fstat(netns->fd, &st) < 0)
		return -errno;
	netns->inode = st.st_ino;

	cleanup_close int proc = or_errno(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
	if (proc < 0)
		return proc;

	/* The thread may have moved to another namespace by now, or its id may be another's. */
	int r = run_as_owner(call, (struct nshelper_job){ .task = check_inode_task,
							  .fds = &proc,
							  .fd_count = 1,
							  .data = &netns->net_dev_inode,
							  .length = sizeof(netns->net_dev_inode) });
	if (r < 0)
		return r;
	r = follow_addresses(call, &netns->addresses);
	if (r < 0)
		return r;

	follow_sysctls(call, netns, proc);
	netns->cookie = sock_netns(netns->addresses.events);
	if (!netns->cookie)
		return -EAGAIN;
	call->container->journal->netns_cookie = netns->cookie;
	return 0;
}

/* A thread can change only its own namespace, so it cannot do that while its call waits. */
int netns_has_caller(const struct call *call)
{
	struct stat net_dev;

	if (stat(proc_path((pid_t)call->request.pid, "net/dev").text, &net_dev) < 0)
		return -errno;
	return net_dev.st_ino == call->container->netns.net_dev_inode;
}

int netns_enter(const struct call *call)
{
	struct container *container = call->container;
	struct netns *netns = &container->netns;

	if (netns->cookie)
		return 0;

	int r = netns_has_caller(call);
	if (r <= 0)
		return r;

	/*
	 * With no notify descriptor, the jobs go on when a signal interrupts the call. Otherwise a
	 * fast timer would keep them from ever finishing.
	 */
	const struct call uninterruptible = {
		.container = container, .notify = -1, .request = call->request, .sock = -1
	};
	r = open_through_caller(&uninterruptible, netns);
	if (r < 0)
		netns_close(netns);
	else
		netns->on_enter(call);

	/* Most containers never need a namespace helper again. */
	nshelpers_stop(&container->nshelpers);
	if (r == 0 && netns->tell_runtime)
		netns->tell_runtime(netns->runtime_data, netns->fd, (pid_t)call->request.pid);
	return r;
}

int netns_classify_socket(struct call *call)
{
	uint64_t cookie = sock_netns(call->sock);

	if (!cookie)
		return -EPERM;

	int r = netns_enter(call);
	if (r < 0)
		return r;
	if (cookie == call->container->sw->own_netns)
		call->netns = NETNS_HOST;
	else if (cookie == call->container->netns.cookie)
		call->netns = NETNS_CONTAINER;
	else
		call->netns = NETNS_OTHER;
	return 0;
}

bool netns_port_is_unprivileged(const struct netns *netns, uint16_t port)
{
	char text[16];

	return proc_read(netns->unprivileged_port_start, text, sizeof(text)) > 0 &&
	       port >= strtoul(text, NULL, 10);
}
