/* SPDX-License-Identifier: MIT */
/*
 * b4ns-memopen: opens a thread's memory from that thread's user namespace.
 *
 * /proc/TID/mem has mode 0600, and belongs to the thread's uid, or to the
 * namespace's root if it is not dumpable. The namespace's owner can override
 * that mode only from inside it. A process cannot leave again, hence this program.
 */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "cli/privileges.h"

extern const struct sock_fprog memopen_allowlist; /* from memopen.syscalls */

static const char help[] =
	"Usage: b4ns-memopen TID\n"
	"\n"
	"Opens /proc/TID/mem from that thread's user namespace, and sends the descriptor\n"
	"to standard output, which must be a Unix socket. b4ns starts it when needed.\n"
	"\n"
	"  --help     show this text\n"
	"  --version  show the version\n"
	"\n"
	"Example, with a socket as descriptor 3:\n"
	"  b4ns-memopen 4711 >&3\n";

/* Returns the thread id, as text. Exits after --help and --version, and on bad usage. */
static const char *parse_arguments(int argc, char **argv)
{
	static const struct option options[] = {
		{ .name = "help", .val = 'h' },
		{ .name = "version", .val = 'v' },
		{ 0 },
	};

	opterr = 0;

	int option = getopt_long(argc, argv, "", options, NULL);

	if (option == 'h')
		exit(fputs(help, stdout) < 0);
	if (option == 'v')
		exit(puts("b4ns-memopen version " B4NS_VERSION) < 0);

	const char *tid = option == -1 && optind == argc - 1 ? argv[optind] : "";
	size_t digits = strspn(tid, "0123456789");

	if (digits == 0 || digits > 10 || tid[digits] != '\0')
		errx(2, "expected one thread id (see --help)");
	return tid;
}

static int enter(int userns)
{
	/* Or the container's root could trace us once we are in. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;

	int r = allowlist_enter(&memopen_allowlist);

	if (r < 0)
		return r;
	if (setns(userns, CLONE_NEWUSER) < 0)
		return -errno;
	return privileges_keep(CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_OVERRIDE), 0);
}

int main(int argc, char **argv)
{
	const char *tid = parse_arguments(argc, argv);
	char path[32];

	/* One directory for both files, so that they are of one thread even if the id is reused. */
	snprintf(path, sizeof(path), "/proc/%s", tid);

	cleanup_close int thread = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_close int userns =
		thread < 0 ? -1 : openat(thread, "ns/user", O_RDONLY | O_CLOEXEC);

	if (userns < 0)
		err(1, "cannot open the user namespace of thread %s", tid);

	int r = enter(userns);

	if (r < 0)
		errx(1, "cannot enter the user namespace of thread %s: %s", tid, strerror(-r));

	cleanup_close int memory = openat(thread, "mem", O_RDWR | O_CLOEXEC);

	if (memory < 0)
		err(1, "cannot open the memory of thread %s", tid);
	r = fdpass_send(STDOUT_FILENO, "", 1, &memory, 1);
	if (r < 0)
		errx(1, "cannot send the descriptor to standard output: %s", strerror(-r));
	return 0;
}
