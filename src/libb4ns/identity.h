/* SPDX-License-Identifier: MIT */
/* Taking on another thread's credentials, for the deputy. Async-signal-safe. */
#pragma once

#include <stdbool.h>

/* Makes all permitted capabilities effective, and keeps them through changes of uid. */
int identity_raise(void);

/*
 * Takes the ids, groups, umask, root and effective capabilities of the thread
 * whose /proc directory is given, and its working directory if asked.
 *
 * The two status files, its and ours, must have been opened outside the user
 * namespace. Inside, every unmapped id reads as the same overflow id, so only
 * they can prove that the two identities are equal. -EPERM if they are not.
 */
int identity_assume(int proc_dir, int its_status, int our_status, bool with_cwd);
