/* SPDX-License-Identifier: MIT */
/* Three building blocks, for a runtime that has a notify loop and a policy of its own. */
#ifndef B4NS_H
#error "include <b4ns.h>, which has this file"
#endif

struct seccomp_notif; /* <linux/seccomp.h> */

/* ---- State for sockets ---- */

/*
 * Keeps a block of the caller's for each socket. The key is the socket, not
 * its number, so the state follows it through dup, fork, exec and SCM_RIGHTS.
 * The table holds no reference to a socket, and notices when one is gone.
 */
struct b4ns_fdtable;

/* release (or NULL) is called on a state before it is freed. limit bounds the live records. */
int b4ns_fdtable_new(struct b4ns_fdtable **table, size_t state_size, size_t limit,
		     void (*release)(void *state));
void b4ns_fdtable_free(struct b4ns_fdtable *table);

/* The socket's state, zeroed if it is new. -ENOBUFS at the limit. May sweep. */
int b4ns_fdtable_track(struct b4ns_fdtable *table, int sock, void **state);
/* The socket's state, or NULL. */
void *b4ns_fdtable_find(const struct b4ns_fdtable *table, int sock);
/* The state after previous, the first after NULL, and NULL after the last. */
void *b4ns_fdtable_next(const struct b4ns_fdtable *table, const void *previous);
void b4ns_fdtable_forget(struct b4ns_fdtable *table, void *state);
/* Drops the records of closed sockets now, and returns how many records remain. */
int b4ns_fdtable_sweep(struct b4ns_fdtable *table);

/* ---- The options of one TCP socket ---- */

struct b4ns_sockopts;

int b4ns_sockopts_new(struct b4ns_sockopts **options);
void b4ns_sockopts_free(struct b4ns_sockopts *options);

#define B4NS_SOCKOPT_READ_BACK 0x1U   /* replayed without a record, so it needs no trap */
#define B4NS_SOCKOPT_CARRIED 0x2U     /* replay can carry it */
#define B4NS_SOCKOPT_NEEDS_VALUE 0x4U /* the kernel cannot report it: record the value */
#define B4NS_SOCKOPT_REDIRECTS 0x8U   /* can steer packets: never allow it on a host socket */

/* An option's B4NS_SOCKOPT_ bits. If it is not carried and `why` is not NULL, *why says why. */
unsigned b4ns_sockopts_classify(int level, int name, const char **why);

/* Such as "SO_MARK". NULL if the option is unknown, or leaves a TCP socket nothing to carry. */
const char *b4ns_sockopts_name(int level, int name);

/*
 * Notes that the program sets an option. Replay asks the kernel what it
 * accepted, so the call may yet fail, and value may be NULL. The exception is
 * B4NS_SOCKOPT_NEEDS_VALUE: pass the value, once the kernel has accepted it.
 */
int b4ns_sockopts_record(struct b4ns_sockopts *options, int level, int name, const void *value,
			 size_t length);

/*
 * Gives the new socket `to` the options of `from`: the recorded ones (options
 * may be NULL) and those that are read back. -EOPNOTSUPP: `from` has one that
 * cannot be carried, which the error names.
 */
int b4ns_sockopts_replay(const struct b4ns_sockopts *options, int from, int to,
			 struct b4ns_error *error);

/* ---- Replacing a socket in the caller of a notification ---- */

/*
 * These move sockets and decide nothing. Whoever uses them alone must keep the
 * isolation rule of b4ns(7). -ENOENT means that the notification is no longer
 * valid: a signal has interrupted the call, and it may come again.
 */
struct b4ns_switch;

/*
 * flags: B4NS_SINGLE_THREADED, and B4NS_TRAP_CORE if every epoll_create of the
 * container is given to b4ns_switch_epoll_create.
 */
int b4ns_switch_new(struct b4ns_switch **sw, unsigned flags);
void b4ns_switch_free(struct b4ns_switch *sw);

/*
 * Copies from the caller's memory. Its thread id could have been reused, so trust
 * the bytes only once a later b4ns_switch_take has succeeded.
 */
int b4ns_switch_read(struct b4ns_switch *sw, const struct seccomp_notif *request, uint64_t address,
		     void *buffer, size_t length);

/* Returns a copy of the caller's descriptor `number`, if the notification is still valid. */
int b4ns_switch_take(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
		     int number);

/*
 * Puts `replacement` behind `number` and its duplicates in the caller. `taken`
 * (consumed) is what b4ns_switch_take returned. Close-on-exec, status flags,
 * the signal owner and epoll registrations are kept. It sends no reply.
 */
int b4ns_switch_replace(struct b4ns_switch *sw, int notify_fd, const struct seccomp_notif *request,
			int number, int taken, int replacement);

/*
 * Answers an epoll_create or epoll_create1, with a new set or an error.
 * Knowing of every set spares each replace a scan of the caller's descriptors.
 */
int b4ns_switch_epoll_create(struct b4ns_switch *sw, int notify_fd,
			     const struct seccomp_notif *request, int epoll_flags);
