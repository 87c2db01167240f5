/* SPDX-License-Identifier: MIT */
#include "keeper.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/fdpass.h"
#include "cli/log.h"

#define START_INTERVAL_MS 10
#define STRIKE_PAUSE_MS 50
#define FAREWELL_MS 2000
#define STRIKES_MAX 10
#define STRIKES_LAST_MS 60000

int order_receive(int channel, int *notify)
{
	size_t count = 1;
	char byte;

	*notify = -1;

	int r = fdpass_receive(channel, &byte, 1, notify, &count, 0);

	/* A peer that ends with a message unread leaves a reset. */
	return r == -ECONNRESET ? -EAGAIN : r;
}

bool orders_close(int channel)
{
	char byte;

	shutdown(channel, SHUT_RDWR);
	return recv(channel, &byte, 1, MSG_PEEK) > 0;
}

/* Asks for no event, so only the hang-up wakes us, and no call does. */
static int keep(struct keeper *keeper, int notify)
{
	struct pollfd *grown = reallocarray(keeper->fds, keeper->count + 1, sizeof(*grown));

	if (!grown) {
		close(notify);
		return -ENOMEM;
	}
	keeper->fds = grown;
	grown[keeper->count++] = (struct pollfd){ notify };
	return 0;
}

int keeper_init(struct keeper *keeper, int notify)
{
	keeper->count = KEEPER_NOTIFY;
	if (keep(keeper, notify) < 0)
		return -ENOMEM;
	keeper->fds[KEEPER_LINK] = (struct pollfd){ -1 };
	keeper->fds[KEEPER_CHANNEL] = (struct pollfd){ keeper->channel, POLLIN };
	keeper->fds[KEEPER_COMMAND] = (struct pollfd){ keeper->command, POLLIN };
	keeper->shared = mmap(NULL, sizeof(*keeper->shared), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return keeper->shared == MAP_FAILED ? -errno : 0;
}

static void pass_order(struct keeper *keeper)
{
	int link = keeper->fds[KEEPER_LINK].fd, notify;
	int r = order_receive(keeper->channel, &notify);

	if (r == 0)
		keeper->fds[KEEPER_CHANNEL].fd = -1;
	if (r < 0 && r != -EAGAIN)
		log_failure(r, "refused an exec: %m");
	if (r <= 0)
		return;
	if (notify < 0)
		keeper->shared->reload_due = true;
	else
		r = keep(keeper, notify);
	if (r >= 0)
		r = fdpass_send(link, "", 1, &notify, notify >= 0);
	/* Any other failure is a dead worker's, and its successor inherits the order. */
	if (r != -EAGAIN && r != -ENOMEM && r != -ETOOMANYREFS)
		return;
	log_failure(r, "%s: the worker does not take it: %m",
		    notify < 0 ? "put off a reload" : "refused an exec");
	if (notify >= 0 && keeper->fds[keeper->count - 1].fd == notify)
		close(keeper->fds[--keeper->count].fd);
}

/* Returns whether anything has happened. */
static bool attend(struct keeper *keeper, int timeout)
{
	struct pollfd *fds = keeper->fds;
	int ready = poll(fds, keeper->count, timeout);

	if (ready <= 0)
		return ready;
	for (size_t i = keeper->count; i-- > KEEPER_NOTIFY;) {
		if (fds[i].revents & POLLHUP) {
			close(fds[i].fd);
			fds[i] = fds[--keeper->count];
		}
	}
	if (fds[KEEPER_COMMAND].revents) {
		descriptors_silence(STDERR_FILENO);
		fds[KEEPER_COMMAND].fd = -1;
	}
	if (fds[KEEPER_CHANNEL].revents)
		pass_order(keeper);
	return true;
}

static bool has_processes(struct keeper *keeper)
{
	attend(keeper, 0);
	while (keeper->count == KEEPER_NOTIFY && orders_close(keeper->channel))
		pass_order(keeper);
	return keeper->count > KEEPER_NOTIFY;
}

static pid_t fork_worker(struct keeper *keeper)
{
	int pair[2];

	keeper->shared->serving = false;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	pid_t pid = or_errno(fork());

	keeper->fds[KEEPER_LINK].fd = pair[!pid];
	close(pair[!!pid]);
	return pid;
}

/*
 * Returns the wait status. By then the worker's sockets and locks are free. One
 * that outstays its container is stuck, in a lingering close or on slow memory.
 */
static int outlive(struct keeper *keeper, pid_t worker)
{
	int status = 0;

	do {
		if (!attend(keeper, keeper->count > KEEPER_NOTIFY ? -1 : FAREWELL_MS))
			kill(worker, SIGKILL);
	} while (!keeper->fds[KEEPER_LINK].revents);
	waitpid(worker, &status, 0);
	return status;
}

/*
 * Workers are forks with one memory layout, so a container that can crash them
 * must not get many tries. SIGKILL is not of its doing, and is no strike.
 */
int keeper_run(struct keeper *keeper)
{
	for (int strikes = 0;; keeper->replaces = true) {
		int64_t start = now_ms();
		pid_t worker = fork_worker(keeper);

		if (worker == 0)
			return 1;
		if (worker < 0 && !keeper->replaces)
			return worker;

		int status = worker < 0 ? 0 : outlive(keeper, worker);
		bool served = keeper->shared->serving, died = WIFSIGNALED(status);

		close_fd(&keeper->fds[KEEPER_LINK].fd);
		if (!(served || died || keeper->replaces) || !has_processes(keeper))
			return 0;
		if (now_ms() - start > STRIKES_LAST_MS)
			strikes = 0;
		strikes += !served || (status && WTERMSIG(status) != SIGKILL);
		if (strikes == STRIKES_MAX)
			break;
		if (died)
			log_warning("worker %d died (%s): starting another", worker,
				    strsignal(WTERMSIG(status)));

		int64_t pause =
			start + START_INTERVAL_MS + (int64_t)strikes * STRIKE_PAUSE_MS - now_ms();

		poll(NULL, 0, pause > 0 ? (int)pause : 0);
	}
	log_renew_rate();
	return log_failure(-ELOOP,
			   "%d workers in a row have failed, so network calls will fail: restart "
			   "the container",
			   STRIKES_MAX);
}

void keeper_release(struct keeper *keeper)
{
	while (keeper->count > KEEPER_NOTIFY)
		close(keeper->fds[--keeper->count].fd);
	free(keeper->fds);
}
