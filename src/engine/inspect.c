/* SPDX-License-Identifier: MIT */
#include "inspect.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

bool bundle_is_an_engines(const char *path)
{
	static const char *const patterns[] = { "*-containers/*/userdata", "*/buildah[0-9]*",
						"*/io.containerd.runtime.*" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	return false;
}

ino_t process_inode(pid_t pid, const char *name)
{
	char path[48];
	struct stat st;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return stat(path, &st) == 0 ? st.st_ino : 0;
}

/* Finds the first line that matches the pattern, or with `unlike` the first that does not. */
static int find_line(pid_t pid, const char *name, const char *pattern, bool unlike, char **line)
{
	char path[48];
	size_t room = 0;
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

	FILE *file = fopen(path, "re");

	if (!file)
		return -errno;
	while (!found && getline(line, &room, file) > 0)
		found = (fnmatch(pattern, *line, 0) != 0) == unlike;
	fclose(file);
	return found;
}

bool process_has_network(pid_t pid)
{
	cleanup_free char *route = NULL, *address = NULL;

	return find_line(pid, "net/route", "*\t[0-9A-F][0-9A-F]*", false, &route) > 0 ||
	       find_line(pid, "net/if_inet6", "* lo\n", true, &address) > 0;
}

bool process_is_filtered(pid_t pid)
{
	cleanup_free char *line = NULL;

	return find_line(pid, "status", "Seccomp:\t2\n", false, &line) > 0;
}

int process_can_have(pid_t pid, int capability)
{
	cleanup_free char *line = NULL;
	int r = find_line(pid, "status", "CapBnd:*", false, &line);

	if (r <= 0 || !line)
		return r < 0 ? r : -ESRCH;
	return (int)(strtoull(line + strlen("CapBnd:"), NULL, 16) >> capability & 1);
}
