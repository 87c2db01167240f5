/* SPDX-License-Identifier: MIT */
/*
 * faulty USER_NAMESPACE FLAG=VALUE... -- COMMAND
 *
 * A runtime whose library fails on request. The flags are a policy's, and:
 *
 *	threaded			makes no promise of B4NS_SINGLE_THREADED
 *	killable			asks for B4NS_TRAP_KILLABLE
 *	shortcut=IP			every destination is a neighbour, with the same port at IP
 *
 * COMMAND is the container, and sends the requests on its standard input, which is a socket:
 *
 *	arm MODE N FUNCTION SECONDS	see inject.h; it has that long until `disarm`
 *	step NAME			see steps.c; answers with the errno
 *	visit FD PORT			connects its socket to its own address, unseen by the
 *library lend FUNCTION			a child serves, and dies at that call or at the next request
 *	disarm				answers HITS SPUN EFFECTIVE FIRST
 *	renew				makes the context anew; answers with what leaked
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "b4ns.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "base/sock.h"
#include "holdings.h"
#include "inject.h"
#include "steps.h"

static struct b4ns_error error;
static struct b4ns_policy *policy;
static struct b4ns_journal *journal;
static struct b4ns_context *context; /* NULL while it is lent */
static struct container container;
static unsigned context_flags = B4NS_SINGLE_THREADED;
static struct address neighbour;
static char fatal_call[sizeof(fault->function)];

static int must(int result)
{
	if (result < 0)
		errx(1, "%s (%s)", error.message, strerror(-result));
	return result;
}

static _Noreturn void confine(const char *user_namespace, int control, char **command)
{
	must(or_errno(setns(open(user_namespace, O_RDONLY | O_CLOEXEC), CLONE_NEWUSER)));
	must(or_errno(unshare(CLONE_NEWNET)));

	int notify = must(b4ns_filter_install(&container.traps, &error));
	must(fdpass_send(control, "", 1, &notify, 1));
	dup2(control, STDIN_FILENO);
	execv(command[0], command);
	err(127, "%s", command[0]);
}

static void relay(void *data, int inside, int host)
{
	(void)data;
	(void)!write(inside, "r", 1); /* which is not wrapped */
	close(inside);
	close(host);
}

static int find_shortcut(void *data, const struct b4ns_endpoint *requested,
			 struct b4ns_endpoint *host)
{
	(void)data;
	*host = address_to_endpoint(&(struct address){ neighbour.ip, requested->port });
	return ip_is_loopback(&neighbour.ip) ? B4NS_SHORTCUT_LOCAL : B4NS_SHORTCUT_REMOTE;
}

static void start_context(void)
{
	must(b4ns_context_resume(&context, policy, journal, container.traps | context_flags,
				 &error));
	b4ns_context_set_relay(context, NULL, relay, NULL);
	if (!ip_is_any(&neighbour.ip))
		b4ns_context_set_shortcuts(context, find_shortcut, NULL);
	must(b4ns_context_attach(context, dup(container.notify)));
}

static const char *renew(void)
{
	static struct holdings last;

	b4ns_context_free(context);
	b4ns_journal_free(journal);

	const struct holdings now = holdings_now();
	const char *leak = holdings_leak(&last, &now);
	last = now;
	must(b4ns_journal_new(&journal, container.pid));
	start_context();
	return leak ?: "nothing";
}

/* The successor takes up the child's calls in its first run, which follows the next request. */
static void succeed_a_child(int control)
{
	pid_t child = must(or_errno(fork()));

	if (child == 0) {
		start_context();
		*fault = (struct fault){ FAULT_CRASH };
		memcpy(fault->function, fatal_call, sizeof(fatal_call));
		_exit(LIBRARY(b4ns_context_run(context, control)));
	}
	must(or_errno(waitpid(child, NULL, 0)));
	start_context();
}

static int visit(int number, uint16_t port)
{
	cleanup_close int pidfd = must(or_errno(syscall(SYS_pidfd_open, container.pid, 0)));
	cleanup_close int sock = must(or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0)));
	struct address own;

	must(sock_local(sock, &own));

	const struct raw_address to = address_to_raw(&(struct address){ own.ip, port }, AF_INET);
	return or_errno(connect(sock, &to.any, to.length));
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
	} else if (strcmp(verb, "visit") == 0) {
		int number = (int)strtol(strsep(&request, " "), NULL, 10);

		snprintf(answer, size, "%d", -visit(number, strtoul(request, NULL, 10)));
	} else if (strcmp(verb, "lend") == 0) {
		snprintf(fatal_call, sizeof(fatal_call), "%s", request);
		b4ns_context_free(take_pointer(context));
	} else if (strcmp(verb, "disarm") == 0) {
		fault->mode = FAULT_NONE;
		alarm(0);
		snprintf(answer, size, "%ld %d %ld %s", fault->hits, fault->spun, fault->effective,
			 fault->first);
	} else {
		snprintf(answer, size, "%s", renew());
	}
}

static void set_flag(char *value)
{
	const char *name = strsep(&value, "=");

	if (strcmp(name, "threaded") == 0)
		context_flags = 0;
	else if (strcmp(name, "killable") == 0)
		container.traps = B4NS_TRAP_KILLABLE;
	else if (strcmp(name, "shortcut") == 0)
		must(ip_parse(&neighbour.ip, value) ? 0 : -EINVAL);
	else
		must(b4ns_policy_set(policy, name, value, &error));
}

int main(int argc, char **argv)
{
	int pair[2], status, word = 2;
	char request[128];

	inject_init();
	must(b4ns_policy_new(&policy));
	for (; word < argc && strcmp(argv[word], "--") != 0; word++)
		set_flag(argv[word]);
	container.traps |= b4ns_policy_traps(policy);
	must(or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)));
	container.pid = must(or_errno(fork()));
	if (container.pid == 0)
		confine(argv[1], pair[1], argv + word + 1);
	close(pair[1]);
	must(fdpass_receive(pair[0], request, 1, &container.notify, &(size_t){ 1 }, 0));
	signal(SIGALRM, give_up);
	renew();

	for (;;) {
		char answer[128] = "done";

		if (!context) {
			succeed_a_child(pair[0]);
		} else if (LIBRARY(b4ns_context_run(context, pair[0])) < 0) {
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
	b4ns_journal_free(journal);
	b4ns_policy_free(policy);
	return waitpid(container.pid, &status, 0) < 0 || status != 0;
}
