/* SPDX-License-Identifier: MIT */
#include "unit.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fdpass.h"

#define ORDINARY_ID 60001
#define CHILD_SECONDS 20

int drop_root(void **state __attribute__((unused)))
{
	if (geteuid() != 0)
		return 0;
	if (setgroups(0, NULL) < 0 || setgid(ORDINARY_ID) < 0 || setuid(ORDINARY_ID) < 0)
		return -1;
	/* A change of uid closes /proc/PID and pidfd_getfd to the new user until the next exec. */
	return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}

uint64_t random_bits(void)
{
	static unsigned short seed[3] = { 0xb4, 0xb4, 0xb4 };
	uint64_t high = (uint32_t)jrand48(seed);

	return high << 32 | (uint32_t)jrand48(seed);
}

void mutate(char *text, size_t length)
{
	for (uint64_t n = 1 + random_bits() % 3; n; n--) {
		char byte = text[random_bits() % length];

		if (random_bits() % 4 == 0)
			byte = (char)random_bits();
		text[random_bits() % length] = byte;
	}
}

char *format(const char *pattern, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, pattern);
	length = vasprintf(&text, pattern, args);
	va_end(args);
	assert_true(length >= 0);
	return text;
}

char *requote(char *text)
{
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	return text;
}

int count_open_fds(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int tcp_socket(void)
{
	return socket(AF_INET, SOCK_STREAM, 0);
}

int listen_on_loopback(struct sockaddr_in *address)
{
	socklen_t length = sizeof(*address);
	int sock = tcp_socket();

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	assert_int_equal(bind(sock, (struct sockaddr *)address, length), 0);
	assert_int_equal(listen(sock, 8), 0);
	assert_int_equal(getsockname(sock, (struct sockaddr *)address, &length), 0);
	return sock;
}

int wait_for(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void require_at(bool holds, const char *text, int line)
{
	if (holds)
		return;
	dprintf(STDERR_FILENO, "line %d: not so: %s (errno: %s)\n", line, text, strerror(errno));
	_exit(1);
}

static bool skipped;

/* Returns errno. The filter is not b4ns's, so that a fault in that one is no reason to skip. */
static int try_listener(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct sock_fprog program = { 1, &allow };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
		    &program) < 0)
		return errno;
	return 0;
}

bool lacks_listener(void)
{
	struct b4ns_error error;
	pid_t child = fork();

	assert_true(child >= 0);
	if (child == 0)
		_exit(try_listener());

	int r = wait_for(child);

	if (r != 0)
		print_error("skipped: no seccomp listener can be made here: %s\n", strerror(r));
	else if (b4ns_check_kernel(&error) < 0)
		print_error("skipped: %s\n", error.message);
	else
		return false;
	return skipped = true;
}

bool lacks_long_options(void)
{
	cleanup_close int sock = tcp_socket();
	uint64_t cookie;

	if (getsockopt(sock, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){ sizeof(cookie) }) == 0)
		return false;
	print_error("skipped: getsockopt cannot read more than an int here: %s\n", strerror(errno));
	return skipped = true;
}

int exit_status(int failed)
{
	return failed ? 1 : skipped ? 77 : 0;
}

int spawn_filtered(pid_t *child, unsigned *traps, void (*body)(void))
{
	size_t count = 1;
	int pair[2], notify_fd;

	if (lacks_listener())
		skip();
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	*child = fork();
	assert_true(*child >= 0);
	if (*child == 0) {
		alarm(CHILD_SECONDS);
		notify_fd = b4ns_filter_install(traps, NULL);
		require(notify_fd >= 0);
		require(fdpass_send(pair[1], traps, sizeof(*traps), &notify_fd, 1) > 0);
		close(notify_fd);
		body();
		_exit(0);
	}
	close(pair[1]);
	assert_int_equal(fdpass_receive(pair[0], traps, sizeof(*traps), &notify_fd, &count, 0),
			 sizeof(*traps));
	close(pair[0]);
	return notify_fd;
}
