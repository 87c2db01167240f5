/* SPDX-License-Identifier: MIT */
/* The seccomp filter, which decides the calls that reach b4ns, and an OCI runtime's hand-over. */
#ifndef B4NS_H
#error "include <b4ns.h>, which has this file"
#endif

/*
 * What a container's filter does. 0 stands for one that b4ns did not write:
 * it must report connect, bind and setsockopt, and b4ns can be bypassed under
 * it, for example with io_uring or MSG_FASTOPEN. A filter that b4ns writes
 * always has B4NS_TRAP_CORE.
 */
/* clang-format off */
#define B4NS_TRAP_CORE 0x1U      /* the switch, and the whole isolation rule of b4ns(7) */
#define B4NS_TRAP_NAMES 0x2U     /* getsockname and getpeername */
#define B4NS_TRAP_LANDLOCK 0x4U  /* has no effect */
#define B4NS_TRAP_UNIX 0x8U      /* accept and the TCP options, to emulate TCP on a Unix socket */
#define B4NS_TRAP_UDP 0x10U      /* socket, for UDP */
#define B4NS_TRAP_KILLABLE 0x20U /* only a fatal signal ends a call that has been received */
#define B4NS_TRAP_SOCKET 0x40U   /* socket, for egress rules: datagram, raw, packet and vsock */
#define B4NS_TRAP_DUP 0x80U      /* dup2 and dup3, so that a switch cannot undo one */
#define B4NS_TRAP_EARLY 0x200U   /* socket, for TCP: ("early-sockets", "true") asks for it */
#define B4NS_TRAP_ACCEPT 0x800U  /* accept, to give a published listener other connections too */
/* clang-format on */

/*
 * Confines the calling thread and its future children, sets no_new_privs, and
 * returns the notify descriptor. Clears B4NS_TRAP_KILLABLE in *traps where the
 * kernel lacks that. -EBUSY: the thread already has a seccomp listener. After a
 * failure the thread may be partly confined.
 */
int b4ns_filter_install(unsigned *traps, struct b4ns_error *error);

/*
 * Adds the rules to a scmp_filter_ctx that is otherwise finished, and checks that they hold.
 * -EINVAL: it does not allow by default, or it allows an architecture that it leaves out.
 * -EEXIST: one of its rules conflicts with them. b4ns_server_enter works beside any filter.
 */
int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps);

/*
 * The same rules as an OCI linux.seccomp object, in *json (to be freed with
 * free). With base, a profile in JSON, they are merged into it, and nothing
 * that it denies is allowed. listener_path is absolute, and listenerMetadata
 * records the traps. With NULL, for a runtime that passes the descriptor on
 * itself, the profile has neither, and base may have neither.
 */
int b4ns_filter_profile(char **json, const char *listener_path, unsigned traps, const char *base,
			struct b4ns_error *error);

/* ---- Hand-over: what an OCI runtime sends to listenerPath ---- */

struct b4ns_handover;

int b4ns_handover_new(struct b4ns_handover **handover);
void b4ns_handover_free(struct b4ns_handover *handover);

/*
 * Reads what has arrived on an accepted connection, and never waits. 1: the
 * hand-over is whole. 0: call again when the connection is readable. -EPERM:
 * the peer is another user. -ENODATA: it left without sending a byte.
 * -EMSGSIZE: more than 1 MiB. -EPROTO: malformed.
 */
int b4ns_handover_read(struct b4ns_handover *handover, int connection, struct b4ns_error *error);

/* For a whole hand-over. The strings last as long as it does, and are untrusted text. */
const char *b4ns_handover_id(const struct b4ns_handover *handover); /* NULL for any other */
/* The container's first process. 0 for an exec under crun, which does not say. */
pid_t b4ns_handover_pid(const struct b4ns_handover *handover);
unsigned b4ns_handover_traps(const struct b4ns_handover *handover);
/* The path of its bundle, as the runtime sees it; never NULL. */
const char *b4ns_handover_bundle(const struct b4ns_handover *handover);
/* listenerMetadata without the record of the traps; never NULL. */
const char *b4ns_handover_metadata(const struct b4ns_handover *handover);
/* The notify descriptor, which the caller now owns. -EBADF the second time. */
int b4ns_handover_take_fd(struct b4ns_handover *handover);
