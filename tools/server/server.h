/* SPDX-License-Identifier: MIT */
/*
 * b4ns-server: what b4ns_server_start starts. It serves one container, and is its keeper.
 *
 *   startup.c       reads the policy, reserves the ports, and answers the runtime
 *   container.c     waits for the container's first process, and checks it
 *   only_network.c  serves a container that has no other network
 *
 * Any other container is served by serve/serve.h, as under a supervisor.
 */
#pragma once

#include "serve/serve.h"

/*
 * Sets args->worker's policy and channel, and answers on sock. With an id, others can find us.
 * The caller answers a failure.
 */
int startup(struct serve_args *args, int sock, const char *id, struct b4ns_error *error);

/*
 * Fills in what the first process has sent, and sets *root to its root directory, if it came.
 * -ESRCH if the runtime gives up first.
 */
int container_await(struct serve_args *args, int *root, struct b4ns_error *error);

/* Its command line as it is now, to be freed, or NULL. */
char **container_command(pid_t pid);

/* As serve_container. root is consumed, and may be -1. */
int only_network_serve(struct serve_args *args, int root);

/* proxy_hint.c: takes over b4ns_context_set_service, and passes its calls on to the DNS relay. */
void proxy_hint_watch(struct serve_args *args);
