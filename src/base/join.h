/* SPDX-License-Identifier: MIT */
/* How a helper gets into a container's network. */
#pragma once

/* Joins a network namespace and the user namespace that owns it, and is not dumpable there. */
int join_network(int netns);
