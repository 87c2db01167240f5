/* SPDX-License-Identifier: MIT */
/* Waits for the container's first process, and finds out whether and how it can be served. */
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/events.h"
#include "base/file.h"
#include "base/procfs.h"
#include "cli/privileges.h"
#include "engine/inspect.h"
#include "server.h"

#define PROC_FILE_MAX (1 << 20)

static int await_request(const struct channel *channel, struct request *request)
{
	struct pollfd fds[] = { for_reading(channel->sock), for_reading(channel->listener) };

	for (;;) {
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
		if (fds[1].revents && !channel_accept(channel))
			fds[1].fd = -1;

		int r = channel_receive(channel, request);

		if (r == 0 || (r > 0 && request->message.kind == REQUEST_STOP))
			return -ESRCH;
		if (r > 0 && request->message.kind == REQUEST_ATTACH)
			return 0;
		request_clear(request);
		if (r < 0 && r != -EAGAIN)
			return r;
	}
}

/* In an engine's user namespace, we have the capability permitted but not effective. */
static int netns_of_socket(int sock)
{
	privileges_keep(CAPABILITY(NET_ADMIN), UINT64_MAX);

	cleanup_close int netns = or_errno(ioctl(sock, SIOCGSKNS));
	int r = privileges_drop();

	return r < 0 ? r : take_fd(&netns);
}

/* Also if that cannot be told. `own` is the path of our namespace of that type. */
static bool is_our_namespace(int namespace, const char *own)
{
	struct stat its, ours;

	return fstat(namespace, &its) < 0 || stat(own, &ours) < 0 || its.st_ino == ours.st_ino;
}

static int refuse_host_network(struct b4ns_error *error)
{
	return error_set(error, -EINVAL,
			 "the container has no network namespace of its own: give it one before it "
			 "enters the server");
}

/* Unless the runtime has given the traits, and so has looked at the capabilities itself. */
static int check_capabilities(struct serve_args *args, struct b4ns_error *error)
{
	struct engine_container *container = &args->container;
	uint64_t *forbidden = &args->worker.keeper.channel.forbidden_caps;
	cleanup_close int owner = ioctl(args->netns, NS_GET_USERNS);
	bool has_net_admin = process_can_have(container->pid, CAP_NET_ADMIN) != 0;

	if (b4ns_policy_restricts(args->worker.policy))
		container->traits.net_admin = has_net_admin;
	/* With that trap there are rules, or a reload may bring some, and so a firewall. */
	if (!has_net_admin && (container->traps & B4NS_TRAP_SOCKET) &&
	    (container->has_link || container->under_engine))
		*forbidden |= CAPABILITY(NET_ADMIN);
	if (!is_our_namespace(owner, "/proc/self/ns/user"))
		return 0;
	*forbidden |= CAPABILITY(SYS_PTRACE);
	if (process_can_have(container->pid, CAP_SYS_PTRACE) == 0)
		return 0;
	return error_set(error, -EPERM,
			 "with CAP_SYS_PTRACE in the server's user namespace, the container could "
			 "take the host's sockets: drop it from the bounding set first");
}

/* For a process that has sent its own request, and so a socket of its network namespace. */
static int open_namespace(struct serve_args *args, struct b4ns_error *error)
{
	const struct engine_container *container = &args->container;

	args->netns = netns_of_socket(args->worker.answer);
	if (args->netns < 0)
		return error_set(error, args->netns,
				 "cannot open the container's network namespace, which must belong "
				 "to a user namespace of this user: %m");
	if (is_our_namespace(args->netns, "/proc/self/ns/net"))
		return refuse_host_network(error);

	return container->config_known ? 0 : check_capabilities(args, error);
}

/* Beside loopback, a tunnel module puts its fallback device in every namespace. */
static bool is_in_every_namespace(const char *link)
{
	static const char *const names[] = {
		"lo",	   "tunl0",   "sit0",	  "gre0",    "gretap0",
		"erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(link, names[i]) == 0)
			return true;
	return false;
}

/* A link that is down counts too: the container may bring it up. */
static bool has_link(pid_t pid)
{
	cleanup_free char *text = NULL;

	if (file_read_at(AT_FDCWD, proc_path(pid, "net/dev").text, 0, PROC_FILE_MAX, &text) < 0)
		return true;
	/* A link's line starts with its name and a colon. The headings have no colon. */
	for (char *line, *rest = text; (line = strsep(&rest, "\n"));) {
		char *name = strsep(&line, ":");

		if (line && !is_in_every_namespace(name + strspn(name, " ")))
			return true;
	}
	return false;
}

int container_await(struct serve_args *args, int *root, struct b4ns_error *error)
{
	struct channel *channel = &args->worker.keeper.channel;
	cleanup_request struct request request;
	int r = await_request(channel, &request);

	if (r < 0)
		return error_set(error, r, "cannot receive the container: %m");
	args->notify = take_fd(&request.fds[REQUEST_FD_NOTIFY]);
	args->worker.answer = take_fd(&request.fds[REQUEST_FD_ANSWER]);
	channel->runtime_end = take_fd(&request.fds[REQUEST_FD_CHANNEL]);
	*root = take_fd(&request.fds[REQUEST_FD_ROOT]);
	args->container.pid = request.message.pid;
	args->container.traps = request.message.traps;

	unsigned needed = channel->offered_traps & ~(B4NS_TRAP_KILLABLE | B4NS_TRAP_EARLY);

	if (needed & ~args->container.traps)
		return error_set(
			error, -EINVAL,
			"the container's seccomp filter lacks traps that the policy needs");
	if (args->container.pid <= 0)
		return error_set(error, -EINVAL, "the container's first process has no pid here");
	if (proc_inode(args->container.pid, "net/dev") == proc_inode(getpid(), "net/dev"))
		return refuse_host_network(error);
	args->container.has_link = has_link(args->container.pid);
	return *root < 0 ? 0 : open_namespace(args, error);
}

char **container_command(pid_t pid)
{
	cleanup_free char *text = NULL;
	int length =
		file_read_at(AT_FDCWD, proc_path(pid, "cmdline").text, 0, PROC_FILE_MAX, &text);
	size_t count = 0;

	if (length <= 0)
		return NULL;
	for (const char *word = text; word < text + length; word += strlen(word) + 1)
		count++;

	/* The pointers, and then the words. */
	char **words = malloc((count + 1) * sizeof(*words) + length + 1);

	if (!words)
		return NULL;

	char *word = memcpy(words + count + 1, text, length + 1);

	for (size_t i = 0; i < count; i++, word += strlen(word) + 1)
		words[i] = word;
	words[count] = NULL;
	return words;
}
