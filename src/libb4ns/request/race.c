/* SPDX-License-Identifier: MIT */
/*
 * When the kernel may run a trapped call.
 *
 * It looks the descriptor and the address up afresh. If another task can put a
 * host socket behind the number by then, and an address of its choice in
 * memory, our check was worth nothing.
 *
 * A Landlock layer that denied the container TCP would make the race harmless,
 * but it changes file operations. If it handles no right for files, it denies
 * LANDLOCK_ACCESS_FS_REFER once the program adds a layer that does. If it handles
 * one, it forbids mount.
 */
#include <sys/stat.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "switch/switch.h"

/*
 * The caller cannot start a task while it waits for us, and if it stops waiting
 * our reply fails. Processes come to share a table only through clone, which
 * our filter reports, and clone3, which it refuses; another filter does neither.
 */
static bool table_is_private(const struct call *call)
{
	const struct b4ns_context *context = call->context;

	if (!(context->flags & B4NS_TRAP_CORE) || context->journal->ledger->tables_shared)
		return false;

	cleanup_close int tasks = proc_open((pid_t)call->request.pid, O_PATH, "task");
	struct stat st;
	return tasks >= 0 && fstat(tasks, &st) == 0 && st.st_nlink == 2 + 1; /* one thread */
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
	return domain != AF_UNIX && (!netns || netns == search->call->context->sw->own_netns);
}

static bool holds_no_host_socket(const struct call *call)
{
	struct fdinfo socket_info;

	return fdinfo_of_own(call->sock, &socket_info) == 0 &&
	       thread_scan(call->thread, NULL, is_host_socket,
			   &(struct search){ call, socket_info.mount }) == 0;
}

bool call_may_continue(const struct call *call)
{
	bool has_udp = call->context->has_udp;

	/* Another process is enough to change a path in shared memory, or a link on the way. */
	if (call->kind == SYSCALL_CONNECT && call->context->unix_filter.check)
		return false;
	/*
	 * The length is in a register, and too short for an inet address (netlink's
	 * is). It is enough to disconnect, which would unconfine a UDP socket.
	 */
	if ((call->kind == SYSCALL_BIND || (call->kind == SYSCALL_CONNECT && !has_udp)) &&
	    !call->socketcall && (uint32_t)call->args[2] < sizeof(struct sockaddr_in))
		return true;
	if (!table_is_private(call))
		return false;
	/* With socketcall even the number is in memory, which another process may share. */
	if (call->socketcall)
		return holds_no_host_socket(call);

	/* Look again: the last other thread may have swapped the socket before it ended. */
	cleanup_close int again = thread_take(call->thread, (int)call->args[0]);
	uint64_t cookie = sock_cookie(again);
	return call->place != PLACE_HOST && cookie && cookie == sock_cookie(call->sock);
}
