/* SPDX-License-Identifier: MIT */
/* The Unix socket on which a program listens. Failures are logged. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>

struct listen_socket {
	struct sockaddr_un address; /* an absolute path */
	bool in_runtime_dir;	    /* in $XDG_RUNTIME_DIR/b4ns, which may have to be made */
	bool inherited;		    /* from systemd, which owns the file */
	int sock;
	struct stat file; /* the one that we bound */
};

/*
 * Chooses the path: the given one or, if that is NULL, $XDG_RUNTIME_DIR/default_name.
 * Under socket activation it takes the socket that was passed, so call it before
 * opening or closing any descriptor.
 */
int listen_socket_locate(struct listen_socket *listener, const char *path,
			 const char *default_name);

/* Listens. Replaces a stale socket, but neither a live one nor any other file. */
int listen_socket_open(struct listen_socket *listener);

/* The same, for a caller that has set address and sock. It logs nothing, and may be retried. */
int listen_socket_bind(struct listen_socket *listener);

/* Removes a socket's file if nothing is bound to it. Logs nothing. */
void listen_socket_remove_stale(const char *path);

/* Whether the path still leads to the file that we made, and not to a later process's. */
bool listen_socket_owns_path(const struct listen_socket *listener);
