/* SPDX-License-Identifier: MIT */
/*
 * b4nsctl check: tries each thing that b4ns needs. A trial may confine its
 * process for good, or be killed by a sandbox, so each runs in a child.
 */
#include "check.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "cli/log.h"
#include "container.h"
#include "report.h"
#include "subcommands.h"
#include "worker/status.h"

static bool in_container;

static const struct flag flags[] = {
	{ .name = CONTAINER_FLAG,
	  .kind = FLAG_BOOL,
	  .target = &in_container,
	  .help = "be the process of the container that check starts" },
	{ 0 },
};

static const struct program program = {
	.name = "b4nsctl",
	.usage = "check\n"
		 "Try each thing that b4ns needs of this machine, and say what to change.\n",
	.examples = "  b4nsctl check | grep -v ^ok\n",
	.flags = flags,
};

int trial_skip(struct trial *trial, const char *failed_check)
{
	return error_set(&trial->note, -ECANCELED, "not tried: it needs the %s above",
			 failed_check);
}

/* The trial is in memory that the child shares, and the child's exit status is its errno. */
static int run_in_child(struct trial *trial)
{
	pid_t child = or_errno(fork());

	if (child == 0) {
		int r = trial->check->run(trial);

		_exit(r < 0 ? -r : 0);
	}

	int status = child_wait(child);

	if (status < 0)
		return error_set(&trial->note, status, "not tried: cannot start a process: %m");
	if (WIFSIGNALED(status))
		return error_set(&trial->note, -EINTR,
				 "the trial was killed: %s (start outside this sandbox)",
				 strsignal(WTERMSIG(status)));
	return -WEXITSTATUS(status);
}

/* Prints the check's line, and returns whether b4ns can run with that outcome. */
static bool run_check(const struct check *check, struct trial *trial, bool can_run)
{
	*trial = (struct trial){ .check = check, .can_run = can_run };

	int r = run_in_child(trial);
	/* The runtime directory is optional, but a full one keeps containers from starting. */
	bool fatal = r < 0 && (check->required || status_lacks_room(r));
	const char *outcome = "ok";

	if (r < 0) {
		outcome = fatal ? "FAIL" : "warn";
		if (!trial->note.message[0])
			error_set(&trial->note, r, "%m: %s",
				  check->advice ?: "it could not be tried");
	}
	printf("%-5s %s", outcome, check->name);
	if (trial->note.message[0])
		printf(": %s", trial->note.message);
	putchar('\n');
	return !fatal;
}

int check_main(char **argv)
{
	const struct check *const tables[] = { required_checks, optional_checks, program_checks,
					       engine_checks };
	char **operands = flags_parse(&program, argv, NULL);
	bool can_run = true;

	if (*operands)
		flags_usage_error(&program, "check takes no operand");
	if (in_container)
		return container_main();

	struct trial *trial = mmap(NULL, sizeof(*trial), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (trial == MAP_FAILED) {
		log_error("out of memory");
		return EXIT_FAILURE;
	}
	/* If our parent left SIGCHLD ignored, waitpid would fail with ECHILD. */
	signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct check *check = tables[i]; check->name; check++)
			can_run &= run_check(check, trial, can_run);
	puts(can_run ? "b4ns can run here." : "b4ns cannot run here.");
	if (geteuid() == 0)
		puts("That holds for root: check again as the user who runs the containers.");
	if (report_flush() < 0)
		return EXIT_FAILURE;
	return can_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
