/* SPDX-License-Identifier: MIT */
/* Reads a container's files in /proc, and recognises the engines' bundles by their paths. */
#include "inspect.h"

#include <fnmatch.h>
#include <linux/seccomp.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/procfs.h"

bool bundle_belongs_to_engine(const char *path)
{
	static const char *const patterns[] = {
		"*-containers/*/userdata",
		"*/buildah[0-9]*",
		"*/io.containerd.runtime.*",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	return false;
}

/* Whether /proc/PID/NAME can be read, and has a line that does not match the pattern. */
static bool has_line_unlike(pid_t pid, const char *name, const char *pattern)
{
	FILE *file = fopen(proc_path(pid, name).text, "re");
	cleanup_free char *line = NULL;
	size_t capacity = 0;
	bool found = false;

	if (!file)
		return false;
	while (!found && getline(&line, &capacity, file) > 0)
		found = fnmatch(pattern, line, 0) != 0;
	fclose(file);
	return found;
}

bool process_has_network(pid_t pid)
{
	return has_line_unlike(pid, "net/route", "Iface\tDestination\t*") ||
	       has_line_unlike(pid, "net/if_inet6", "* lo\n");
}

bool process_is_filtered(pid_t pid)
{
	uint64_t mode;

	return proc_status_number(pid, "\nSeccomp:", 10, &mode) >= 0 && mode == SECCOMP_MODE_FILTER;
}

int process_can_have(pid_t pid, int capability)
{
	uint64_t bounding_set;
	int r = proc_status_number(pid, "\nCapBnd:", 16, &bounding_set);

	if (r < 0)
		return r;
	return (int)(bounding_set >> capability & 1);
}
