/* SPDX-License-Identifier: MIT */
/* b4nsctl enable podman: works everything out, then makes the links, and last the drop-in. */
#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "changes.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "command.h"
#include "drop_in.h"
#include "subcommand.h"
#include "subcommands.h"

static const struct program program = {
	.name = "b4nsctl",
	.usage = "enable podman\n"
		 "Make b4ns this user's default runtime in Podman, in front of the crun or runc\n"
		 "that Podman runs now, and give the ports of Podman's -p host sockets.\n",
	.examples = "  b4nsctl enable podman && podman run -d -p 8080:80 nginx\n",
};

/* The path (to be freed) of one of b4ns's programs, without dots in it, or NULL. */
static char *find_installed(const char *name)
{
	cleanup_free char *path = helper_find(name);

	return path ? realpath(path, NULL) : NULL;
}

/* Returns why the ports must stay with Podman's forwarder, or NULL. */
static const char *obstacle_to_ports(const struct drop_in *plan, const char *ports_program)
{
	const struct config *config = plan->config;

	if (!ports_program)
		return "b4ns-ports is not installed";
	if (*lookup_helper("rootlessport", config, plan->setup).text)
		return NULL;
	/* This Podman was built with other directories, which our list would hide from it. */
	if (!config->lists[LIST_HELPERS].is_set)
		return "its helpers are in an unusual place: set helper_binaries_dir in "
		       "containers.conf, and run this again";
	if (*lookup_helper("pasta", config, plan->setup).text)
		return NULL;
	return "helper_binaries_dir has neither pasta nor rootlessport";
}

static int link_helper(const struct drop_in *plan, const char *name, const char *ports_program,
		       struct b4ns_error *error)
{
	const struct setup *setup = plan->setup;
	const struct path real = lookup_helper(name, plan->config, setup);

	if (!plan->takes_ports || !*real.text)
		return change_remove_helper(setup, name, error);

	int r = change_link(path_format("%s/%s", setup->real.text, name).text, real.text, error);

	if (r < 0)
		return r;
	return change_link(path_format("%s/%s", setup->helpers.text, name).text, ports_program,
			   error);
}

static int link_runtime(const struct drop_in *plan, struct b4ns_error *error)
{
	cleanup_free char *wrapper = find_installed("b4ns-oci");
	const struct runtime *runtime = plan->runtime;

	if (!wrapper)
		return error_set(error, -ENOENT, "cannot find b4ns-oci: install it beside b4nsctl");

	int r = change_link(setup_runtime_link(plan->setup, runtime->kind).text, runtime->path.text,
			    error);

	if (r < 0)
		return r;
	return change_link(setup_wrapper_link(plan->setup, runtime->kind).text, wrapper, error);
}

static int write_files(struct drop_in *plan, struct b4ns_error *error)
{
	cleanup_free char *ports_program = find_installed("b4ns-ports");
	cleanup_free char *text = NULL;
	const char *obstacle = obstacle_to_ports(plan, ports_program);

	plan->takes_ports = !obstacle;

	int r = drop_in_format(plan, &text, error);

	if (r == 0)
		r = link_runtime(plan, error);
	for (const char *const *name = port_helpers; r == 0 && *name; name++)
		r = link_helper(plan, *name, ports_program, error);
	if (r == 0)
		r = change_file(plan->setup->drop_in.text, text, error);
	if (r == 0 && obstacle)
		log_warning("the ports of -p stay with Podman's forwarder, as %s", obstacle);
	return r;
}

static int report_override(const char *key, struct b4ns_error *error)
{
	static const char *const variables[] = { "CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (*(getenv(variables[i]) ?: ""))
			return error_set(error, -EEXIST,
					 "this has not taken effect: %s overrides %s (unset it)",
					 variables[i], key);
	return error_set(error, -EEXIST,
			 "this has not taken effect: something overrides %s (look for a drop-in "
			 "whose name sorts after ours)",
			 key);
}

static int confirm_runtime(const struct drop_in *plan, struct b4ns_error *error)
{
	const char *const argv[] = { plan->setup->podman.text, "info", "--format",
				     "{{.Host.OCIRuntime.Path}}", NULL };
	cleanup_free char *path = NULL;
	struct b4ns_error cause;
	int r = command_run(argv, PODMAN_SECONDS, &path, &cause);

	if (r < 0)
		return error_set(error, r, "cannot tell whether this has taken effect: %s",
				 cause.message);
	if (!strstr(path, setup_wrapper_link(plan->setup, plan->runtime->kind).text))
		return report_override("runtime", error);
	return 0;
}

/* Podman does not print this list. */
static int confirm_helpers(const struct setup *setup, struct b4ns_error *error)
{
	cleanup_config struct config config;
	int r = config_load(&config, setup, CONFIG_IN_FORCE, error);
	const char *first = cJSON_GetStringValue(config.lists[LIST_HELPERS].items->child);

	if (r == 0 && strcmp(first ?: "", setup->helpers.text) != 0)
		return report_override(config.lists[LIST_HELPERS].key, error);
	return r;
}

static int enable(const struct setup *setup, struct b4ns_error *error)
{
	cleanup_config struct config config = { 0 };
	struct runtime runtime;
	/* Containers may remember our name for the other kind of runtime. */
	struct drop_in plan = {
		.setup = setup, .config = &config, .runtime = &runtime, .kept = ~0U
	};

	if (geteuid() == 0)
		return error_set(error, -EPERM,
				 "b4ns is for rootless Podman: run this as the user who runs it");
	if (!*setup->podman.text)
		return error_set(error, -ENOENT, "cannot find podman on PATH");

	int r = config_load(&config, setup, CONFIG_WITHOUT_US, error);

	if (r == 0)
		r = lookup_runtime(&runtime, &config, error);
	if (r == 0)
		r = write_files(&plan, error);
	if (r == 0)
		r = confirm_runtime(&plan, error);
	if (r == 0 && plan.takes_ports)
		r = confirm_helpers(setup, error);
	if (r == 0)
		printf("Podman runs new containers with b4ns, over %s. Older ones keep their "
		       "runtime.\n",
		       runtime.path.text);
	return r;
}

int enable_main(char **argv)
{
	return subcommand_run(&program, argv, enable);
}
