/* SPDX-License-Identifier: MIT */
#include "steps.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/wait.h>

#include "b4ns.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "base/sock.h"
#include "holdings.h"
#include "inject.h"

#define ALL_TRAPS (B4NS_TRAP_CORE | B4NS_TRAP_NAMES | B4NS_TRAP_UNIX | B4NS_TRAP_UDP)

static struct b4ns_error error;

/* A failure must have its line for the user. */
#define EXPLAINED(call)                                                                            \
	({                                                                                         \
		error.message[0] = '\0';                                                           \
		int code = LIBRARY(call);                                                          \
		code < 0 && !error.message[0] ? UNTRUE : code;                                     \
	})

static void free_policy(struct b4ns_policy **policy)
{
	LIBRARY((b4ns_policy_free(*policy), 0));
}

#define cleanup_policy __attribute__((cleanup(free_policy)))

static int would_connect(const struct b4ns_policy *policy, in_addr_t ip)
{
	const struct sockaddr_in to = { AF_INET, htons(80), { htonl(ip) } };

	return b4ns_policy_would_connect(policy, (const struct sockaddr *)&to, sizeof(to), NULL);
}

/* Four bits, for a route, a rule, a subnet and a port that the file `config` has. */
static unsigned describe(const struct b4ns_policy *policy)
{
	struct b4ns_port port;

	return (would_connect(policy, INADDR_LOOPBACK) == 1) |
	       (would_connect(policy, 0x0a010001) == -EACCES) << 1 |
	       (would_connect(policy, 0x0a020001) == 0) << 2 |
	       b4ns_policy_port(policy, 0, &port) << 3;
}

static int parse(const struct container *container)
{
	static const struct {
		const char *name, *value;
		unsigned adds;
	} flags[] = {
		{ "route", "127.0.0.1:80=192.0.2.2:80,unix:route.sock", 1 },
		{ "deny", "10.1.0.0/16:80,host,[2001:db8::/32]", 2 },
		{ "ignore", "10.2.0.0/16,auto", 4 },
		{ "publish", "8100-8102:100-102,unix:port.sock:103", 8 },
	};
	cleanup_policy struct b4ns_policy *policy = NULL;
	unsigned expected = 0;
	int r = LIBRARY(b4ns_policy_new(&policy));

	(void)container;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(flags); i++) {
		r = EXPLAINED(b4ns_policy_set(policy, flags[i].name, flags[i].value, &error));
		expected |= r == 0 ? flags[i].adds : 0;
		r = describe(policy) == expected ? r : UNTRUE;
	}
	return r;
}

static int configure(const struct container *container)
{
	cleanup_policy struct b4ns_policy *policy = NULL;
	int r = LIBRARY(b4ns_policy_new(&policy));

	(void)container;
	if (r < 0)
		return r;
	r = EXPLAINED(b4ns_policy_set(policy, "config", "config", &error));
	return describe(policy) == (r == 0 ? 15 : 0) ? r : UNTRUE;
}

static struct b4ns_policy *publishing(void)
{
	struct b4ns_policy *policy;

	if (b4ns_policy_new(&policy) < 0 ||
	    b4ns_policy_set(policy, "publish", "8100:100,8101:101/udp,unix:port.sock:102", NULL) ||
	    b4ns_policy_set(policy, "udp", NULL, NULL) ||
	    b4ns_policy_set(policy, "outbound-addr", "192.0.2.1", NULL))
		errx(1, "cannot make a policy");
	return policy;
}

static int reserve(const struct container *container)
{
	cleanup_policy struct b4ns_policy *old = publishing(), *new = publishing();
	cleanup_close int rival = socket(AF_INET, SOCK_STREAM, 0);
	int r = EXPLAINED(b4ns_policy_reserve(old, &error))
			?: EXPLAINED(b4ns_policy_inherit(new, old, &error));

	(void)container;
	b4ns_policy_free(take_pointer(old));
	sock_set(rival, SOL_SOCKET, SO_REUSEADDR, 1);
	if (r == 0 && sock_bind(rival, &(struct address){ ip_any(true), 8100 }, AF_INET) == 0)
		return UNTRUE;
	return r;
}

static int write_profile(const char *base, unsigned traps)
{
	static char *expected; /* the first, which is made without a fault */
	cleanup_free char *json = NULL;
	int r = EXPLAINED(b4ns_filter_profile(&json, "/socket", traps, base, &error));

	if (r < 0)
		return json ? UNTRUE : r;
	expected = expected ?: strdup(json);
	return strcmp(json, expected) == 0 ? 0 : UNTRUE;
}

static int profile(const struct container *container)
{
	(void)container;
	return write_profile(NULL, B4NS_TRAP_CORE);
}

static int merge(const struct container *container)
{
	(void)container;
	return write_profile(
		"{\"defaultAction\": \"SCMP_ACT_ERRNO\", \"listenerMetadata\": \"--udp\","
		" \"syscalls\": [{\"names\": [\"connect\", \"sendto\", \"read\", \"socketcall\"],"
		" \"action\": \"SCMP_ACT_ALLOW\"}, {\"name\": \"bind\", \"action\": "
		"\"SCMP_ACT_LOG\"},"
		" {\"names\": [\"socket\", \"clone\"], \"action\": \"SCMP_ACT_ALLOW\","
		" \"args\": [{\"index\": 0, \"value\": 2, \"op\": \"SCMP_CMP_EQ\"}]}]}",
		ALL_TRAPS);
}

/* One end of a socket pair on which a message waits, with *notify unless that is NULL. */
static int channel_with(const void *message, size_t length, const int *notify, int *other_end)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ||
	    fdpass_send(pair[0], message, length, notify, notify != NULL) < 0)
		err(1, "cannot send on a socket pair");
	*other_end = pair[0];
	return pair[1];
}

static int hand_over(const struct container *container)
{
	static const char state[] =
		"{\"fds\": [\"seccompFd\"], \"metadata\": \"-p 1:2\", \"state\": {\"id\": \"c\"}}";
	cleanup_close int runtime = -1, channel = channel_with(state, strlen(state),
							       &container->notify, &runtime);
	struct b4ns_handover *handover = NULL;
	int r = LIBRARY(b4ns_handover_new(&handover))
			?: EXPLAINED(b4ns_handover_read(handover, channel, &error));

	if (r >= 0) {
		cleanup_close int notify = b4ns_handover_take_fd(handover);
		bool whole = r == 1 && notify >= 0 && !strcmp(b4ns_handover_id(handover), "c") &&
			     !strcmp(b4ns_handover_metadata(handover), "-p 1:2");

		r = whole ? 0 : UNTRUE;
	}
	LIBRARY((b4ns_handover_free(handover), 0));
	return r;
}

/* A filter cannot be taken off again. */
static int in_child(int (*confine)(void))
{
	int status, child = fork();

	if (child == 0) {
		const struct holdings before = holdings_now();
		int r = confine();

		/* With its listener gone, a trapped call fails with ENOSYS. */
		if (r == 0 && or_errno(connect(-1, NULL, 0)) != -ENOSYS)
			r = UNTRUE;

		const struct holdings after = holdings_now();
		_exit(-(holdings_leak(&before, &after) ? UNTRUE : r));
	}
	return waitpid(child, &status, 0) == child && WIFEXITED(status) ? -WEXITSTATUS(status)
									: UNTRUE;
}

static int install_here(void)
{
	unsigned traps = B4NS_TRAP_CORE;
	cleanup_close int notify = EXPLAINED(b4ns_filter_install(&traps, &error));

	return notify < 0 ? notify : 0;
}

static int install(const struct container *container)
{
	(void)container;
	return in_child(install_here);
}

static int send_here(void)
{
	cleanup_close int host = -1, notify = -1, channel = channel_with("", 1, NULL, &host);
	int r = EXPLAINED(b4ns_filter_send(channel, B4NS_TRAP_CORE, &error));
	unsigned traps = 0;

	fdpass_receive(host, &traps, sizeof(traps), &notify, &(size_t){ 1 }, MSG_DONTWAIT);
	return r < 0 || (notify >= 0 && (traps & B4NS_TRAP_CORE)) ? r : UNTRUE;
}

static int send_filter(const struct container *container)
{
	(void)container;
	return in_child(send_here);
}

/* The container runs once it has the byte, so that comes exactly if it is served. */
static int receive_filter(const struct container *container)
{
	cleanup_policy struct b4ns_policy *policy = publishing();
	const unsigned traps = ALL_TRAPS;
	cleanup_close int inside = -1, channel = channel_with(&traps, sizeof(traps),
							      &container->notify, &inside);
	struct b4ns_context *context = NULL;
	int r = EXPLAINED(
		b4ns_context_receive(&context, policy, channel, container->pid, 0, &error));
	bool released = recv(inside, &(char){ 0 }, 1, MSG_DONTWAIT) == 1;
	bool served = context && b4ns_context_dispatch(context) == 1;

	LIBRARY((b4ns_context_free(context), 0));
	return released == (r == 0) && served == (r == 0) ? r : UNTRUE;
}

static int check_kernel(const struct container *container)
{
	(void)container;
	return EXPLAINED(b4ns_check_kernel(&error));
}

static int equip(struct b4ns_context *context, const struct container *container)
{
	int r = LIBRARY(b4ns_context_set_memopen(context, "/memopen"))
			?: LIBRARY(b4ns_context_fd(context));
	int notify = r < 0 ? r : dup(container->notify);

	r = notify < 0 ? notify : LIBRARY(b4ns_context_attach(context, notify));
	r = r ?: LIBRARY(b4ns_context_dispatch(context));
	return r < 0 ? r : r == 1 ? 0 : UNTRUE;
}

static int create(const struct container *container)
{
	cleanup_policy struct b4ns_policy *policy = publishing();
	struct b4ns_context *context = NULL;
	int r = EXPLAINED(b4ns_context_new(&context, policy, container->pid, ALL_TRAPS, &error))
			?: equip(context, container);

	LIBRARY((b4ns_context_free(context), 0));
	return r;
}

static int resume(const struct container *container)
{
	cleanup_policy struct b4ns_policy *policy = publishing();
	struct b4ns_journal *journal = NULL;
	int r = LIBRARY(b4ns_journal_new(&journal, container->pid));

	for (int life = 0; r == 0 && life < 2; life++) {
		struct b4ns_context *context = NULL;

		r = EXPLAINED(b4ns_context_resume(&context, policy, journal, ALL_TRAPS, &error))
			    ?: equip(context, container);
		LIBRARY((b4ns_context_free(context), 0));
	}
	LIBRARY((b4ns_journal_free(journal), 0));
	return r;
}

static int use_blocks(const struct container *container)
{
	cleanup_close int from = socket(AF_INET, SOCK_STREAM, 0),
			  to = socket(AF_INET, SOCK_STREAM, 0);
	struct b4ns_fdtable *table = NULL;
	struct b4ns_sockopts *options = NULL;
	void *state = NULL;

	(void)container;
	sock_set(from, IPPROTO_TCP, TCP_SYNCNT, 3);

	int r = LIBRARY(b4ns_fdtable_new(&table, 8, 8, NULL))
			?: LIBRARY(b4ns_fdtable_track(table, from, &state))
			   ?: LIBRARY(b4ns_sockopts_new(&options))
			      ?: LIBRARY(b4ns_sockopts_record(options, IPPROTO_TCP, TCP_SYNCNT, NULL, 0))
				 ?: EXPLAINED(b4ns_sockopts_replay(options, from, to, &error))
				    ?: LIBRARY(b4ns_fdtable_sweep(table));
	if (r >= 0)
		r = LIBRARY(b4ns_fdtable_find(table, from) == state) &&
				    sock_get(to, IPPROTO_TCP, TCP_SYNCNT) == 3
			    ? 0
			    : UNTRUE;
	b4ns_sockopts_free(options);
	b4ns_fdtable_free(table);
	return r;
}

/* The server refuses a container in its own network, which shows that all has reached it. */
static int use_server(struct b4ns_server *server, const struct container *container)
{
	struct b4ns_server *copy = NULL;
	int fd = dup(b4ns_server_fd(server));
	int r = EXPLAINED(b4ns_server_from_fd(&copy, fd, &error));

	if (r < 0)
		return r;
	r = EXPLAINED(b4ns_server_attach(copy, container->notify, b4ns_server_traps(copy), getpid(),
					 &error));
	b4ns_server_free(copy);
	if (r == -EINVAL)
		return strstr(error.message, "no network namespace") ? 0 : UNTRUE;
	return r < 0 ? r : UNTRUE;
}

static int start_server(const struct container *container)
{
	cleanup_policy struct b4ns_policy *policy = NULL;
	struct b4ns_server *server = NULL;

	if (b4ns_policy_new(&policy) < 0 || b4ns_policy_set(policy, "deny", "host", NULL) < 0)
		errx(1, "cannot make a policy");

	int r = EXPLAINED(b4ns_server_start(&server, policy, NULL, NULL, &error));

	if (r < 0)
		return r;
	r = use_server(server, container);
	if (r == 0)
		r = LIBRARY(b4ns_server_stop(server));
	LIBRARY((b4ns_server_free(server), 0));
	return r;
}

int step_run(const char *name, const struct container *container)
{
	static const struct {
		const char *name;
		int (*run)(const struct container *container);
	} steps[] = {
		{ "parse", parse },
		{ "configure", configure },
		{ "reserve", reserve },
		{ "profile", profile },
		{ "merge", merge },
		{ "hand_over", hand_over },
		{ "install", install },
		{ "check_kernel", check_kernel },
		{ "create", create },
		{ "resume", resume },
		{ "use_blocks", use_blocks },
		{ "send_filter", send_filter },
		{ "receive_filter", receive_filter },
		{ "start_server", start_server },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (strcmp(name, steps[i].name) == 0)
			return steps[i].run(container);
	errx(2, "no step %s", name);
}
