/* SPDX-License-Identifier: MIT */
/* For a runtime that starts itself again in the container, or installs the filter itself. */
#ifndef B4NS_H
#error "include <b4ns.h>, which has this file"
#endif

struct sock_fprog; /* <linux/filter.h> */

/*
 * For a process that has inherited b4ns_server_fd, but not the runtime's memory. The descriptor is
 * consumed.
 */
int b4ns_server_from_fd(struct b4ns_server **server, int fd, struct b4ns_error *error);

/* The B4NS_TRAP_ bits of the server's filter, for b4ns_filter_profile. */
unsigned b4ns_server_traps(const struct b4ns_server *server);

/* That filter as BPF, to be loaded with a listener. It lasts as long as `server`. */
const struct sock_fprog *b4ns_server_filter(const struct b4ns_server *server);

/*
 * The second half of b4ns_server_enter, and as safe after fork: has the server take the notify
 * descriptor of a filter with these traps. pid is the process that has the filter, and may be the
 * caller. The container's first must not have run the container's code. For an exec, 0 will do.
 */
int b4ns_server_attach(const struct b4ns_server *server, int notify_fd, unsigned traps, pid_t pid,
		       struct b4ns_error *error);
