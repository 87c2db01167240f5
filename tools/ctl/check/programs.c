/* SPDX-License-Identifier: MIT */
/* Checks of the programs that b4ns works with: its own helpers, and the OCI runtimes. */
#include <string.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "check.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

#define VERSION_OUTPUT_MAX 65536

/* Returns what the program prints for --version, to be freed, or NULL if it fails. */
static char *ask_version(const char *program)
{
	const char *const argv[] = { program, "--version", NULL };
	cleanup_free char *output = NULL;

	if (child_capture(argv, CHILD_SEARCH_PATH, VERSION_OUTPUT_MAX, &output) != 0)
		return NULL;
	return take_pointer(output);
}

static int try_helper(struct trial *trial)
{
	const struct check *check = trial->check;
	cleanup_free char *path = helper_find(check->name);

	if (!path)
		return error_set(&trial->note, -ENOENT, "missing, so %s (install it in %s)",
				 check->advice, B4NS_HELPER_DIR);

	cleanup_free char *version = ask_version(path);

	if (!version)
		return error_set(&trial->note, -ENOEXEC, "does not run, so %s (install it again)",
				 check->advice);
	return 0;
}

/* Reads MAJOR.MINOR from the first number in the first line. */
static bool parse_version(const char *text, unsigned long *major, unsigned long *minor)
{
	const char *number = text + strcspn(text, "0123456789\n");
	char *end;

	if (*number == '\n')
		return false;
	*major = strtoul(number, &end, 10);
	if (*end != '.')
		return false;
	*minor = strtoul(end + 1, NULL, 10);
	return true;
}

/* This goes by its --version. engine.c tries one with a container. */
static int try_runtime(struct trial *trial)
{
	const struct check *check = trial->check;
	struct b4ns_error *note = &trial->note;
	cleanup_free char *text = ask_version(check->name);
	unsigned long major, minor;

	if (!text)
		return error_set(note, -ENOENT,
				 "not on PATH, or does not run (install it, "
				 "unless you use another runtime)");
	if (!parse_version(text, &major, &minor))
		return error_set(note, -EINVAL, "gives no version (b4ns needs %u.%u or later)",
				 check->major, check->minor);
	if (major < check->major || (major == check->major && minor < check->minor))
		return error_set(note, -ENOTSUP,
				 "%lu.%lu cannot hand over a listener (install %u.%u or later)",
				 major, minor, check->major, check->minor);
	/* crun prints the first, and runc the second. */
	if (!strstr(text, "+SECCOMP") && !strstr(text, "\nlibseccomp: "))
		return error_set(note, -ENOTSUP,
				 "built without seccomp (install a build that has it)");
	return error_set(note, 0, "version %lu.%lu", major, minor);
}

const struct check program_checks[] = {
	{ .name = "b4ns-server",
	  .run = try_helper,
	  .advice = "b4ns-run and b4ns-oci start nothing" },
	{ .name = "b4ns-dns",
	  .run = try_helper,
	  .advice = "names do not resolve in a container without a network" },
	{ .name = "b4ns-relay",
	  .run = try_helper,
	  .advice = "a container without a network has no names, UDP or ping" },
	{ .name = "b4ns-network",
	  .run = try_helper,
	  .advice = "a container with a network of its own is not switched, and is refused if it "
		    "has rules" },
	{ .name = "b4ns-memopen",
	  .run = try_helper,
	  .advice = "a non-root container user needs process_vm_readv" },
	{ .name = "b4ns-probe",
	  .run = try_helper,
	  .advice = "neighbours cannot reach a published port" },
	{ .name = "b4ns-etcd", .run = try_helper, .advice = "--multinode does not work" },
	{ .name = "crun", .run = try_runtime, .major = 0, .minor = 19 },
	{ .name = "runc", .run = try_runtime, .major = 1, .minor = 1 },
	{ 0 },
};
