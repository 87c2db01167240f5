/* SPDX-License-Identifier: MIT */
#include "defaults.h"

#include <string.h>

#include "base/cleanup.h"
#include "supervisor.h"
#include "cli/log.h"
#include "text.h"

/* The flag for a file, or "" if there is no such file. path is consumed. */
static int name_file(char **flag, char *path, struct b4ns_error *error)
{
	cleanup_free char *file = path;

	if (!file)
		return describe_failure(error, -ENOMEM, "%m");

	bool exists = access(file, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);

	if (exists && strpbrk(file, SPACE))
		return describe_failure(
			error, -EINVAL,
			"cannot use '%s', as its path has a space: move the file, and "
			"name it with --config in " RESERVATION_SYSCTL,
			file);
	*flag = exists ? text_format("--defaults %s", file) : strdup("");
	return *flag ? 0 : describe_failure(error, -ENOMEM, "%m");
}

static char *supervisors_file(const char *home)
{
	const char *base = getenv("XDG_CONFIG_HOME");

	return base && *base == '/' ? text_format("%s/b4ns/supervisor.conf", base)
				    : text_format("%s/.config/b4ns/supervisor.conf", home);
}

static void squeeze_spaces(char *text)
{
	char *end = text;

	for (char *word, *rest = text; (word = strtok_r(rest, SPACE, &rest));) {
		size_t length = strlen(word);

		if (end != text)
			*end++ = ' ';
		end = (char *)memmove(end, word, length) + length;
	}
	*end = '\0';
}

int defaults_gather_flags(char **flags, const char *own, bool hosts_supervisor,
			  struct b4ns_error *error)
{
	const char *home = getenv("HOME");
	cleanup_free char *first = NULL, *second = NULL;
	/* With --detach-netns, its engine stays in the host's network namespace. */
	bool rootlesskit = book_is_shared() || getenv("ROOTLESSKIT_STATE_DIR");
	int r = 0;

	if (!home || *home != '/')
		return describe_failure(error, -EINVAL,
					"HOME must be set, for the rules in ~/" DEFAULTS_FILE);
	if (rootlesskit && !hosts_supervisor)
		r = name_file(&first, supervisors_file(home), error);
	if (r == 0)
		r = name_file(&second, text_format("%s/" DEFAULTS_FILE, home), error);
	if (r < 0)
		return r;
	*flags = text_format("%s %s %s", first ?: "", second, own);
	if (!*flags)
		return describe_failure(error, -ENOMEM, "%m");
	squeeze_spaces(*flags);
	return 0;
}
