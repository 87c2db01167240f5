/* SPDX-License-Identifier: MIT */
/* One call from an engine: a command line that is meant for crun or runc. */
#pragma once

#include <stdbool.h>

/* A string is NULL if the command line lacks it. */
struct invocation {
	char **argv;
	char **command; /* in argv; *command is NULL if there is none */
	const char *log, *log_format;

	/* Only for create and run. */
	const char *id, *bundle, *config, *pid_file;
	bool foreground; /* the runtime lasts as long as the container */

	/* Only for exec. */
	const char *exec_id;
	const char *process_file;

	/* Only for start. */
	const char *start_id;
};

void invocation_parse(struct invocation *call, char **argv);

/* Whether a flag of an exec names the capability, as --cap does. */
bool invocation_adds_capability(const struct invocation *call, const char *name);

/* Reports a failure where the engine looks for it: on standard error, and in the --log file. */
void invocation_report(const struct invocation *call, const char *message);
