/* SPDX-License-Identifier: MIT */
/* A worker reads the files itself, so that it can reload them. They are only named here. */
#include "defaults.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/log.h"
#include "supervisor.h"
#include "text.h"

/* Sets *flag to "--defaults FILE", or leaves it if there is none. A NULL file means ENOMEM. */
static int name_file(char **flag, const char *file, struct b4ns_error *error)
{
	if (!file)
		return error_set(error, -ENOMEM, "%m");
	/* Any other error is for the worker to report: the file may hold rules. */
	if (access(file, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	if (strpbrk(file, SPACE))
		return error_set(error, -EINVAL,
				 "cannot use '%s', as its path has a space: move the file, and "
				 "name it with --config in " RESERVATION_SYSCTL,
				 file);
	*flag = text_format("--defaults %s", file);
	return *flag ? 0 : error_set(error, -ENOMEM, "%m");
}

static char *supervisors_file(const char *home)
{
	const char *base = getenv("XDG_CONFIG_HOME");

	if (base && *base == '/')
		return text_format("%s/b4ns/supervisor.conf", base);
	return text_format("%s/.config/b4ns/supervisor.conf", home);
}

static void squeeze_spaces(char *text)
{
	char *end = text;

	for (char *word, *rest = text; (word = strtok_r(rest, SPACE, &rest));) {
		size_t length = strlen(word);

		if (end != text)
			*end++ = ' ';
		memmove(end, word, length);
		end += length;
	}
	*end = '\0';
}

static bool is_under_rootlesskit(void)
{
	/*
	 * With --detach-netns, its engine stays in the host's network namespace. dockerd,
	 * containerd and the shim all pass their environment on to the runtime.
	 */
	return supervisor_is_needed() || getenv("ROOTLESSKIT_STATE_DIR");
}

bool defaults_use_supervisor(void)
{
	/* One answer for the whole process, even if the supervisor stops meanwhile. */
	static int answer = -1;

	if (answer < 0)
		answer = supervisor_is_needed() ||
			 (is_under_rootlesskit() && supervisor_is_listening());
	return answer;
}

int defaults_gather_flags(char **flags, const char *own, bool by_supervisor,
			  struct b4ns_error *error)
{
	const char *home = getenv("HOME");
	cleanup_free char *supervisor_flag = NULL;
	cleanup_free char *oci_flag = NULL;
	int r;

	if (!home || *home != '/')
		return error_set(error, -EINVAL,
				 "HOME must be set, for the rules in ~/" DEFAULTS_FILE);
	if (!by_supervisor && is_under_rootlesskit()) {
		cleanup_free char *supervisor_file = supervisors_file(home);

		r = name_file(&supervisor_flag, supervisor_file, error);
		if (r < 0)
			return r;
	}

	cleanup_free char *oci_file = text_format("%s/" DEFAULTS_FILE, home);

	r = name_file(&oci_flag, oci_file, error);
	if (r < 0)
		return r;
	*flags = text_format("%s %s %s", supervisor_flag ?: "", oci_flag ?: "", own);
	if (!*flags)
		return error_set(error, -ENOMEM, "%m");
	squeeze_spaces(*flags);
	return 0;
}
