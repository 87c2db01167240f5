/* SPDX-License-Identifier: MIT */
/* The socket that a profile's listenerPath names. Failures are logged. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>

struct listener {
	struct sockaddr_un address; /* an absolute path */
	bool in_runtime_dir;
	int sock;
	struct stat file;
};

/* Settles the path: the given one, or with NULL the default. Touches no file. */
int listener_locate(struct listener *listener, const char *path);

/* Listens. Replaces a stale socket, but neither a live one nor any other file. */
int listener_open(struct listener *listener);

/* Whether the path still leads to this socket, and not to that of a successor. */
bool listener_owns_path(const struct listener *listener);
