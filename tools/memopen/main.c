/* SPDX-License-Identifier: MIT */
/*
 * b4ns-memopen: opens a thread's memory from that thread's user namespace.
 *
 * /proc/TID/mem has mode 0600, and belongs to the thread's uid, or to the
 * namespace's root if it is not dumpable. Whoever owns the namespace overrides
 * that mode only from inside it, and a process cannot leave again.
 */
#include <err.h>
#include <fcntl.h>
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

int main(int argc, char **argv)
{
	const char *word = argc == 2 ? argv[1] : "";
	char path[32];

	if (strcmp(word, "--help") == 0)
		return fputs(help, stdout) < 0;
	if (strcmp(word, "--version") == 0)
		return puts("b4ns-memopen version " B4NS_VERSION) < 0;
	if (!*word || strlen(word) > 10 || word[strspn(word, "0123456789")])
		errx(2, "expected one thread id (see --help)");

	/* One directory for both files, so that they are of one thread even if the id is reused. */
	snprintf(path, sizeof(path), "/proc/%s", word);
	cleanup_close int thread = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_close int userns =
		thread < 0 ? -1 : openat(thread, "ns/user", O_RDONLY | O_CLOEXEC);
	if (userns < 0)
		err(1, "cannot open the user namespace of thread %s", word);
	/* Or the container's root could trace us once we are in. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || allowlist_enter(&memopen_allowlist) < 0 ||
	    setns(userns, CLONE_NEWUSER) < 0 ||
	    privileges_keep(CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_OVERRIDE), 0) < 0)
		err(1, "cannot enter the user namespace of thread %s", word);

	cleanup_close int memory = openat(thread, "mem", O_RDWR | O_CLOEXEC);
	if (memory < 0)
		err(1, "cannot open the memory of thread %s", word);

	int r = fdpass_send(STDOUT_FILENO, "", 1, &memory, 1);
	if (r < 0)
		errx(1, "cannot send the descriptor to standard output: %s", strerror(-r));
	return 0;
}
