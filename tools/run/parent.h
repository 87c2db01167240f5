/* SPDX-License-Identifier: MIT */
/*
 * To print a summary before the shell's prompt, and to return only when the files are complete,
 * b4ns-run must outlast the command. It then stays as the command's parent, and passes on signals
 * and the exit status.
 */
#pragma once

struct parent_link {
	int server; /* for b4ns-server's --summary-fd: it is not close-on-exec */
	int own;
};

/* Returns only in the child, which is as the caller was; or with a negative errno. */
int parent_stay(struct parent_link *link);

/* In the child: the command will not run, so there is nothing to learn. */
void parent_report_failure(const struct parent_link *link);
