/* SPDX-License-Identifier: MIT */
/*
 * b4nsctl disable podman. Podman stores a runtime's name with each container, and cannot start or
 * stop one whose runtime it does not know. So a name that is in use stays defined.
 */
#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "changes.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "command.h"
#include "drop_in.h"
#include "subcommand.h"
#include "subcommands.h"

static const struct program program = {
	.name = "b4nsctl",
	.usage = "disable podman\n"
		 "Undo b4nsctl enable podman. Containers that were created meanwhile keep "
		 "working.\n",
	.examples = "  b4nsctl disable podman\n",
};

/* Sets *names to the runtime of each of Podman's containers, one on a line, or leaves it. */
static int ask_runtimes(const char *podman, char **names, struct b4ns_error *error)
{
	const char *const list[] = { podman, "ps", "--all", "--quiet", NULL };
	const char *const inspect[] = { podman, "container", "inspect",
					"--format={{.OCIRuntime}}" };
	cleanup_free char *ids = NULL;
	size_t count = ARRAY_SIZE(inspect);

	if (!*podman)
		return error_set(error, -ENOENT, "cannot find podman on PATH");

	int r = command_run(list, PODMAN_SECONDS, &ids, error);

	if (r < 0)
		return r;

	cleanup_free const char **argv =
		exit_if_null(calloc(count + strlen(ids) + 1, sizeof(*argv)));

	memcpy(argv, inspect, sizeof(inspect));
	for (char *id, *rest = ids; (id = strtok_r(rest, "\n", &rest));)
		argv[count++] = id;
	return count == ARRAY_SIZE(inspect) ? 0 : command_run(argv, PODMAN_SECONDS, names, error);
}

/* Returns a bit for each of runtime_kinds that has links, and that a container may need. */
static unsigned find_needed_kinds(const struct setup *setup)
{
	cleanup_free char *names = NULL;
	struct b4ns_error error;
	unsigned kinds = 0;

	for (size_t i = 0; runtime_kinds[i]; i++)
		if (*path_read_link(setup_runtime_link(setup, runtime_kinds[i]).text).text)
			kinds |= 1U << i;
	if (kinds && ask_runtimes(setup->podman.text, &names, &error) < 0) {
		log_warning("cannot tell whether containers use b4ns: %s", error.message);
		return kinds;
	}
	for (size_t i = 0; runtime_kinds[i]; i++)
		if (!strstr(names ?: "", path_format(RUNTIME_PREFIX "%s\n", runtime_kinds[i]).text))
			kinds &= ~(1U << i);
	return kinds;
}

static int keep_only_names(const struct setup *setup, unsigned kept, struct b4ns_error *error)
{
	cleanup_config struct config config;
	cleanup_free char *text = NULL;
	const struct drop_in plan = { .setup = setup, .config = &config, .kept = kept };

	/* Only the runtime's flags come from there, so a bad file need not keep b4ns enabled. */
	if (config_load(&config, setup, CONFIG_WITHOUT_US, error) < 0)
		log_warning("%s", error->message);

	int r = drop_in_format(&plan, &text, error);

	return r < 0 ? r : change_file(setup->drop_in.text, text, error);
}

static int unlink_runtime(const struct setup *setup, const char *kind, struct b4ns_error *error)
{
	int r = change_remove(setup_wrapper_link(setup, kind).text, error);

	return r < 0 ? r : change_remove(setup_runtime_link(setup, kind).text, error);
}

static int disable(const struct setup *setup, struct b4ns_error *error)
{
	unsigned kept = find_needed_kinds(setup);
	int r = kept ? keep_only_names(setup, kept, error)
		     : change_remove(setup->drop_in.text, error);

	for (const char *const *name = port_helpers; r == 0 && *name; name++)
		r = change_remove_helper(setup, *name, error);
	for (size_t i = 0; r == 0 && runtime_kinds[i]; i++)
		if (!(kept & 1U << i))
			r = unlink_runtime(setup, runtime_kinds[i], error);
	if (r == 0)
		r = change_remove(setup->links.text, error);
	if (r < 0)
		return r;
	puts("b4ns is not enabled for Podman's new containers.");
	for (size_t i = 0; runtime_kinds[i]; i++)
		if (kept & 1U << i)
			printf("The runtime " RUNTIME_PREFIX
			       "%s stays defined for the containers that "
			       "were created with it.\nRun this again once they are removed.\n",
			       runtime_kinds[i]);
	return 0;
}

int disable_main(char **argv)
{
	return subcommand_run(&program, argv, disable);
}
