/* SPDX-License-Identifier: MIT */
/*
 * libb4ns: give a container's programs sockets of the host, through seccomp user notification.
 *
 * Most runtimes need only the first six functions, in this order. Each has a man page.
 *
 * Failures are negative errno values. A descriptor argument is borrowed unless it is called
 * consumed; a consumed one is closed on failure too. Descriptors that the library makes are
 * close-on-exec. An object belongs to one thread at a time, objects share nothing, and every _free
 * takes NULL.
 */
#ifndef B4NS_H
#define B4NS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct b4ns_policy; /* which calls get a host socket */
struct b4ns_server; /* your link to the processes that serve one container */

/* A function that takes one (NULL is allowed) leaves a line for the user in it when it fails. */
struct b4ns_error {
	char message[512];
};

/* ======== Serving a container ======== */

/* 1. An empty policy lets the container connect to all but the host's loopback. */
int b4ns_policy_new(struct b4ns_policy **policy);

/*
 * 2. Applies a setting of b4ns-policy(5): ("publish", "8080:80"), ("allow", "10.0.0.0/8:443"),
 * ("udp", NULL or "true" or "false"), or a file of them, ("config", PATH). A failure changes
 * nothing.
 */
int b4ns_policy_set(struct b4ns_policy *policy, const char *name, const char *value,
		    struct b4ns_error *error);

/*
 * 3. On the host, before the container exists: starts b4ns-server(1), which reserves the published
 * ports. It will serve the container for as long as that has a process, also after you have exited.
 * id is the container's, for b4ns_server_find and b4nsctl status. options are flags for
 * b4ns-server, and end with NULL. Either may be NULL.
 */
int b4ns_server_start(struct b4ns_server **server, struct b4ns_policy *policy, const char *id,
		      const char *const *options, struct b4ns_error *error);

/* 4. The server has its own copy. */
void b4ns_policy_free(struct b4ns_policy *policy);

/*
 * 5. In the child, in the container's namespaces and root, just before exec: installs the seccomp
 * filter on the calling thread, and waits until it is served. After a failure, exit. It allocates
 * nothing, and is safe after fork in a threaded program. flags is 0 or B4NS_NO_NEW_PRIVS. With 0,
 * the thread needs no_new_privs already, or CAP_SYS_ADMIN in its user namespace.
 */
int b4ns_server_enter(const struct b4ns_server *server, unsigned flags, struct b4ns_error *error);
#define B4NS_NO_NEW_PRIVS 0x400U

/* 6. In the parent, at any time after the fork. A server whose child never enters then ends. */
void b4ns_server_free(struct b4ns_server *server);

/* ======== While it runs ======== */

/* The server of a running container, for an exec to enter. -ESRCH: there is none. */
int b4ns_server_find(struct b4ns_server **server, const char *id, struct b4ns_error *error);

/* A descriptor, owned by `server`, that is readable once the server has ended. Do not read it. */
int b4ns_server_fd(const struct b4ns_server *server);

/* Ends the server, and waits for that. The network calls of a process that is left will fail. */
int b4ns_server_stop(const struct b4ns_server *server);

/* ======== Versions ======== */

/* Of this header. */
#define B4NS_VERSION_MAJOR 0
#define B4NS_VERSION_MINOR 4
#define B4NS_VERSION_PATCH 0
#define B4NS_VERSION_AT_LEAST(major, minor, patch)                                                 \
	(B4NS_VERSION_MAJOR * 1000000L + B4NS_VERSION_MINOR * 1000L + B4NS_VERSION_PATCH >=        \
	 1000000L * (major) + 1000L * (minor) + (patch))

/* Of the library that is loaded, as "MAJOR.MINOR.PATCH". */
const char *b4ns_version(void);

/* Whether this kernel has all that b4ns needs: 0, or -ENOSYS and what is missing. */
int b4ns_check_kernel(struct b4ns_error *error);

/* ======== The rest, which few runtimes need ======== */

/* clang-format off */
#include "b4ns/server.h"  /* for a runtime that executes itself again, or loads the filter itself */
#include "b4ns/policy.h"  /* defaults, reservations, and reading a policy back */
#include "b4ns/filter.h"  /* the filter as libseccomp rules or an OCI profile; OCI hand-overs */
#include "b4ns/context.h" /* answering the calls in your own process, without a server */
#include "b4ns/blocks.h"  /* the parts of a switch, for a notify loop of your own */
/* clang-format on */

#ifdef __cplusplus
}
#endif

#endif
