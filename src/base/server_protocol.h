/* SPDX-License-Identifier: MIT */
/*
 * What passes between the library and b4ns-server, and between a supervisor and its keepers.
 *
 * At the start, the server's standard input is a stream socket. The library writes a struct
 * server_start and the policy's settings, and shuts its side down. Each setting is four strings:
 * see enum setting_field. A struct server_answer comes back, with the runtime's end of the channel.
 * A server that has an id also listens on a socket, and gives the same answer to each connection.
 *
 * The channel is a SOCK_SEQPACKET pair for struct server_request. All of the runtime's processes
 * share one end, so nothing is sent to that: a request brings a socket of its own for the answer.
 * The runtime's end thus becomes readable only when the server has ended.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "b4ns.h"
#include "digest.h"

#define SERVER_PROGRAM "b4ns-server"
/* It comes first in every message, since an upgrade may put different versions at the two ends. */
#define SERVER_PROTOCOL 1

struct server_start {
	uint32_t protocol;
	uint32_t traps;	 /* of the filter that the library compiles */
	uint64_t length; /* of the settings: a policy that is cut short might lack its rules */
};

enum setting_field {
	SETTING_NAME,	   /* of a policy flag, or one of the three below */
	SETTING_VALUE,	   /* for a file, its path or what messages call it */
	SETTING_TEXT,	   /* of a file, as it was read: a pipe cannot be read again */
	SETTING_DIRECTORY, /* the working directory, if the value may be a relative path */
	SETTING_FIELDS
};

#define SETTING_CONFIG "config"
#define SETTING_PARSED "parsed"		    /* b4ns_policy_parse */
#define SETTING_END_DEFAULTS "end-defaults" /* b4ns_policy_end_defaults */

enum request_kind {
	REQUEST_ATTACH, /* the container's first process, or an exec, has a filter */
	REQUEST_TRAPS,	/* asks only for the answer */
	REQUEST_RELOAD,
	REQUEST_STOP,
};

/* The descriptors of a request, in this order. Each is there only if those before it are. */
enum request_fd {
	REQUEST_FD_NOTIFY,
	REQUEST_FD_ANSWER,  /* alone, with REQUEST_TRAPS. A supervisor wants no answer. */
	REQUEST_FD_CHANNEL, /* the runtime's end, for the server to give to those who find it */
	REQUEST_FD_ROOT,    /* the sender's, if that is the process with the filter */
	REQUEST_FDS
};

struct server_request {
	uint32_t protocol;
	uint16_t kind;
	uint16_t is_dumpable; /* the sender is, and it has the filter */
	uint32_t traps;	      /* 0 under a foreign profile */
	int32_t pid; /* or 0; with REQUEST_FD_ROOT, it is as the sender's pid namespace has it */
};

struct server_answer {
	uint32_t protocol;
	int32_t code; /* 0, or a negative errno */
	uint32_t traps;
	struct b4ns_error error;
};

#define SERVER_NEEDS_RUNTIME_DIR                                                                   \
	"a server with an id needs XDG_RUNTIME_DIR, as an absolute path of up to 77 bytes"

/* Where the server of this id listens. False without a usable XDG_RUNTIME_DIR. */
static inline bool server_address(struct sockaddr_un *address, const char *runtime_dir,
				  const char *id)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!runtime_dir || *runtime_dir != '/')
		return false;

	/* An id may be too long for a socket's name, and may hold any byte. */
	size_t length = snprintf(address->sun_path, sizeof(address->sun_path),
				 "%s/b4ns/id-%016" PRIx64 ".sock", runtime_dir,
				 digest_add(0, id, strlen(id)));

	return length < sizeof(address->sun_path);
}
