/* SPDX-License-Identifier: MIT */
/*
 * b4ns-ports: Podman runs it as pasta or rootlessport, and it offers their TCP ports to b4ns-oci.
 */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/same_file.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "forwarder.h"

static const struct program program = {
	.name = "b4ns-ports",
	.usage = "[FLAGS]\n"
		 "Offer the TCP ports of Podman's forwarder to a container's b4ns server. Podman\n"
		 "starts it through a link named pasta or rootlessport, and it starts the real\n"
		 "program, ../real/NAME from that link's directory.\n",
	.examples = "  b4nsctl enable podman\n"
		    "  podman run -p 8080:80 nginx\n",
};

static const struct helper {
	const char *name;
	bool bare_name; /* Podman gives it as argv[0], in place of the path */
	void (*stand_in)(const char *path, const char *const *words);
} helpers[] = {
	{ "pasta", false, pasta_stand_in },
	{ "rootlessport", true, rootlessport_stand_in },
};

static const struct helper *find_helper(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (strcmp(helpers[i].name, name) == 0)
			return &helpers[i];
	return NULL;
}

/*
 * Follows one link and no more: pasta is often a link to passt, and goes by its name. `name` is the
 * end of own_path.
 */
static int find_real(char path[static PATH_MAX], const char *own_path, const char *name)
{
	const int directory = (int)(name - own_path);
	char target[PATH_MAX] = "";

	snprintf(path, PATH_MAX, "%.*s../real/%s", directory, own_path, name);

	int r = or_errno(readlink(path, target, sizeof(target) - 1));

	if (r >= 0 && same_file(path, "/proc/self/exe"))
		r = -ELOOP;
	if (r < 0)
		return log_failure(r, "cannot follow %s: %m (run b4nsctl enable podman)", path);
	/* A relative link serves as it is. */
	if (*target == '/')
		memcpy(path, target, PATH_MAX);
	return 0;
}

/* Returns a copy of the command line. To ps and to b4ns-network, we are then no forwarder. */
static char **take_own_name(int argc, char **argv)
{
	char **copy = exit_if_null(calloc(argc + 1, sizeof(*copy)));
	size_t room = 0;

	for (int i = 0; i < argc; i++) {
		copy[i] = exit_if_null(strdup(argv[i]));
		room += strlen(argv[i]) + 1;
	}
	/* The kernel has put the words one after another. */
	memset(argv[0], 0, room);
	snprintf(argv[0], room, "%s", program.name);
	prctl(PR_SET_NAME, program.name, 0, 0, 0);
	return copy;
}

int main(int argc, char **argv)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): argv[0] may have no directory */
	const char *own_path = (const char *)getauxval(AT_EXECFN) ?: "";
	const char *slash = strrchr(own_path, '/');
	const char *name = slash ? slash + 1 : own_path;
	const struct helper *helper = find_helper(name);
	static char path[PATH_MAX];
	static char **words;

	log_set_program(program.name);
	if (argc < 1)
		return EXIT_USAGE;
	if (!helper) {
		flags_parse(&program, argv, NULL);
		flags_usage_error(&program, "only Podman starts this program: run b4nsctl enable "
					    "podman");
	}
	descriptors_fill_standard();
	if (find_real(path, own_path, name) < 0)
		return EXIT_FAILURE;
	words = take_own_name(argc, argv);
	helper->stand_in(path, (const char *const *)words + 1);
	free(words[0]);
	words[0] = helper->bare_name ? (char *)helper->name : path;
	execv(path, words);
	log_failure(-errno, "cannot run %s: %m (run b4nsctl enable podman)", path);
	return EXIT_FAILURE;
}
