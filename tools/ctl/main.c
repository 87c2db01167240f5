/* SPDX-License-Identifier: MIT */
/* b4nsctl: picks the subcommand. */
#include <cJSON.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "subcommands.h"

static const struct {
	const char *name;
	int (*run)(char **argv);
	const char *help;
} subcommands[] = {
	{ "check", check_main, "try what b4ns needs of this machine, and say what to change" },
	{ "enable", enable_main, "make Podman run this user's containers with b4ns" },
	{ "disable", disable_main, "undo that" },
	{ "status", status_main, "show the running containers, their ports and their sockets" },
	{ "trace", trace_main, "record the socket calls of a command" },
	{ "analyze", analyze_main, "tell from a trace what b4ns would do with each socket" },
};

static const struct program program = { .name = "b4nsctl" };

/* cJSON allocates with this, so none of its calls needs a check for NULL. */
static void *allocate_or_exit(size_t size)
{
	return exit_if_null(malloc(size));
}

static void print_help(void)
{
	printf("Usage: b4nsctl SUBCOMMAND [FLAGS] ...\n\nSubcommands:\n");
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		printf("  %-10s%s\n", subcommands[i].name, subcommands[i].help);
	printf("\nSee b4nsctl SUBCOMMAND --help, and b4nsctl(1).\n");
}

int main(int argc, char **argv)
{
	log_set_program(program.name);
	cJSON_InitHooks(&(cJSON_Hooks){ .malloc_fn = allocate_or_exit, .free_fn = free });
	if (argc < 2)
		flags_usage_error(&program, "no subcommand");
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (!strcmp(argv[1], subcommands[i].name))
			return subcommands[i].run(argv + 1);
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version"))
		flags_parse(&program, argv, NULL); /* prints the version, and exits */
	flags_usage_error(&program, "'%s' is not a subcommand", argv[1]);
}
