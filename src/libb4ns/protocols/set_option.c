/* SPDX-License-Identifier: MIT */
/*
 * setsockopt: note the option for the switch, and keep some off host sockets.
 *
 * The level and the name are in registers. So for an option that is harmless
 * on a host socket there is no race to lose, and the kernel runs the call,
 * with the caller's own capabilities.
 */
#include <netinet/tcp.h>
#include <string.h>
#include <sys/time.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/sock.h"
#include "emulated_tcp.h"
#include "sockopts/option_table.h"
#include "udp.h"

#ifndef SO_RCVTIMEO_OLD
#define SO_RCVTIMEO_OLD SO_RCVTIMEO
#define SO_SNDTIMEO_OLD SO_SNDTIMEO
#endif

struct setting {
	int level, name;
	_Alignas(struct timeval) char value[4096];
};

static int setsockopt_task(const int *fds, void *data, size_t length)
{
	const struct setting *setting = data;

	return or_errno(setsockopt(fds[0], setting->level, setting->name, setting->value,
				   length - offsetof(struct setting, value)));
}

/*
 * A TCP socket of the host is asked for its options, on the rare day that it is replaced again.
 * So it needs a record only of those that asking would miss: of keys always, and of the others
 * if it is between two connects.
 */
static bool host_needs_record(const struct call *call, const struct socket_option *option)
{
	if (!option)
		return sock_is_closed(call->sock);
	if (option->kind == OPTION_WRITE_ONLY || option->reason == REASON_KEYS)
		return true;
	return (option->kind == OPTION_DERIVED || option->reason) && sock_is_closed(call->sock);
}

static bool is_recorded(const struct call *call, int level, int name)
{
	if (call->place != PLACE_HOST)
		return call->place == PLACE_OWN && (call->tcp || call->udp);
	if (call->tcp)
		return host_needs_record(call, option_find(level, name));
	return call->udp || call_has_stand_in(call);
}

static int record(const struct call *call, int level, int name, const void *value, size_t length)
{
	struct socket_state *state;

	if (!is_recorded(call, level, name))
		return 0;
	if (call->udp && udp_names_interface(level, name))
		name = MCAST_JOIN_GROUP; /* which TCP has too, and cannot be carried either */

	const struct socket_option *option = option_find(level, name);
	int r = call_track(call, call->sock, &state);
	if (r == 0 && option && option->kind == OPTION_WRITE_ONLY)
		r = context_add_secrets(call->context, 1);
	if (r == 0)
		r = b4ns_sockopts_record(&state->options, level, name, value, length);
	/* A listener may change keys for years. It works on, but can never be replaced again. */
	if (r == -ENOBUFS && state && call->place == PLACE_HOST && call->tcp) {
		state->options.write_only_lost = true;
		return 0;
	}
	return r;
}

/* Taking an option off is harmless, and so is kernel TLS. */
static bool host_socket_may_have(const struct setting *setting, size_t length)
{
	if (setting->level == IPPROTO_TCP && setting->name == TCP_ULP)
		return length >= 3 && strcmp(setting->value, "tls") == 0;
	return length == 0;
}

/* A socketcall's timeval has 32-bit members. */
static size_t widen_timeval(struct setting *setting, size_t length)
{
	int32_t narrow[2];

	if (setting->level != SOL_SOCKET || length != sizeof(narrow) ||
	    (setting->name != SO_RCVTIMEO_OLD && setting->name != SO_SNDTIMEO_OLD))
		return length;
	memcpy(narrow, setting->value, sizeof(narrow));
	memcpy(setting->value, (long[]){ narrow[0], narrow[1] }, 2 * sizeof(long));
	return 2 * sizeof(long);
}

/* Whether the value surely holds no pointer, which would be followed in the namespace helper's
 * memory. */
static bool is_plain(int level, int name, size_t length)
{
	const struct socket_option *option = option_find(level, name);

	if (option)
		return !option->has_pointer_or_fd;
	/* A pointer comes with a length. The multicast options end where netfilter's begin. */
	return length <= sizeof(uint64_t) || ((level == IPPROTO_IP || level == IPPROTO_IPV6) &&
					      name >= 0 && name <= MCAST_MSFILTER);
}

/* Makes the call on a copy of the value. */
static int set_as_caller(const struct call *call, int level, int name, unsigned traits)
{
	struct setting setting = { level, name };
	size_t length = (uint32_t)call->args[4];

	if (length >= sizeof(setting.value))
		return -EINVAL;
	if (!is_plain(level, name, length))
		return -ENOPROTOOPT;

	int r = call_read(call, call->args[3], setting.value, length);
	if (r < 0)
		return r;
	if (call->place == PLACE_HOST && (traits & B4NS_SOCKOPT_REDIRECTS) &&
	    !host_socket_may_have(&setting, length))
		return -EPERM;
	if (call->socketcall)
		length = widen_timeval(&setting, length);

	/* The record comes first, since it can be taken back and the option cannot. */
	struct socket_state *state = call_state(call);
	struct b4ns_sockopts before = state ? state->options : (struct b4ns_sockopts){ 0 };
	r = record(call, level, name, setting.value, length);
	if (r < 0)
		return r;
	r = call_as_caller(
		call, (struct nshelper_job){ setsockopt_task, .data = &setting,
					     .length = offsetof(struct setting, value) + length });
	state = r < 0 ? call_state(call) : NULL;
	if (state) {
		before.write_only = state->options.write_only; /* they may have been reallocated */
		state->options = before;
	}
	return r;
}

/* A published socket needs SO_REUSEADDR to listen, and a foreign filter does not report that. */
static int keep_reuse_address(struct call *call)
{
	int value;
	bool readable = (int)call->args[4] >= (int)sizeof(value) &&
			call_read(call, call->args[3], &value, sizeof(value)) == 0;
	struct binding *binding = readable && call_take(call) == 0
					  ? bindings_find(&call->context->bindings, call->sock)
					  : NULL;

	if (!binding || !binding->rule || !call->tcp)
		return CALL_CONTINUE;
	binding->reuse_address = value != 0;
	return 0;
}

int handle_setsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2];
	unsigned traits = b4ns_sockopts_classify(level, name, NULL);
	bool withheld = call->context->has_udp && udp_withholds(level, name);
	bool harmless = !call->socketcall && !withheld && !(traits & B4NS_SOCKOPT_REDIRECTS);

	if (harmless && level == SOL_SOCKET && name == SO_REUSEADDR)
		return keep_reuse_address(call);

	bool may_stand_in =
		(call->context->flags & B4NS_TRAP_UNIX) && option_needs_tcp(level, name);
	int r = may_stand_in ? call_take(call) : 0;
	if (may_stand_in && r == 0 && call_has_stand_in(call))
		return stand_in_setsockopt(call);
	if (harmless && (traits & B4NS_SOCKOPT_READ_BACK))
		return call_pass_on(r);

	/* A socket that goes unrecorded could be switched without the option. */
	r = may_stand_in ? r : call_take(call);
	if (r < 0)
		return harmless && r == -EPERM ? CALL_CONTINUE : r;

	if (call->udp && call->place == PLACE_HOST) {
		/* A new socket of --udp that names an interface means one of the container's. */
		bool names_interface =
			udp_names_interface(level, name) || (traits & B4NS_SOCKOPT_REDIRECTS);

		r = names_interface && !call->local.port ? call_bring_inside(call) : 0;
		if (r < 0 || withheld)
			return r;
	}

	bool needs_value = (traits & B4NS_SOCKOPT_NEEDS_VALUE) && is_recorded(call, level, name);
	if (needs_value || !(harmless || call_may_continue(call)))
		return set_as_caller(call, level, name, traits);
	r = record(call, level, name, NULL, 0);
	return r < 0 ? r : CALL_CONTINUE;
}
