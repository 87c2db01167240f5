/* SPDX-License-Identifier: MIT */
/* b4ns-oci: an OCI runtime that adds b4ns to a container, and leaves the rest to crun or runc. */
#include <string.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "supervisor.h"
#include "bundle.h"
#include "invocation.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "defaults.h"
#include "exec.h"
#include "nerdctl.h"
#include "runtime.h"
#include "text.h"
#include "watcher.h"
#include "worker/reservation.h"

static const struct program program = {
	.name = "b4ns-oci",
	.usage = "[RUNTIME FLAGS] COMMAND [ARGUMENTS]\n"
		 "An OCI runtime for Podman and Docker that gives containers sockets of the host.\n"
		 "It passes each command on to crun, or to runc if there is no crun. The names\n"
		 "b4ns-oci-crun and b4ns-oci-runc choose one. A container's policy flags go in\n"
		 "the sysctl " RESERVATION_SYSCTL ", and those for all in ~/" DEFAULTS_FILE ".\n",
	.examples = "  podman --runtime b4ns-oci run IMAGE\n"
		    "  podman --runtime b4ns-oci run --sysctl " RESERVATION_SYSCTL
		    "='-p 8080:80' nginx\n",
};

/* The worker says which traps the flags need. A draft comes first, as the merge may fail. */
static int accelerate(const struct call *call, const char *runtime, struct bundle *bundle,
		      struct reservation booking, struct ticket *ticket, struct b4ns_error *error)
{
	__attribute__((cleanup(nerdctl_clear))) struct nerdctl_profile nerdctl = { 0 };
	cleanup_free char *flags = NULL, *draft = NULL, *profile = NULL;
	int r = bundle_check_annotations(bundle, error)
			?: nerdctl_read_profile(&nerdctl, bundle_engines_profile(bundle), error);

	if (r < 0)
		return r;

	const char *base = nerdctl.base ?: bundle_engines_profile(bundle);
	const char *listener = nerdctl.listener ?: ticket->listener.sun_path;

	/* b4nsd's listener does not exist yet, so one of our own checks the flags for it. */
	booking.dry_run = nerdctl.listener != NULL;
	ticket->shared = !booking.dry_run && book_is_shared();
	r = defaults_gather_flags(&flags, bundle->flags, ticket->shared, error);
	if (r >= 0)
		r = book_locate(ticket, error);
	if (r >= 0)
		r = bundle_profile(base, &draft, listener, flags, B4NS_TRAP_CORE, error);
	if (r >= 0)
		r = book_worker(ticket, call->bundle, call->id, flags, booking, error);
	if (r < 0)
		return r;
	if (booking.dry_run)
		book_close(ticket);

	/* Only b4nsd knows whether there are published ports. */
	unsigned traps = r | (booking.dry_run ? B4NS_TRAP_NAMES : 0);

	r = bundle_profile(base, &profile, listener, flags, traps, error);
	/* With it, no signal interrupts a call that the worker has begun on. */
	if (r >= 0 && runtime_supports_seccomp_flag(runtime, FLAG_WAIT_KILLABLE))
		r = bundle_add_filter_flag(&profile, FLAG_WAIT_KILLABLE, error);
	return r < 0 ? r : bundle_write(bundle, profile, error);
}

/* No rule holds for a container that runs without b4ns, so a supervisor must find none. */
static int leave_untouched(const struct call *call, struct bundle *bundle,
			   struct reservation booking, const char *exemption,
			   struct b4ns_error *error)
{
	__attribute__((cleanup(book_close))) struct ticket ticket = {
		.shared = book_is_shared() && book_has_supervisor(),
		.connection = -1,
		.lifeline = -1
	};
	cleanup_free char *flags = NULL;
	int r = defaults_gather_flags(&flags, "", ticket.shared, error);

	booking.dry_run = true;
	snprintf(booking.exemption, sizeof(booking.exemption), "%s", exemption);
	if (r >= 0 && (*flags || ticket.shared || booking.netns))
		r = book_locate(&ticket, error)
			    ?: book_worker(&ticket, call->bundle, call->id, flags, booking, error);
	return r < 0 ? r : bundle_write(bundle, NULL, error);
}

/* Flags that would have no effect must not pass for being in force. */
static int check_flags_apply(const struct bundle *bundle, const char *exemption,
			     struct b4ns_error *error)
{
	if (!bundle->flags[strspn(bundle->flags, SPACE)])
		return 0;
	if (exemption)
		return describe_failure(error, -EINVAL,
					RESERVATION_SYSCTL
					" cannot apply to this container, as %s: "
					"remove one or the other",
					exemption);
	if (bundle_is_pod_infra(bundle))
		return describe_failure(error, -EINVAL,
					RESERVATION_SYSCTL
					" on a pod would not reach its containers: "
					"give it to each of them");
	return 0;
}

/* A container that could take descriptors from its worker gets none. */
static int exempt_tracer(const struct bundle *bundle, const char **exemption,
			 struct b4ns_error *error)
{
	cleanup_free char *flags = NULL;

	if (*exemption || !bundle_can_trace_us(bundle) || book_is_shared())
		return 0;
	*exemption = "it has CAP_SYS_PTRACE in b4ns's user namespace";

	int r = defaults_gather_flags(&flags, bundle->flags, false, error);

	if (r >= 0 && flags && (*flags || bundle_profile_has_flags(bundle)))
		return describe_failure(error, -EPERM,
					"flags and ~/" DEFAULTS_FILE
					" cannot hold for this container, as %s: give it its own, "
					"with --userns=keep-id or --userns=auto",
					*exemption);
	return r;
}

/* *pid_file is set if the runtime must be asked for one. */
static int prepare(const struct call *call, const char *runtime, char **pid_file,
		   struct b4ns_error *error)
{
	__attribute__((cleanup(bundle_clear))) struct bundle bundle = { 0 };
	struct ticket ticket = { .connection = -1, .lifeline = -1 };
	struct vigil vigil = { call->id, .ticket = &ticket };
	struct reservation booking = { 0 };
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
	bundle_describe(&bundle, &booking);
	vigil.net_admin = booking.net_admin;
	r = exempt_tracer(&bundle, &vigil.exemption, error)
		    ?: check_flags_apply(&bundle, vigil.exemption, error);
	if (r >= 0)
		r = vigil.exemption
			    ? leave_untouched(call, &bundle, booking, vigil.exemption, error)
			    : accelerate(call, runtime, &bundle, booking, &ticket, error);
	if (r >= 0)
		r = watcher_start(&vigil, error);
	book_close(&ticket);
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
	    (!call.exec_id || exec_check(&call, &error) >= 0) &&
	    (!call.id || prepare(&call, runtime, &pid_file, &error) >= 0))
		call_pass_on(&call, runtime, pid_file, &error);
	call_report(&call, error.message);
	return EXIT_FAILURE;
}
