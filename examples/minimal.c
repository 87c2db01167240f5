/* SPDX-License-Identifier: MIT */
/* Runs a command with no network but b4ns, and publishes one of its ports. */
#include <b4ns.h>
#include <err.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct b4ns_error error = { "out of memory" };
	struct b4ns_policy *policy;
	struct b4ns_server *server;
	int status;

	if (argc < 3)
		errx(2, "usage: minimal HOST_PORT:PORT COMMAND...");
	if (b4ns_policy_new(&policy) < 0 || b4ns_policy_set(policy, "publish", argv[1], &error) < 0)
		errx(125, "%s", error.message);
	argv[1] = "--"; /* in the server's options, what follows is the command that status shows */
	if (b4ns_server_start(&server, policy, NULL, (const char **)argv + 1, &error) < 0)
		errx(125, "%s", error.message);
	b4ns_policy_free(policy);

	pid_t pid = fork();
	if (pid == 0) {
		if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
			err(125, "cannot make namespaces");
		if (b4ns_server_enter(server, B4NS_NO_NEW_PRIVS, &error) < 0)
			errx(125, "%s", error.message);
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	b4ns_server_free(server); /* the server goes on without us */
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		err(125, "cannot run %s", argv[2]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
