/* SPDX-License-Identifier: MIT */
/* One call from an engine: a command line for crun or runc. */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* A text is NULL if the command line lacks it. */
struct call {
	char **argv;
	char **command; /* in argv; *command is NULL if there is none */
	const char *log, *log_format;
	/* Only for create and run. */
	const char *id, *bundle, *config, *pid_file;
	bool foreground; /* the runtime lasts as long as the container */
	/* Only for exec. */
	const char *exec_id, *process; /* the second is a file */
};

void call_parse(struct call *call, char **argv);

/* The path (to be freed) of the runtime that this program's name stands for. */
int call_find_runtime(char **path, struct b4ns_error *error);

/* Becomes the runtime. pid_file, unless NULL, is added to the command's flags. */
int call_pass_on(const struct call *call, char *runtime, char *pid_file, struct b4ns_error *error);

/* Tells of a failure where the engine looks: on standard error, and in its --log. */
void call_report(const struct call *call, const char *message);
