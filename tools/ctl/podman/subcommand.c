/* SPDX-License-Identifier: MIT */
/* The command line of b4nsctl enable and disable. */
#include "subcommand.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/log.h"
#include "report.h"

int subcommand_run(const struct program *program, char **argv,
		   int (*action)(const struct setup *setup, struct b4ns_error *error))
{
	char **operands = flags_parse(program, argv, NULL);
	struct b4ns_error error;
	struct setup setup;

	/* Flags may follow the operand too. */
	if (!*operands || *flags_parse(program, operands, NULL) ||
	    strcasecmp(*operands, "podman") != 0)
		flags_usage_error(program, "%s takes one operand: podman", argv[0]);
	/* So that an error comes after the changes that were made. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (setup_locate(&setup, &error) < 0 || action(&setup, &error) < 0) {
		log_error("%s", error.message);
		return EXIT_FAILURE;
	}
	return report_flush() < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
