/* SPDX-License-Identifier: MIT */
/*
 * faulty FLAG=VALUE... -- COMMAND
 *
 * A runtime whose library fails on request. COMMAND is the container, and sends
 * the requests on its standard input, which is a socket:
 *
 *	arm MODE N FUNCTION SECONDS	see inject.h; it has that long until `disarm`
 *	step NAME			see steps.c; answers with the errno
 *	disarm				answers HITS SPUN EFFECTIVE FIRST
 *	renew				makes the context anew; answers with what leaked
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "b4ns.h"
#include "cleanup.h"
#include "fdpass.h"
#include "inject.h"
#include "steps.h"

static struct b4ns_error error;
static struct b4ns_policy *policy;
static struct b4ns_context *context;
static struct container container;
static unsigned context_flags = B4NS_SINGLE_THREADED;

static int must(int result)
{
	if (result < 0)
		errx(1, "%s (%s)", error.message, strerror(-result));
	return result;
}

static void map_root(const char *file, const char *text)
{
	cleanup_close int fd = must(or_errno(open(file, O_WRONLY)));

	must(or_errno(write(fd, text, strlen(text))));
}

static _Noreturn void confine(int control, char **command)
{
	char uid[32], gid[32];

	snprintf(uid, sizeof(uid), "0 %u 1", geteuid());
	snprintf(gid, sizeof(gid), "0 %u 1", getegid());
	must(or_errno(unshare(CLONE_NEWUSER | CLONE_NEWNET)));
	map_root("/proc/self/setgroups", "deny");
	map_root("/proc/self/uid_map", uid);
	map_root("/proc/self/gid_map", gid);

	int notify = must(b4ns_filter_install(&container.traps, &error));
	must(fdpass_send(control, "", 1, &notify, 1));
	dup2(control, STDIN_FILENO);
	execv(command[0], command);
	err(127, "%s", command[0]);
}

static void relay(void *data, int inside, int host)
{
	(void)data;
	close(inside);
	close(host);
}

static const char *renew(void)
{
	static struct holdings last;

	b4ns_context_free(context);

	const struct holdings now = holdings_now();
	const char *leak = holdings_leak(&last, &now);
	last = now;
	must(b4ns_context_new(&context, policy, container.pid, container.traps | context_flags,
			      &error));
	b4ns_context_set_relay(context, NULL, relay, NULL);
	must(b4ns_context_attach(context, dup(container.notify)));
	return leak ?: "nothing";
}

static void give_up(int number)
{
	static const char text[] = "no answer after ";

	(void)number;
	(void)!write(STDERR_FILENO, text, sizeof(text) - 1);
	(void)!write(STDERR_FILENO, fault->first, strlen(fault->first));
	_exit(1);
}

static void obey(char *request, char *answer, size_t size)
{
	const char *verb = strsep(&request, " ");

	if (strcmp(verb, "arm") == 0) {
		*fault = (struct fault){ (enum fault_mode)strtol(strsep(&request, " "), NULL, 10) };
		fault->n = strtol(strsep(&request, " "), NULL, 10);
		snprintf(fault->function, sizeof(fault->function), "%s", strsep(&request, " "));
		alarm(strtoul(request, NULL, 10));
	} else if (strcmp(verb, "step") == 0) {
		snprintf(answer, size, "%d", -step_run(request, &container));
	} else if (strcmp(verb, "disarm") == 0) {
		fault->mode = FAULT_NONE;
		alarm(0);
		snprintf(answer, size, "%ld %d %ld %s", fault->hits, fault->spun, fault->effective,
			 fault->first);
	} else {
		snprintf(answer, size, "%s", renew());
	}
}

int main(int argc, char **argv)
{
	int pair[2], status, word = 1;
	char request[128];

	inject_init();
	must(b4ns_policy_new(&policy));
	for (; word < argc && strcmp(argv[word], "--") != 0; word++) {
		const char *name = strsep(&argv[word], "=");

		if (strcmp(name, "threaded") == 0)
			context_flags = 0;
		else if (strcmp(name, "killable") == 0)
			container.traps = B4NS_TRAP_KILLABLE;
		else
			must(b4ns_policy_set(policy, name, argv[word], &error));
	}
	container.traps |= b4ns_policy_traps(policy);
	must(or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)));
	container.pid = must(or_errno(fork()));
	if (container.pid == 0)
		confine(pair[1], argv + word + 1);
	close(pair[1]);
	must(fdpass_receive(pair[0], request, 1, &container.notify, &(size_t){ 1 }, 0));
	signal(SIGALRM, give_up);
	renew();

	for (;;) {
		char answer[128] = "done";
		int r = LIBRARY(b4ns_context_run(context, pair[0]));

		if (r < 0) {
			inject_relent();
			continue;
		}

		ssize_t length = read(pair[0], request, sizeof(request) - 1);
		if (length <= 0)
			break;
		request[length] = '\0';
		obey(request, answer, sizeof(answer));
		must(or_errno(write(pair[0], answer, strlen(answer))));
	}
	b4ns_context_free(context);
	b4ns_policy_free(policy);
	return waitpid(container.pid, &status, 0) < 0 || status != 0;
}
