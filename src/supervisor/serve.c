/* SPDX-License-Identifier: MIT */
/* A worker of the supervisor, from the fork on. */
#include <sys/socket.h>

#include "cleanup.h"
#include "fdpass.h"
#include "flags.h"
#include "log.h"
#include "supervisor.h"
#include "worker.h"

struct execs {
	int channel;
	struct b4ns_context *context;
};

/* Returns whether more may come. The channel ends when the supervisor does. */
static bool attach_exec(void *data)
{
	const struct execs *execs = data;
	size_t count = 1;
	int notify;
	char byte;
	int r = fdpass_receive(execs->channel, &byte, 1, &notify, &count, 0);

	if (r == 0)
		return false;
	if (count)
		r = b4ns_context_attach(execs->context, notify);
	if (r < 0 && r != -EAGAIN)
		log_failure(r, "refused an exec: %m");
	return true;
}

static int apply_profile(struct b4ns_policy *policy, const struct reach *reach,
			 const struct b4ns_handover *handover, struct b4ns_error *error)
{
	unsigned traps = b4ns_handover_traps(handover);
	struct b4ns_error cause;
	int r = flags_parse_policy(b4ns_handover_metadata(handover), policy, &cause);

	if (r < 0)
		return describe_failure(error, r, "in the profile's listenerMetadata: %s",
					cause.message);
	if ((traps & B4NS_TRAP_CORE) && ((b4ns_policy_traps(policy) | reach_traps(reach)) & ~traps))
		return describe_failure(error, -EINVAL,
					"its seccomp profile lacks a trap that these flags need: "
					"print it again, with the same flags and --print-profile");
	return 0;
}

static int serve(struct execs *execs, struct neighbourhood *hood, unsigned traps)
{
	struct watch watches[] = { { hood->events, neighbourhood_attend, hood },
				   { execs->channel, attach_exec, execs } };

	if (!(traps & B4NS_TRAP_CORE))
		log_warning(
			"its seccomp profile is not b4ns's, so side doors to the host's network "
			"are open: use one from --print-profile");

	int r = worker_serve(execs->context, watches, ARRAY_SIZE(watches));

	/*
	 * From here the supervisor's sends fail, and it starts another worker. An
	 * exec that it sent just before is still in the channel, and is served.
	 */
	shutdown(execs->channel, SHUT_RDWR);
	if (r < 0)
		return r;
	for (char byte; recv(execs->channel, &byte, 1, MSG_PEEK) > 0;)
		attach_exec(execs);
	return worker_serve(execs->context, watches, 1);
}

int serve_container(struct b4ns_policy *policy, const struct reach *reach,
		    struct b4ns_handover *handover, int notify_fd, int channel)
{
	cleanup_close int notify = notify_fd;
	unsigned traps = b4ns_handover_traps(handover);
	pid_t pid = b4ns_handover_pid(handover);
	struct execs execs = { channel };
	struct b4ns_error error;
	int served = 0, r = worker_detach(&error);

	if (r >= 0)
		r = apply_profile(policy, reach, handover, &error);
	b4ns_handover_free(handover);
	if (r >= 0)
		r = worker_reserve_ports(policy, &error);
	if (r >= 0)
		r = worker_context_new(&execs.context, policy, pid, traps, take_fd(&notify),
				       &error);
	if (r >= 0) {
		struct neighbourhood hood;

		r = neighbourhood_join(&hood, execs.context, pid, reach, &error);
		if (r >= 0)
			served = serve(&execs, &hood, traps);
		neighbourhood_leave(&hood);
		b4ns_context_free(execs.context);
	}
	if (r == -ESRCH) {
		log_debug("already gone");
		return 0;
	}
	return r < 0 ? log_failure(r, "refused: %s", error.message) : served;
}
