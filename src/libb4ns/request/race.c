/* SPDX-License-Identifier: MIT */
/* Proving that no other task can swap a host socket into a call. See race.h. */
#include "race.h"

#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "switch/switch.h"

/* /proc/PID/task has a link for each thread, besides the two of any directory. */
#define LINKS_WITH_ONE_THREAD 3

/*
 * The caller cannot start a task while it waits for us, and if it stops waiting our reply fails.
 * Processes come to share a descriptor table only through clone, which our filter reports, and
 * clone3, which it refuses. A filter that is not ours does neither.
 */
static bool file_table_is_private(const struct call *call)
{
	const struct container *container = call->container;
	struct stat st;

	if (!(container->flags & B4NS_TRAP_CORE) || container->journal->shares_file_tables)
		return false;

	cleanup_close int tasks = proc_open((pid_t)call->request.pid, O_PATH, "task");
	return tasks >= 0 && fstat(tasks, &st) == 0 && st.st_nlink == LINKS_WITH_ONE_THREAD;
}

struct search {
	const struct call *call;
	uint64_t socket_mount;
};

static int is_host_socket(void *data, int number, const struct fdinfo *info)
{
	const struct search *search = data;

	if (info->mount != search->socket_mount)
		return 0;

	cleanup_close int sock = thread_take(search->call->thread, number);
	if (sock < 0)
		return sock;

	int domain = sock_get(sock, SOL_SOCKET, SO_DOMAIN);
	uint64_t netns = sock_netns(sock);
	return domain != AF_UNIX && (!netns || netns == search->call->container->sw->own_netns);
}

static bool caller_has_no_host_socket(const struct call *call)
{
	struct fdinfo socket_info;

	if (fdinfo_of_own(call->sock, &socket_info) < 0)
		return false;

	struct search search = { .call = call, .socket_mount = socket_info.mount };
	return thread_scan(call->thread, NULL, is_host_socket, &search) == 0;
}

/* True of a netlink address, for example. The length is in a register, so it cannot change. */
static bool address_is_too_short_for_ip(const struct call *call)
{
	/* Two bytes are enough for AF_UNSPEC, which frees a host UDP socket from its interface. */
	if (call->syscall == SYSCALL_CONNECT && call->container->has_udp)
		return false;
	if (call->syscall != SYSCALL_CONNECT && call->syscall != SYSCALL_BIND)
		return false;
	return !call->socketcall && (uint32_t)call->args[2] < sizeof(struct sockaddr_in);
}

bool call_may_continue(const struct call *call)
{
	/* Any process can change a path in shared memory, or a symbolic link on the way. */
	if (call->syscall == SYSCALL_CONNECT && call->container->checks_unix_connects)
		return false;
	if (address_is_too_short_for_ip(call))
		return true;
	if (!file_table_is_private(call))
		return false;
	/* With socketcall even the descriptor's number is in memory, which may be shared. */
	if (call->socketcall)
		return caller_has_no_host_socket(call);

	/* Look again: the last other thread may have swapped the socket before it ended. */
	cleanup_close int again = thread_take(call->thread, (int)call->args[0]);
	uint64_t cookie = sock_cookie(again);
	return call->netns != NETNS_HOST && cookie && cookie == sock_cookie(call->sock);
}
