/* SPDX-License-Identifier: MIT */
/*
 * A runtime with its own filter and notify loop, and no policy or context. Its
 * command may dial out with TCP over IPv4, and has no other use of the network.
 *
 * It keeps the isolation rule of b4ns(7) by never letting a call continue: it
 * makes a call itself, on copies, or refuses it. There is one departure, from
 * point 2: an option is set with the runtime's capabilities, not the caller's.
 * For an ordinary user those reach only the container's own, unconnected network.
 *
 * A context does better in two ways. Here a blocking connect holds up the other
 * calls, and one that a signal restarts can fail with EISCONN.
 */
#include <b4ns.h>
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOCKETS_MAX 4096

struct state {
	struct b4ns_sockopts *options;
};

static struct b4ns_switch *sw;
static struct b4ns_fdtable *sockets;
static int notify;
static uint64_t host_network;

static void check(int result, const char *what)
{
	if (result < 0)
		errx(125, "cannot %s: %s", what, strerror(-result));
}

static int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

/* For options of 4 or 8 bytes, on a little-endian machine. 0 on failure. */
static uint64_t option(int sock, int name)
{
	uint64_t value = 0;

	getsockopt(sock, SOL_SOCKET, name, &value,
		   &(socklen_t){ name == SO_NETNS_COOKIE ? sizeof(value) : sizeof(int) });
	return value;
}

static void release(void *state)
{
	b4ns_sockopts_free(((struct state *)state)->options);
}

static int set_and_record(int sock, int level, int name, const void *value, socklen_t length)
{
	void *slot;
	int r = b4ns_fdtable_track(sockets, sock, &slot);

	if (r < 0)
		return r;

	struct state *state = slot;
	if (!state->options)
		r = b4ns_sockopts_new(&state->options);
	if (r == 0)
		r = or_errno(setsockopt(sock, level, name, value, length));
	return r < 0 ? r : b4ns_sockopts_record(state->options, level, name, value, length);
}

static int on_setsockopt(const struct seccomp_notif *request)
{
	const __u64 *args = request->data.args;
	int level = (int)args[1], name = (int)args[2];
	socklen_t length = args[4];
	unsigned kind = b4ns_sockopts_classify(level, name, NULL);
	char value[256];

	/* Among the others are those whose value is a pointer or a descriptor of the caller's. */
	if (!(kind & B4NS_SOCKOPT_CARRIED) || (kind & B4NS_SOCKOPT_REDIRECTS))
		return -ENOPROTOOPT;
	if (length > sizeof(value))
		return -EINVAL;

	int r = b4ns_switch_read(sw, request, args[3], value, length);
	int sock = r < 0 ? r : b4ns_switch_take(sw, notify, request, (int)args[0]);
	if (sock < 0)
		return sock;
	r = set_and_record(sock, level, name, value, length);
	close(sock);
	return r;
}

/* Consumes `inside`, and returns the host socket that has taken its place. */
static int move_to_host(const struct seccomp_notif *request, int inside)
{
	const struct state *state = b4ns_fdtable_find(sockets, inside);
	int host = or_errno(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	int r = host < 0 ? host
			 : b4ns_sockopts_replay(state ? state->options : NULL, inside, host, NULL);

	if (r < 0)
		close(inside);
	else
		r = b4ns_switch_replace(sw, notify, request, (int)request->data.args[0], inside,
					host);
	if (r < 0 && host >= 0)
		close(host);
	return r < 0 ? r : host;
}

static bool means_loopback(struct in_addr address)
{
	uint32_t network = ntohl(address.s_addr) >> 24;

	return network == 0 || network == 127;
}

/* A socket that is the host's already gets here too, and passes the same checks. */
static int on_connect(const struct seccomp_notif *request)
{
	const __u64 *args = request->data.args;
	struct sockaddr_in to;

	if ((socklen_t)args[2] < sizeof(to))
		return -EINVAL;

	int r = b4ns_switch_read(sw, request, args[1], &to, sizeof(to));
	if (r < 0)
		return r;
	if (to.sin_family != AF_INET)
		return -EAFNOSUPPORT;
	if (means_loopback(to.sin_addr))
		return -ENETUNREACH;

	int sock = b4ns_switch_take(sw, notify, request, (int)args[0]);
	if (sock < 0)
		return sock;
	if (option(sock, SO_DOMAIN) != AF_INET || option(sock, SO_TYPE) != SOCK_STREAM) {
		close(sock);
		return -EPROTONOSUPPORT;
	}
	if (option(sock, SO_NETNS_COOKIE) != host_network)
		sock = move_to_host(request, sock);
	if (sock < 0)
		return sock;
	r = or_errno(connect(sock, (struct sockaddr *)&to, sizeof(to)));
	close(sock);
	return r;
}

static void answer(const struct seccomp_notif *request)
{
	/* Refuses bind, listen, and a nested network, whose sockets would not be ours to switch. */
	struct seccomp_notif_resp response = { .id = request->id, .error = -EPERM };
	int nr = request->data.nr;

	if (nr == SCMP_SYS(epoll_create) || nr == SCMP_SYS(epoll_create1)) {
		int flags = nr == SCMP_SYS(epoll_create1) ? (int)request->data.args[0] : 0;

		b4ns_switch_epoll_create(sw, notify, request, flags); /* replies */
		return;
	}
	if (nr == SCMP_SYS(connect))
		response.error = on_connect(request);
	else if (nr == SCMP_SYS(setsockopt))
		response.error = on_setsockopt(request);
	/* It fails if the call has been interrupted, and then nobody waits for it. */
	ioctl(notify, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* The filter has the native architecture alone, so a 32-bit call kills the thread. */
static _Noreturn void container(int channel, char **command)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	check(or_errno(unshare(CLONE_NEWUSER | CLONE_NEWNET)), "make the namespaces");
	check(filter ? b4ns_filter_add_rules(filter, B4NS_TRAP_CORE) : -ENOMEM, "make the filter");
	check(seccomp_load(filter), "load the filter");

	int number = seccomp_notify_fd(filter);
	if (write(channel, &number, sizeof(number)) < 0 || read(channel, &number, 1) != 1)
		_exit(125);
	execvp(*command, command);
	err(127, "%s", *command);
}

/* Sets `notify`, and returns a pidfd. */
static int start(char **command)
{
	int ends[2], number;

	check(or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)), "make a pair");
	host_network = option(ends[0], SO_NETNS_COOKIE);

	pid_t pid = fork();
	check(or_errno(pid), "fork");
	if (pid == 0) {
		close(ends[0]);
		container(ends[1], command);
	}
	close(ends[1]);
	check(read(ends[0], &number, sizeof(number)) > 0 ? 0 : -ECHILD, "start the container");

	int pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
	notify = pidfd < 0 ? pidfd : or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0));
	check(notify, "take the notify descriptor");
	check(or_errno(write(ends[0], "", 1)), "release the container");
	close(ends[0]);
	return pidfd;
}

int main(int argc, char **argv)
{
	siginfo_t end;

	if (argc < 2)
		errx(2, "usage: blocks COMMAND...");
	check(b4ns_switch_new(&sw, B4NS_TRAP_CORE | B4NS_SINGLE_THREADED), "make the switch");
	check(b4ns_fdtable_new(&sockets, sizeof(struct state), SOCKETS_MAX, release),
	      "make the table");

	int pidfd = start(argv + 1);
	struct pollfd fds[] = { { pidfd, POLLIN, 0 }, { notify, POLLIN, 0 } };
	while (poll(fds, 2, -1) > 0 && !fds[0].revents && (fds[1].revents & POLLIN)) {
		struct seccomp_notif request = { 0 };

		if (ioctl(notify, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0)
			answer(&request);
	}
	close(notify);
	b4ns_fdtable_free(sockets);
	b4ns_switch_free(sw);
	check(or_errno(waitid(P_ALL, 0, &end, WEXITED)), "wait");
	return end.si_status + (end.si_code == CLD_EXITED ? 0 : 128);
}
