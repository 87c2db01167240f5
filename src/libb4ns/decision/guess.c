/* SPDX-License-Identifier: MIT */
/* Learning from a process's sockets, and predicting its next. See guess.h. */
#include "guess.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "outbound.h"
#include "switch/switch.h"

/*
 * Moving a socket inside costs more than switching it, so the scores favour "outside" only where
 * that is right two times in three. One miss does not undo a habit.
 */
#define HIGHEST_SCORE 7
#define SCORE_FOR_OUTSIDE 4
#define GAIN 1
#define LOSS 2

static void start_learning(struct guess *guess, unsigned rules_version)
{
	*guess = (struct guess){ .rules_version = rules_version };
	for (size_t history = 0; history < ARRAY_SIZE(guess->scores); history++)
		guess->scores[history] = history & 1 ? HIGHEST_SCORE : 0;
}

void guess_learn(const struct call *call, bool outside)
{
	struct outbound *outbound = call->container->outbound;
	struct guess *guess = &call->thread->process->guess;

	if (guess->rules_version != outbound->rules_version) {
		if (!outside)
			return;
		start_learning(guess, outbound->rules_version);
		outbound->has_guesses = true;
	}

	uint8_t *score = &guess->scores[guess->history];
	*score = outside ? MIN(*score + GAIN, HIGHEST_SCORE) : MAX(*score - LOSS, 0);
	guess->history = (guess->history << 1 | outside) % ARRAY_SIZE(guess->scores);
}

bool guess_is_outside(struct call *call)
{
	const struct outbound *outbound = call->container->outbound;

	if (!outbound->has_guesses ||
	    threads_get(&call->container->sw->threads, (pid_t)call->request.pid, &call->thread) < 0)
		return false;

	const struct guess *guess = &call->thread->process->guess;
	return guess->rules_version == outbound->rules_version &&
	       guess->scores[guess->history] >= SCORE_FOR_OUTSIDE;
}
