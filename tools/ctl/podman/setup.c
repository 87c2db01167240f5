/* SPDX-License-Identifier: MIT */
/* The paths of b4nsctl enable. */
#include "setup.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "command.h"

/* Podman reads drop-ins in the order of their names, and the last one wins. */
#define DROP_IN "zz-b4ns.conf"

const char *const runtime_kinds[] = { "crun", "runc", NULL };
const char *const port_helpers[] = { "pasta", "rootlessport", NULL };

struct path path_format(const char *format, ...)
{
	struct path path;
	va_list args;

	va_start(args, format);
	if ((size_t)vsnprintf(path.text, sizeof(path.text), format, args) >= sizeof(path.text))
		*path.text = '\0';
	va_end(args);
	return path;
}

struct path path_read_link(const char *link)
{
	struct path target = { .text = "" };

	if (readlink(link, target.text, sizeof(target.text) - 1) < 0)
		*target.text = '\0';
	return target;
}

int setup_locate(struct setup *setup, struct b4ns_error *error)
{
	cleanup_free char *podman = command_find("podman");
	const char *home = getenv("HOME") ?: "";
	const char *config_home = getenv("XDG_CONFIG_HOME") ?: "";

	setup->podman = path_format("%s", podman ?: "");
	if (*config_home)
		setup->user_conf = path_format("%s/containers/containers.conf", config_home);
	else
		setup->user_conf = path_format("%s/.config/containers/containers.conf", home);
	setup->drop_in = path_format("%s.d/" DROP_IN, setup->user_conf.text);
	setup->links = path_format("%s/.config/b4ns/podman", home);
	setup->helpers = path_format("%s/helpers", setup->links.text);
	setup->real = path_format("%s/real", setup->links.text);
	if (*home != '/' || *setup->links.text != '/' || *setup->user_conf.text != '/')
		return error_set(error, -EINVAL,
				 "HOME, and XDG_CONFIG_HOME if it is set, must be absolute paths");
	return 0;
}

struct path setup_wrapper_link(const struct setup *setup, const char *kind)
{
	return path_format("%s/" RUNTIME_PREFIX "%s", setup->links.text, kind);
}

struct path setup_runtime_link(const struct setup *setup, const char *kind)
{
	return path_format("%s/%s", setup->links.text, kind);
}
