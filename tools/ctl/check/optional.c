/* SPDX-License-Identifier: MIT */
/* Checks of kernel features and settings without which b4ns runs, but loses something. */
#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/netlink.h"
#include "base/sock.h"
#include "base/sock_diag.h"
#include "check.h"
#include "cli/log.h"
#include "peers/token.h"
#include "status/diag.h"
#include "worker/status.h"

/* The headers may be older than the kernel. */
#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define LOW_PORT 80

static int try_buf_lock(struct trial *trial)
{
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int locks;
	socklen_t length = sizeof(locks);

	(void)trial;
	if (sock < 0)
		return -errno;
	return or_errno(getsockopt(sock, SOL_SOCKET, SO_BUF_LOCK, &locks, &length));
}

/* The kernel checks the flags before it reads the program, so with none EFAULT means success. */
static int try_wait_killable(struct trial *trial)
{
	const unsigned flags =
		SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	int r = or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL));

	if (r == -EBUSY)
		return trial_skip(trial, "seccomp listener");
	return r == -EFAULT ? 0 : r;
}

static int try_sync_wake_up(struct trial *trial)
{
	unsigned traps = B4NS_TRAP_CORE;
	cleanup_close int notify = b4ns_filter_install(&traps, &trial->note);

	if (notify < 0)
		return trial_skip(trial, "seccomp listener");
	return or_errno(
		ioctl(notify, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP));
}

static int try_thread_pidfd(struct trial *trial)
{
	(void)trial;
	return or_errno(syscall(SYS_pidfd_open, getpid(), PIDFD_THREAD));
}

static int try_process_vm(struct trial *trial)
{
	char byte = 0;
	const struct iovec vector = { .iov_base = &byte, .iov_len = 1 };

	(void)trial;
	return or_errno(process_vm_readv(getpid(), &vector, 1, &vector, 1, 0));
}

static int try_kcmp(struct trial *trial)
{
	(void)trial;
	return or_errno(syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0, 0));
}

/* Without a protocol's module, a dump seems empty. So look for a socket that is known to exist. */
static int find_own_socket(int protocol)
{
	const int type = protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM;
	const struct address client = { .ip = ip_loopback(true) };
	struct address server = client;
	cleanup_close int diag = netlink_open(NETLINK_SOCK_DIAG, 0);
	cleanup_close int sock = or_errno(socket(AF_INET, type | SOCK_CLOEXEC, 0));

	if (diag < 0 || sock < 0)
		return diag < 0 ? diag : sock;

	int r = sock_bind(sock, &server, AF_INET);

	if (r == 0 && type == SOCK_STREAM)
		r = or_errno(listen(sock, 0));
	if (r == 0)
		r = sock_local(sock, &server);
	if (r == 0)
		r = sock_diag_has_server(diag, protocol, &client, &server, 0) ?: -EPROTONOSUPPORT;
	return r < 0 ? r : 0;
}

static int try_sock_diag(struct trial *trial)
{
	struct diag diag = { 0 };
	int r = diag_add_own(&diag);

	(void)trial;
	free(diag.list);
	if (r == 0)
		r = find_own_socket(IPPROTO_TCP);
	return r < 0 ? r : find_own_socket(IPPROTO_UDP);
}

/* bind checks the privilege before it looks for a conflict, so EADDRINUSE means success. */
static int try_low_port(struct trial *trial)
{
	const struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(LOW_PORT) };
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	(void)trial;
	if (sock < 0)
		return -errno;
	/* So that we do not get in the way of a server that starts just now. */
	setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));

	int r = or_errno(bind(sock, (const struct sockaddr *)&address, sizeof(address)));

	return r == -EADDRINUSE ? 0 : r;
}

/* Writes a status file as each keeper does, but with version 0, which readers skip. */
static int write_status_file(int directory)
{
	const struct status_head unfinished = { 0 };
	uint64_t token = 0;

	signal(SIGXFSZ, SIG_IGN);
	status_raise_limit();

	cleanup_close int file = token_acquire(directory, &token);

	if (file < 0)
		return file;

	int r = or_errno(write(file, &unfinished, sizeof(unfinished)));

	token_remove_files(directory, token);
	return r;
}

static int try_runtime_dir(struct trial *trial)
{
	struct b4ns_error error;
	cleanup_close int directory = runtime_dir_open(STATUS_DIR, &error);

	if (directory < 0 && !status_lacks_room(directory))
		return error_set(&trial->note, directory, "%s; %s", error.message,
				 trial->check->advice);

	int r = directory < 0 ? directory : write_status_file(directory);

	if (status_lacks_room(r))
		return error_set(&trial->note, r, "%m: no container can start (%s)",
				 r == -EFBIG ? "raise ulimit -f" : "make room there");
	return r;
}

const struct check optional_checks[] = {
	{ .name = "SO_BUF_LOCK",
	  .run = try_buf_lock,
	  .advice = "some buffer sizes are not carried to a host socket (use Linux 5.15)" },
	{ .name = "killable waits",
	  .run = try_wait_killable,
	  .advice = "signals interrupt more of b4ns-run's trapped calls (use Linux 5.19)" },
	{ .name = "direct wake-ups",
	  .run = try_sync_wake_up,
	  .advice = "each trapped call is slower (use Linux 6.6)" },
	{ .name = "thread pidfds",
	  .run = try_thread_pidfd,
	  .advice =
		  "socket calls fail in a process whose first thread has exited (use Linux 6.9)" },
	{ .name = "process_vm_readv",
	  .run = try_process_vm,
	  .advice = "workers go through /proc and b4ns-memopen (use CONFIG_CROSS_MEMORY_ATTACH)" },
	{ .name = "kcmp",
	  .run = try_kcmp,
	  .advice = "switching a socket that is in an epoll set is slower (use CONFIG_KCMP)" },
	{ .name = "sock_diag",
	  .run = try_sock_diag,
	  .advice = "traffic to an interface's own addresses goes to the host, and b4nsctl status "
		    "cannot list sockets (load tcp_diag, udp_diag and unix_diag)" },
	{ .name = "low ports",
	  .run = try_low_port,
	  .advice = "port 80 of the host cannot be published (set the sysctl "
		    "net.ipv4.ip_unprivileged_port_start=80)" },
	{ .name = "XDG_RUNTIME_DIR",
	  .run = try_runtime_dir,
	  .advice = "b4nsctl status, shortcuts and the default sockets need it" },
	{ 0 },
};
