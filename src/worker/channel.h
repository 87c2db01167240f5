/* SPDX-License-Identifier: MIT */
/* A keeper's side of base/server_protocol.h. Its worker takes over if the keeper dies. */
#pragma once

#include "base/server_protocol.h"

struct channel {
	int sock; /* non-blocking */

	int listener;		    /* for a runtime with the id, or a later supervisor; or -1 */
	struct sockaddr_un address; /* of the listener */
	int runtime_end;	    /* to give to them; -1 until the container has started */
	unsigned offered_traps;	    /* of the library's filter; 0 under a supervisor */

	/* What an exec must have in common with the container. pid is 0 until that has started. */
	pid_t pid;
	unsigned traps;
	uint64_t netns;		 /* the inode of /proc/PID/net/dev */
	uint64_t forbidden_caps; /* for the bounding set of an exec that attaches itself */
};

#define CHANNEL_INIT(sock_)                                                                        \
	{                                                                                          \
		.sock = (sock_), .listener = -1, .runtime_end = -1                                 \
	}

struct request {
	struct server_request message; /* its pid is as our pid namespace has it */
	int fds[REQUEST_FDS];	       /* -1 for each that did not come */
};

void request_clear(struct request *request);
#define cleanup_request __attribute__((cleanup(request_clear)))

/*
 * Reads from a channel, or a keeper's link to its worker. Returns 1 for a request, 0 if the sender
 * has closed the socket, or -EAGAIN if nothing is queued. Clear the request in any case.
 */
int request_receive(int sock, struct request *request);
/* notify is -1, except with REQUEST_ATTACH. */
int request_send(int sock, struct server_request message, int notify);

/*
 * Tells whoever waits on sock, which may be -1, of success or of a failure with its error. Only
 * the first answer counts. Returns whether this one was delivered.
 */
bool answer_send(int sock, int code, const struct b4ns_error *error);

/*
 * request_receive, but it answers REQUEST_TRAPS and refuses an exec that does not fit the
 * container, and then returns -EAGAIN.
 */
int channel_receive(const struct channel *channel, struct request *request);

/* Gives runtime_end to whoever waits on sock. */
int channel_offer(const struct channel *channel, int sock, int runtime_end);
/* Answers one connection to the listener. Returns false if the listener is best left alone. */
bool channel_accept(const struct channel *channel);

/*
 * Makes later sends fail, so that a supervisor starts another keeper. Returns whether a request is
 * still queued.
 */
bool channel_shut_down(const struct channel *channel);

/* The last process to close the listener removes its file. sock stays open until we exit. */
void channel_release(struct channel *channel);
