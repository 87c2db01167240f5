/* SPDX-License-Identifier: MIT */
/*
 * What a supervisor's keeper does before it serves: it reads its flags, and may await its
 * container.
 */
#include "start.h"

#include <sys/syscall.h>

#include "adoption.h"
#include "base/cleanup.h"
#include "base/events.h"
#include "base/fdpass.h"
#include "cli/flags.h"
#include "engine/reserving.h"
#include "events/recording.h"
#include "serve/serve.h"

/* The container's flags may come from its image, so they are parsed only after worker_detach. */
static int detach_and_parse_flags(const struct keeper_args *args, struct b4ns_policy *policy,
				  struct b4ns_error *error)
{
	int r = worker_detach(error);

	if (r < 0)
		return r;
	if (args->reservation)
		return flags_parse_trusted(args->flags, RESERVATION_SYSCTL, policy, error);
	return flags_parse_metadata(args->flags, SOURCE_METADATA, policy, error);
}

static int reserve(const struct keeper_args *args, struct b4ns_policy *policy,
		   struct b4ns_error *error)
{
	int r = detach_and_parse_flags(args, policy, error);

	if (r < 0)
		return r;
	r = reservation_admit(args->reservation, policy, error);
	if (r < 0 || args->reservation->dry_run)
		return r;
	if (args->reservation->may_have_neighbours && reservation_publishes_tcp(policy)) {
		r = b4ns_policy_set(policy, "trap-accept", "true", error);
		if (r < 0)
			return r;
	}

	const struct recording_options options = {
		.events = flag_events,
		.learn = flag_learn,
		.summary = -1,
		.is_strict = true,
		.keeps_stderr = true,
	};

	r = recording_start(&options, error);
	if (r < 0)
		return r;
	return worker_reserve_ports(policy, error);
}

/* -ESRCH if b4ns-oci closes its connection first, or the supervisor ends. */
static int await_handover(struct serve_args *serve, int connection)
{
	int channel = serve->worker.keeper.channel.sock;
	/* The channel does not show that end, since we have a copy of the supervisor's side. */
	cleanup_close int supervisor = (int)syscall(SYS_pidfd_open, getppid(), 0);
	struct pollfd fds[] = { for_reading(channel), for_reading(connection),
				for_reading(supervisor) };

	for (;;) {
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));

		cleanup_request struct request request;

		/* EAGAIN means that poll returned for one of the other two. */
		if (request_receive(channel, &request) <= 0)
			return -ESRCH;
		if (request.message.kind == REQUEST_ATTACH) {
			serve->notify = take_fd(&request.fds[REQUEST_FD_NOTIFY]);
			serve->container.pid = request.message.pid;
			serve->container.traps = request.message.traps;
			return 0;
		}
		serve->worker.reload = true;
	}
}

/* Answers the reservation, and waits for the container. */
static int hold_reservation(const struct keeper_args *args, struct serve_args *serve,
			    struct b4ns_error *error)
{
	const struct reservation *reservation = args->reservation;
	cleanup_close int connection = take_fd(&serve->notify);
	struct reservation_answer answer = { 0 };
	int r = reserve(args, serve->worker.policy, error);

	if (r < 0)
		answer.error = *error;
	else
		answer.traps = reservation_traps(serve->worker.policy) |
			       shortcut_scope_traps(serve->scope);
	/* If b4ns-oci has gone, await_handover will see its connection closed. */
	fdpass_send(connection, &answer, sizeof(answer), NULL, 0);
	if (r < 0)
		return r;
	serve->container.config_known = true;
	serve->container.no_network = reservation->no_network;
	serve->container.traits.net_admin = reservation->net_admin;
	serve->container.traits.pod_infra = reservation->pod_infra;
	return reservation->dry_run ? -ESRCH : await_handover(serve, connection);
}

int start_keeper(struct b4ns_policy *policy, const struct shortcut_scope *scope,
		 const struct keeper_args *args, int channel, int supervisors_end)
{
	struct serve_args serve = {
		.worker = { .policy = policy,
			    .keeper = { .channel = CHANNEL_INIT(channel), .command = -1 },
			    .answer = -1 },
		.scope = scope,
		.container = { .pid = args->handover.pid,
			       .traps = args->handover.traps,
			       .under_engine = args->under_engine },
		.id = args->id,
		.notify = args->fd,
		.netns = -1,
	};
	struct b4ns_error error = { .message = "" };
	int r = args->reservation ? hold_reservation(args, &serve, &error)
				  : detach_and_parse_flags(args, policy, &error);

	if (r < 0)
		return serve_refuse(&serve, r, &error);

	const struct kept_container kept = {
		.pid = serve.container.pid,
		.traps = serve.container.traps,
		.id = args->id,
		.flags = args->flags,
	};

	serve.worker.keeper.channel.runtime_end = supervisors_end;
	adoption_offer(&serve.worker.keeper.channel, args->supervisor, &kept);
	return serve_container(&serve);
}
