/* SPDX-License-Identifier: MIT */
/* b4ns-oci: an OCI runtime that adds b4ns to a container, and leaves the rest to crun or runc. */
#include <string.h>

#include "book.h"
#include "booking.h"
#include "bundle.h"
#include "call.h"
#include "cleanup.h"
#include "descriptors.h"
#include "flags.h"
#include "log.h"
#include "text.h"
#include "watcher.h"

#define DEFAULTS_FILE ".config/b4ns/oci.conf"

static const struct program program = {
	.name = "b4ns-oci",
	.usage = "[RUNTIME FLAGS] COMMAND [ARGUMENTS]\n"
		 "An OCI runtime for Podman and Docker that gives containers sockets of the host.\n"
		 "It passes each command on to crun, or to runc if there is no crun. The names\n"
		 "b4ns-oci-crun and b4ns-oci-runc choose one. A container's policy flags go in\n"
		 "the sysctl " BOOKING_SYSCTL ", and those for all in ~/" DEFAULTS_FILE ".\n",
	.examples =
		"  podman --runtime b4ns-oci run IMAGE\n"
		"  podman --runtime b4ns-oci run --sysctl " BOOKING_SYSCTL "='-p 8080:80' nginx\n",
};

/* The user's defaults, and then the container's own, with one space between words. */
static int gather_flags(char **flags, const char *own, struct b4ns_error *error)
{
	const char *home = getenv("HOME");

	if (!home || *home != '/')
		return describe_failure(error, -EINVAL,
					"HOME must be set, for the rules in ~/" DEFAULTS_FILE);

	cleanup_free char *path = text_format("%s/" DEFAULTS_FILE, home);
	bool defaults = path && (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR));

	if (defaults && strpbrk(path, SPACE))
		return describe_failure(
			error, -EINVAL,
			"cannot use '%s', as its path has a space: move the file, and "
			"name it with --config in " BOOKING_SYSCTL,
			path);
	*flags = defaults ? text_format("--config %s %s", path, own) : strdup(own);
	if (!path || !*flags)
		return describe_failure(error, -ENOMEM, "%m");

	char *end = *flags;

	for (char *word, *rest = *flags; (word = strtok_r(rest, SPACE, &rest));) {
		size_t length = strlen(word);

		if (end != *flags)
			*end++ = ' ';
		end = (char *)memmove(end, word, length) + length;
	}
	*end = '\0';
	return 0;
}

/* The worker says which traps the flags need. A draft comes first, as the merge may fail. */
static int accelerate(const struct call *call, struct bundle *bundle, struct ticket *ticket,
		      struct b4ns_error *error)
{
	const char *listener = ticket->listener.sun_path;
	cleanup_free char *flags = NULL, *draft = NULL, *profile = NULL;
	int r = bundle_check_annotations(bundle, error)
			?: gather_flags(&flags, bundle->flags, error);

	if (r >= 0)
		r = book_locate(ticket, error);
	if (r >= 0)
		r = bundle_profile(bundle, &draft, listener, flags, B4NS_TRAP_CORE, error);
	if (r >= 0)
		r = book_worker(ticket, call->bundle, call->id, flags, error);
	if (r >= 0)
		r = bundle_profile(bundle, &profile, listener, flags, r, error);
	return r < 0 ? r : bundle_write(bundle, profile, error);
}

/* Flags that would have no effect must not pass for being in force. */
static int check_flags_apply(const struct bundle *bundle, const char *exemption,
			     struct b4ns_error *error)
{
	if (!bundle->flags[strspn(bundle->flags, SPACE)])
		return 0;
	if (exemption)
		return describe_failure(error, -EINVAL,
					BOOKING_SYSCTL " cannot apply to this container, as %s: "
						       "remove one or the other",
					exemption);
	if (bundle_is_pod_infra(bundle))
		return describe_failure(error, -EINVAL,
					BOOKING_SYSCTL " on a pod would not reach its containers: "
						       "give it to each of them");
	return 0;
}

/*
 * A container that could take descriptors from its worker gets none. Unlike a privileged
 * one it may be meant to keep to rules, so any that there are refuse it.
 */
static int exempt_tracer(const struct bundle *bundle, const char **exemption,
			 struct b4ns_error *error)
{
	cleanup_free char *flags = NULL;

	if (*exemption || !bundle_can_trace_us(bundle) || book_is_shared())
		return 0;
	*exemption = "it has CAP_SYS_PTRACE in b4ns's user namespace";

	int r = gather_flags(&flags, bundle->flags, error);

	if (r >= 0 && flags && (*flags || bundle_profile_has_flags(bundle)))
		return describe_failure(error, -EPERM,
					"flags and ~/" DEFAULTS_FILE
					" cannot hold for this container, as %s: give it its own, "
					"with --userns=keep-id or --userns=auto",
					*exemption);
	return r;
}

/* *pid_file is set if the runtime must be asked for one. */
static int prepare(const struct call *call, char **pid_file, struct b4ns_error *error)
{
	__attribute__((cleanup(bundle_clear))) struct bundle bundle = { 0 };
	struct ticket ticket = { .connection = -1, .lifeline = -1 };
	struct vigil vigil = { call->id, .ticket = &ticket };
	int r = bundle_read(&bundle, call->bundle, call->config, error);

	if (r < 0)
		return r;
	if (!call->foreground && !call->pid_file) {
		cleanup_free char *directory = realpath(call->bundle, NULL);

		if (!directory || !(*pid_file = text_format("%s/b4ns.pid", directory)))
			return describe_failure(error, -errno, "cannot use %s: %m", call->bundle);
		vigil.own_pid_file = true;
	}
	vigil.pid_file = call->foreground ? NULL : call->pid_file ?: *pid_file;
	vigil.exemption = bundle_exemption(&bundle);
	r = exempt_tracer(&bundle, &vigil.exemption, error)
		    ?: check_flags_apply(&bundle, vigil.exemption, error);
	if (r >= 0)
		r = vigil.exemption ? bundle_write(&bundle, NULL, error)
				    : accelerate(call, &bundle, &ticket, error);
	if (r >= 0)
		r = watcher_start(&vigil, error);
	close_fd(&ticket.connection);
	close_fd(&ticket.lifeline);
	return r;
}

int main(int argc, char **argv)
{
	cleanup_free char *runtime = NULL, *pid_file = NULL;
	struct b4ns_error error;
	struct call call;

	log_set_program(program.name);
	if (argc < 1)
		return EXIT_USAGE;
	call_parse(&call, argv);
	if (!*call.command) {
		flags_parse(&program, argv, NULL);
		flags_usage_error(&program, "no command: give this program to an engine, as in "
					    "podman --runtime b4ns-oci");
	}
	descriptors_fill_standard();
	if (call_find_runtime(&runtime, &error) >= 0 &&
	    (!call.id || prepare(&call, &pid_file, &error) >= 0))
		call_pass_on(&call, runtime, pid_file, &error);
	call_report(&call, error.message);
	return EXIT_FAILURE;
}
