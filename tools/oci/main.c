/* SPDX-License-Identifier: MIT */
/* b4ns-oci: an OCI runtime that adds b4ns to a container, and leaves the rest to crun or runc. */
#include <string.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "bundle.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "container.h"
#include "defaults.h"
#include "exec.h"
#include "invocation.h"
#include "nerdctl.h"
#include "pod.h"
#include "profile.h"
#include "runtime.h"
#include "service.h"
#include "start_request.h"
#include "supervisor.h"
#include "text.h"
#include "watcher.h"

#define WAIT_KILLABLE "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"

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

/* The state of one create or run. */
struct creation {
	const struct invocation *call;
	const char *runtime;
	struct bundle bundle;
	struct reservation reservation;
	struct service service;
	const char *exemption; /* why the container runs without b4ns, or NULL */
};

static void creation_clear(struct creation *creation)
{
	bundle_clear(&creation->bundle);
	service_close(&creation->service);
}

static int reserve(struct creation *creation, const char *flags, struct b4ns_error *error)
{
	return service_reserve(&creation->service, creation->call->bundle, creation->call->id,
			       flags, &creation->reservation, error);
}

/* Reserves a worker, and writes `base` with our rules and `listener` into the bundle. */
static int install_profile(struct creation *creation, const char *base, const char *listener,
			   const char *flags, struct b4ns_error *error)
{
	cleanup_free char *trial = NULL;
	cleanup_free char *profile = NULL;
	/* Only the worker knows the traps, but start none for a base that cannot be merged. */
	int r = profile_build(&trial, base, listener, flags, B4NS_TRAP_CORE, error);

	if (r < 0)
		return r;

	int traps = reserve(creation, flags, error);

	if (traps < 0)
		return traps;
	if (creation->reservation.dry_run) {
		service_close(&creation->service);
		/* Only b4nsd knows whether there are published ports. */
		traps |= B4NS_TRAP_NAMES | B4NS_TRAP_ACCEPT;
	}
	r = profile_build(&profile, base, listener, flags, traps, error);
	/* The base may prevent trapping socket(), and early sockets are only faster. */
	if (r == -EINVAL && (traps & B4NS_TRAP_EARLY))
		r = profile_build(&profile, base, listener, flags, traps & ~B4NS_TRAP_EARLY, error);
	if (r < 0)
		return r;
	/* With this flag, no signal interrupts a call that the worker has begun on. */
	if (runtime_supports_seccomp_flag(creation->runtime, WAIT_KILLABLE)) {
		r = profile_add_filter_flag(&profile, WAIT_KILLABLE, error);
		if (r < 0)
			return r;
	}
	return bundle_write(&creation->bundle, profile, error);
}

static int accelerate(struct creation *creation, struct b4ns_error *error)
{
	__attribute__((cleanup(nerdctl_clear))) struct nerdctl_profile nerdctl = { 0 };
	const char *engines_profile = bundle_engines_profile(&creation->bundle);
	cleanup_free char *flags = NULL;
	int r = container_check_annotations(creation->bundle.config, error);

	if (r < 0)
		return r;
	r = nerdctl_read_profile(&nerdctl, engines_profile, error);
	if (r < 0)
		return r;

	/* b4nsd's supervisor does not exist yet, so we only check the flags for it. */
	bool by_supervisor = !nerdctl.listener && defaults_use_supervisor();

	creation->reservation.dry_run = nerdctl.listener != NULL;
	creation->service.netns = ports_netns_path(creation->bundle.config);
	creation->service.ports_at_start = strcmp(*creation->call->command, "create") == 0 &&
					   ports_come_later(creation->bundle.config);
	r = defaults_gather_flags(&flags, creation->bundle.flags, by_supervisor, error);
	if (r < 0)
		return r;
	r = service_locate(&creation->service, by_supervisor, error);
	if (r < 0)
		return r;
	return install_profile(creation, nerdctl.base ?: engines_profile,
			       nerdctl.listener ?: creation->service.listener.address.sun_path,
			       flags, error);
}

/*
 * No egress rule holds for a container that runs without b4ns. So if any could apply, from
 * defaults or from another container in its network namespace, it may be refused.
 */
static int leave_untouched(struct creation *creation, struct b4ns_error *error)
{
	struct reservation *reservation = &creation->reservation;
	bool by_supervisor = defaults_use_supervisor() && supervisor_is_listening();
	cleanup_free char *flags = NULL;
	int r = defaults_gather_flags(&flags, "", by_supervisor, error);

	if (r < 0)
		return r;
	if (*flags || by_supervisor || reservation->netns) {
		reservation->dry_run = true;
		snprintf(reservation->exemption, sizeof(reservation->exemption), "%s",
			 creation->exemption);
		r = service_locate(&creation->service, by_supervisor, error);
		if (r < 0)
			return r;
		r = reserve(creation, flags, error);
		if (r < 0)
			return r;
		service_close(&creation->service);
	}
	return bundle_write(&creation->bundle, NULL, error);
}

/* A container that could take descriptors from its worker gets none, and so can have no flags. */
static int exempt_if_tracer(struct creation *creation, struct b4ns_error *error)
{
	const struct bundle *bundle = &creation->bundle;
	cleanup_free char *flags = NULL;

	/* The host's supervisor is outside our user namespace, and so out of its reach. */
	if (creation->exemption || !container_can_trace_us(bundle->config) ||
	    defaults_use_supervisor())
		return 0;
	creation->exemption = "it has CAP_SYS_PTRACE in b4ns's user namespace";

	int r = defaults_gather_flags(&flags, bundle->flags, false, error);

	if (r < 0)
		return r;
	if (*flags || profile_has_metadata(bundle_engines_profile(bundle)))
		return error_set(error, -EPERM,
				 "flags and ~/" DEFAULTS_FILE
				 " cannot hold for this container, as %s: give it its own, "
				 "with --userns=keep-id or --userns=auto",
				 creation->exemption);
	return 0;
}

/* Refuses flags that would have no effect, since the user would take them to be in force. */
static int check_flags_apply(const struct creation *creation, struct b4ns_error *error)
{
	const char *flags = creation->bundle.flags;

	if (flags[strspn(flags, SPACE)] == '\0')
		return 0;
	if (creation->exemption)
		return error_set(error, -EINVAL,
				 "%s cannot apply to this container, as %s: remove one or "
				 "the other",
				 RESERVATION_SYSCTL, creation->exemption);
	return 0;
}

static int edit_bundle(struct creation *creation, struct b4ns_error *error)
{
	container_describe(creation->bundle.config, &creation->reservation);
	creation->exemption = container_exemption(creation->bundle.config);

	int r = pod_apply_flags(&creation->bundle, creation->call, error);

	if (r < 0)
		return r;
	r = exempt_if_tracer(creation, error);
	if (r < 0)
		return r;
	r = check_flags_apply(creation, error);
	if (r < 0)
		return r;
	if (creation->exemption)
		return leave_untouched(creation, error);
	return accelerate(creation, error);
}

/* The watcher needs a detached container's pid. Sets *path if the engine asks for no pid file. */
static int name_own_pid_file(const struct invocation *call, char **path, struct b4ns_error *error)
{
	if (call->foreground || call->pid_file)
		return 0;

	cleanup_free char *directory = realpath(call->bundle, NULL);

	if (directory)
		*path = text_format("%s/b4ns.pid", directory);
	if (!*path)
		return error_set(error, -errno, "cannot use %s: %m", call->bundle);
	return 0;
}

static int prepare_container(const struct invocation *call, const char *runtime,
			     char **own_pid_file, struct b4ns_error *error)
{
	__attribute__((cleanup(creation_clear))) struct creation creation = {
		.call = call,
		.runtime = runtime,
		.service = SERVICE_INIT,
	};
	int r = bundle_read(&creation.bundle, call->bundle, call->config, error);

	if (r < 0)
		return r;
	r = name_own_pid_file(call, own_pid_file, error);
	if (r < 0)
		return r;
	r = edit_bundle(&creation, error);
	if (r < 0)
		return r;

	const char *pid_file = call->pid_file ?: *own_pid_file;
	const struct watched_container container = {
		.id = call->id,
		.bundle = call->bundle,
		.pid_file = call->foreground ? NULL : pid_file,
		.own_pid_file = *own_pid_file != NULL,
		.exemption = creation.exemption,
		.net_admin = creation.reservation.net_admin,
		.service = &creation.service,
	};

	r = watcher_start(&container, error);
	return r < 0 ? r : ports_await_forwarder(&creation.service.ports, error);
}

/* Returns only on failure. */
static int pass_on(const struct invocation *call, struct b4ns_error *error)
{
	cleanup_free char *runtime = NULL;
	cleanup_free char *own_pid_file = NULL;
	int r = runtime_find(&runtime, error);

	if (r < 0)
		return r;
	if (call->exec_id)
		r = exec_check(call, runtime, error);
	else if (call->start_id)
		r = start_request_send(call->start_id, error);
	else if (call->id)
		r = prepare_container(call, runtime, &own_pid_file, error);
	if (r < 0)
		return r;
	return runtime_exec(runtime, call, own_pid_file, error);
}

int main(int argc, char **argv)
{
	struct b4ns_error error;
	struct invocation call;

	log_set_program(program.name);
	if (argc < 1)
		return EXIT_USAGE;
	invocation_parse(&call, argv);
	if (!*call.command) {
		flags_parse(&program, argv, NULL);
		flags_usage_error(&program, "no command: give this program to an engine, as in "
					    "podman --runtime b4ns-oci");
	}
	descriptors_fill_standard();
	pass_on(&call, &error);
	invocation_report(&call, error.message);
	return EXIT_FAILURE;
}
