/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "ctl.h"

static const struct {
	const char *name;
	int (*run)(char **argv);
	const char *help;
} subcommands[] = {
	{ "check", check_main, "try what b4ns needs of this machine, and say what to change" },
	{ "status", status_main, "show the running containers, their ports and their sockets" },
	{ "trace", trace_main, "record the socket calls of a command" },
	{ "analyze", analyze_main, "tell from a trace what b4ns would do with each socket" },
};

static const struct program program = { .name = "b4nsctl" };

static bool flag_json;

const struct flag report_flags[] = {
	{ "json", 0, FLAG_BOOL, &flag_json, NULL, "print the report as JSON" },
	{ 0 },
};

int compare_numbers(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

void keep_node(void *node)
{
	(void)node;
}

int report_flush(void)
{
	return fflush(stdout) || ferror(stdout) ? log_failure(-errno, "cannot print the report: %m")
						: 0;
}

int report_print(const cJSON *report, void (*print_text)(const cJSON *report))
{
	cleanup_free char *json = flag_json ? cJSON_Print(report) : NULL;

	if (json)
		puts(json);
	else
		print_text(report);
	return report_flush();
}

/* With this, no cJSON call fails. */
static void *allocate(size_t size)
{
	return exit_if_null(malloc(size));
}

static int print_help(void)
{
	printf("Usage: b4nsctl SUBCOMMAND [FLAGS] ...\n\nSubcommands:\n");
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		printf("  %-10s%s\n", subcommands[i].name, subcommands[i].help);
	printf("\nSee b4nsctl SUBCOMMAND --help, and b4nsctl(1).\n");
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	log_set_program(program.name);
	cJSON_InitHooks(&(cJSON_Hooks){ allocate, free });
	if (argc < 2)
		flags_usage_error(&program, "no subcommand");
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (!strcmp(argv[1], subcommands[i].name))
			return subcommands[i].run(argv + 1);
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		return print_help();
	if (!strcmp(argv[1], "--version"))
		flags_parse(&program, argv, NULL);
	flags_usage_error(&program, "'%s' is not a subcommand", argv[1]);
}
