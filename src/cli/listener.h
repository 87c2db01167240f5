/* SPDX-License-Identifier: MIT */
/* The Unix socket on which a program listens. Failures are logged. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>

struct listener {
	struct sockaddr_un address; /* an absolute path */
	bool in_runtime_dir;	    /* in $XDG_RUNTIME_DIR/b4ns, which may have to be made */
	bool inherited;		    /* from systemd, which owns the file */
	int sock;
	struct stat file;
};

/*
 * Settles the path: the given one, or with NULL default_name in $XDG_RUNTIME_DIR.
 * Under socket activation it takes the socket that was passed, so call it before
 * opening or closing any descriptor.
 */
int listener_locate(struct listener *listener, const char *path, const char *default_name);

/* Listens. Replaces a stale socket, but neither a live one nor any other file. */
int listener_open(struct listener *listener);

/* Removes a socket's file if nothing is bound to it. Logs nothing. */
void listener_remove_stale(const char *path);

/* Whether the path still leads to the file that we made, and not to that of a successor. */
bool listener_owns_path(const struct listener *listener);
