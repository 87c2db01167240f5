/* SPDX-License-Identifier: MIT */
/*
 * libb4ns: give a container's programs sockets of the host, through seccomp
 * user notification.
 *
 * The first half of this file does the whole job: make a policy, put the
 * filter on the container, attach its notify descriptor to a context, and
 * dispatch. The second half has three building blocks for a runtime with a
 * notify loop of its own.
 *
 * Failures are negative errno values. A descriptor argument is borrowed
 * unless it is called consumed; a consumed one is closed on failure too.
 * Descriptors that the library makes are close-on-exec. An object belongs to
 * one thread at a time, objects share nothing, and every _free takes NULL.
 */
#ifndef B4NS_H
#define B4NS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct seccomp_notif; /* <linux/seccomp.h> */
struct sockaddr;

/* A function that takes one (NULL is allowed) leaves a line for the user in it when it fails. */
struct b4ns_error {
	char message[512];
};

const char *b4ns_version(void);

/* Whether this kernel has all that b4ns needs: 0, or -ENOSYS and what is missing. */
int b4ns_check_kernel(struct b4ns_error *error);

/* ---- Policy: which calls get a host socket ---- */

struct b4ns_policy;

int b4ns_policy_new(struct b4ns_policy **policy);
void b4ns_policy_free(struct b4ns_policy *policy);

/*
 * Applies one policy flag, named without its dashes: ("publish", "8080:80"),
 * ("allow", "10.0.0.0/8:443"), ("udp", NULL or "true" or "false"), or a file
 * of them, ("config", PATH). -ENOENT: no such flag. -EINVAL: a bad value, a
 * file that cannot be read, or UDP together with egress rules. A failure
 * changes nothing.
 */
int b4ns_policy_set(struct b4ns_policy *policy, const char *name, const char *value,
		    struct b4ns_error *error);

/* The same as ("config", PATH), for a file's contents. Messages call them `name`. */
int b4ns_policy_parse(struct b4ns_policy *policy, const char *name, const char *text, size_t length,
		      struct b4ns_error *error);

/*
 * Marks all that has been set so far as defaults, shared by many containers.
 * Defaults restrict, but open nothing on a network that is B4NS_PATH_CLOSED.
 */
void b4ns_policy_end_defaults(struct b4ns_policy *policy);

/*
 * Binds the published host ports that it has not bound yet, and holds them until
 * the policy is freed. Call it early to learn of a conflict (-EADDRINUSE) before
 * the container starts. Forked children share the reservations.
 */
int b4ns_policy_reserve(struct b4ns_policy *policy, struct b4ns_error *error);
/* Releases those ports, until they are reserved again. Forked children keep theirs. */
void b4ns_policy_unreserve(struct b4ns_policy *policy);

/*
 * For a policy that replaces `old`: shares its reservations of the ports that
 * both publish. -EINVAL: a unix: path that `old` does not have goes through a
 * symbolic link, which a container may have made.
 */
int b4ns_policy_inherit(struct b4ns_policy *policy, const struct b4ns_policy *old,
			struct b4ns_error *error);

/* An IPv6 or IPv4-mapped address, and a port in host byte order. */
struct b4ns_endpoint {
	uint8_t ip[16];
	uint16_t port;
};

struct b4ns_port {
	int protocol;		   /* IPPROTO_TCP or IPPROTO_UDP */
	uint16_t port;		   /* in the container */
	struct b4ns_endpoint host; /* :: is also what "no host address" gives */
	const char *path;	   /* of a Unix socket instead, or NULL; owned by the policy */
};

/* Describes one published port and returns 1, or returns 0 past the last. */
int b4ns_policy_port(const struct b4ns_policy *policy, size_t index, struct b4ns_port *port);

/* An egress rule. The first that matches decides; if none does, any allow rule implies denial. */
struct b4ns_rule {
	uint8_t ip[16];			/* IPv6 or IPv4-mapped; an IPv6 subnet holds no IPv4 */
	uint8_t bits;			/* of 128, for IPv4 too */
	uint8_t host;			/* 1: the host's addresses, in place of the subnet */
	uint8_t allow;			/* 1 or 0 */
	uint8_t is_default;		/* 1 or 0: see b4ns_policy_end_defaults */
	uint16_t first_port, last_port; /* 0 and 65535 if it names none */
};

/* Describes one egress rule and returns 1, or returns 0 past the last. */
int b4ns_policy_rule(const struct b4ns_policy *policy, size_t index, struct b4ns_rule *rule);

/* 1 if the egress rules deny something, and 0 if there are none or they allow everything. */
int b4ns_policy_restricts(const struct b4ns_policy *policy);

/* The B4NS_TRAP_ bits that the policy needs of a filter. */
unsigned b4ns_policy_traps(const struct b4ns_policy *policy);

/*
 * What would become of a TCP socket's call, in a container with only loopback:
 * 1 if it would get a host socket, 0 if it would stay inside, -EACCES if it
 * would be denied, -EAFNOSUPPORT for no IP address, or the errno of a failed
 * route lookup. Unless `why` is NULL, *why is set to a static phrase.
 */
int b4ns_policy_would_connect(const struct b4ns_policy *policy, const struct sockaddr *address,
			      size_t length, const char **why);
int b4ns_policy_would_bind(const struct b4ns_policy *policy, const struct sockaddr *address,
			   size_t length, int v6only, const char **why);

/* ---- Filter: which calls reach b4ns ---- */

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
/* clang-format on */

/*
 * Confines the calling thread and its future children, sets no_new_privs, and
 * returns the notify descriptor. Clears B4NS_TRAP_KILLABLE in *traps where the
 * kernel lacks that. -EBUSY: the thread already has a seccomp listener. After a
 * failure the thread may be partly confined.
 */
int b4ns_filter_install(unsigned *traps, struct b4ns_error *error);

/* Adds the rules to a scmp_filter_ctx that allows by default and has no rule for these calls. */
int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps);

/*
 * The same rules as an OCI linux.seccomp object, in *json (to be freed with
 * free). With base, a profile in JSON, they are merged into it, and nothing
 * that it denies is allowed. listener_path is absolute, and listenerMetadata
 * records the traps.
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
const char *b4ns_handover_id(const struct b4ns_handover *handover);
/* The container's first process. 0 for an exec under crun, which does not say. */
pid_t b4ns_handover_pid(const struct b4ns_handover *handover);
unsigned b4ns_handover_traps(const struct b4ns_handover *handover);
/* The path of its bundle, as the runtime sees it; never NULL. */
const char *b4ns_handover_bundle(const struct b4ns_handover *handover);
/* listenerMetadata without the record of the traps; never NULL. */
const char *b4ns_handover_metadata(const struct b4ns_handover *handover);
/* The notify descriptor, which the caller now owns. -EBADF the second time. */
int b4ns_handover_take_fd(struct b4ns_handover *handover);

/* ---- Context: serves one container ---- */

struct b4ns_context;

/*
 * priority is a syslog level: LOG_INFO has each decision and its rule, and
 * LOG_WARNING denials, at a bounded rate. The message is one line, without its newline.
 */
typedef void b4ns_log_fn(void *data, int priority, const char *message);

/*
 * A promise that no other thread or signal handler uses this process's
 * descriptors during a call, and that it holds no POSIX record locks. An epoll
 * registration is then renewed without a short-lived child.
 */
#define B4NS_SINGLE_THREADED 0x100U

/*
 * pid is a process in the container's network namespace that has not yet run
 * the container's code. The calling thread's network namespace is the host's.
 * flags are the filter's B4NS_TRAP_ bits, and B4NS_SINGLE_THREADED. The policy
 * is reserved, and must outlive the context unchanged. -EINVAL: it needs
 * B4NS_TRAP_UNIX or B4NS_TRAP_UDP, and the filter lacks that; or it restricts,
 * and the filter is not b4ns's or the container is in the host's network namespace.
 *
 * The context may start helper processes, and reaps them; only b4ns-memopen
 * raises SIGCHLD. A container can stall whoever serves it, so give each its own thread or process.
 */
int b4ns_context_new(struct b4ns_context **context, struct b4ns_policy *policy, pid_t pid,
		     unsigned flags, struct b4ns_error *error);
void b4ns_context_free(struct b4ns_context *context);

/*
 * Starting without an OCI runtime, over a blocking Unix socket pair. In the container's
 * first process, b4ns_filter_send installs the filter, hands its descriptor
 * over, and waits until it is served; -EPIPE if it will not be. On the host,
 * b4ns_context_receive makes a context with that descriptor attached. Its
 * flags are 0 or B4NS_SINGLE_THREADED, and after a failure close the channel.
 */
int b4ns_filter_send(int channel, unsigned traps, struct b4ns_error *error);
int b4ns_context_receive(struct b4ns_context **context, struct b4ns_policy *policy, int channel,
			 pid_t pid, unsigned flags, struct b4ns_error *error);

/* Reports messages of max_priority and more urgent ones. The default is silence. */
void b4ns_context_set_log(struct b4ns_context *context, b4ns_log_fn *log, void *data,
			  int max_priority);

/*
 * From now on, connects follow the routes, egress rules, ignored subnets and
 * source addresses of `rules`, which must last unchanged until they are
 * replaced or the context is freed. Published ports and --udp stay those of
 * the first policy, and open connections stay open. -EINVAL, and no change:
 * the filter lacks a trap, the egress rules could not be enforced, or a new
 * unix: path goes through a symbolic link, as for b4ns_policy_inherit.
 */
int b4ns_context_set_rules(struct b4ns_context *context, const struct b4ns_policy *rules,
			   struct b4ns_error *error);

/* How the container's connects and binds have ended: indexes of an array. */
#define B4NS_COUNT_SWITCHED 0 /* on a socket of the host, or a Unix socket */
#define B4NS_COUNT_KEPT 1     /* left inside, with whatever result */
#define B4NS_COUNT_DENIED 2   /* by an egress rule */
#define B4NS_COUNT_FAILED 3   /* meant for the host, but b4ns could not do it */
#define B4NS_COUNTS 4

/* Counts in the first `count` elements of an array that may be shared memory; NULL ends that. */
void b4ns_context_set_counters(struct b4ns_context *context, uint64_t *counters, size_t count);

/* Called once, before the first call from the container's network namespace is answered. */
typedef void b4ns_network_fn(void *data, int netns_fd, pid_t caller);
/*
 * Asked when a bind inside fails with EADDRINUSE, and before a connect goes to a
 * published port. Return 1 if a socket of yours has the address, after closing it
 * if `release` is set, and otherwise 0. type is SOCK_STREAM or SOCK_DGRAM.
 */
typedef int b4ns_clash_fn(void *data, const struct b4ns_endpoint *local, int type, int release);

/*
 * For a runtime that serves something, such as DNS, inside the container's
 * network. Either callback may be NULL, and neither may call the context.
 */
void b4ns_context_set_network(struct b4ns_context *context, b4ns_network_fn *found,
			      b4ns_clash_fn *clash, void *data);

/*
 * Asked before each connect of an IP socket. Return 1 if a socket of yours inside will take it:
 * it then stays inside, whatever the egress rules say. Before the bind of a datagram socket,
 * which may go on to send without a trap, `to` is NULL and the result is ignored.
 */
typedef int b4ns_service_fn(void *data, const struct b4ns_endpoint *to, int type);

/*
 * For a runtime whose socket serves an address that the container does not have.
 * takes may not call the context.
 */
void b4ns_context_set_service(struct b4ns_context *context, b4ns_service_fn *takes, void *data);

/* What the container's own network would do with a connection. */
#define B4NS_PATH_NONE 0    /* it has no such network, and b4ns is its only way out */
#define B4NS_PATH_OUTSIDE 1 /* take it where a host socket would: switch it */
#define B4NS_PATH_INSIDE 2  /* something else, or unknown: leave it there, under the rules */
#define B4NS_PATH_PRIVATE 3 /* the same, but the denial that an allow rule implies spares it */
#define B4NS_PATH_CLOSED 4  /* refuse it: only an allow rule that is no default switches it */

struct b4ns_path {
	int kind;		/* B4NS_PATH_ */
	int is_host;		/* the network translates the address to one of the host's, */
	uint8_t translated[16]; /* this one, which the rules match too */
	const char *why;	/* a static phrase for the log, or NULL */
};

/*
 * Fills a zeroed path, for a connect to an address that is not the container's.
 * With `to` NULL the question is about the outside as a whole. type is SOCK_STREAM
 * or SOCK_DGRAM; or SOCK_RAW, before a socket is made that will send on that network
 * without a trap. By then your packet filter must hold the rules, and it matters
 * only whether the kind is B4NS_PATH_NONE. A negative errno fails the call.
 */
typedef int b4ns_path_fn(void *data, const struct b4ns_endpoint *to, int type,
			 struct b4ns_path *path);

/* For a container that an engine has given a network, or none. find may not call the context. */
void b4ns_context_set_paths(struct b4ns_context *context, b4ns_path_fn *find, void *data);

/* file_fd is an O_PATH descriptor. Returns 0 to connect to that file, or a negative errno. */
typedef int b4ns_unix_fn(void *data, int file_fd);

/*
 * check is asked before each connect to the path of a Unix socket, and may not call
 * the context. A helper process then makes every connect on a Unix socket, so
 * servers see its pid in SO_PEERCRED.
 */
void b4ns_context_set_unix_filter(struct b4ns_context *context, b4ns_unix_fn *check, void *data);

/* Where b4ns-memopen is, if not where it was installed. */
int b4ns_context_set_memopen(struct b4ns_context *context, const char *path);

/* Serves a notify descriptor (consumed): the container's first, and one for each exec. */
int b4ns_context_attach(struct b4ns_context *context, int notify_fd);

/*
 * Serves calls until wake_fd (-1 for none) is readable, then returns 1, or
 * until no attached descriptor has a process left, then returns 0. This is
 * the fastest way to wait: the kernel hands over the caller's CPU directly.
 * Before Linux 6.11, a process counts until it has been reaped.
 */
int b4ns_context_run(struct b4ns_context *context, int wake_fd);

/*
 * For another event loop: whenever this descriptor (the context's) is
 * readable, dispatch. That does the work that is due, waits for nothing, and
 * returns how many attached descriptors still have a process.
 */
int b4ns_context_fd(struct b4ns_context *context);
int b4ns_context_dispatch(struct b4ns_context *context);

/*
 * For a runtime that receives notifications itself. 1: the call is b4ns's, and
 * is answered now or from a later dispatch, so notify_fd must stay open as
 * long as the context. 0: it is not, and is left unanswered.
 */
int b4ns_context_handle(struct b4ns_context *context, int notify_fd,
			const struct seccomp_notif *request);

/* ---- Journal: carrying on after the serving process has died ---- */

/*
 * Holds what a context knows of the container's sockets and waiting calls, in
 * memory that forked children share. A keeper makes the journal, reserves the
 * policy, keeps a copy of each notify descriptor, and forks a child to serve.
 * When that child has died, it forks another.
 */
struct b4ns_journal;

/* pid is as for b4ns_context_new. */
int b4ns_journal_new(struct b4ns_journal **journal, pid_t pid);
void b4ns_journal_free(struct b4ns_journal *journal);

/*
 * b4ns_context_new, on a journal that outlives the context and serves only one
 * at a time, always with the same flags and the same policy object. Attach all
 * notify descriptors and set the callbacks before the first run or dispatch.
 * That recovers the calls which a predecessor left waiting. A connect or bind
 * that it had half made fails with ECONNABORTED. Rules from
 * b4ns_context_set_rules are not in the journal: set them again.
 */
int b4ns_context_resume(struct b4ns_context **context, struct b4ns_policy *policy,
			struct b4ns_journal *journal, unsigned flags, struct b4ns_error *error);

/* ---- Neighbours: other containers, here and on other machines ---- */

#define B4NS_SHORTCUT_NONE 0
#define B4NS_SHORTCUT_REMOTE 1 /* refused if *host is loopback or ignored */
#define B4NS_SHORTCUT_LOCAL 2  /* the caller vouches that *host is a live container's own port */

/*
 * Asked at each TCP connect to an address that is not the container's, before
 * --ignore. Egress rules apply to `dialled`, the program's destination, and to a
 * remote *host too. It must answer without blocking. With a shortcut, the socket
 * goes to *host, which must be of the same family, and never arrives from loopback.
 * getpeername still gives `dialled`, if the filter traps it.
 */
typedef int b4ns_shortcut_fn(void *data, const struct b4ns_endpoint *dialled,
			     struct b4ns_endpoint *host);
void b4ns_context_set_shortcuts(struct b4ns_context *context, b4ns_shortcut_fn *find, void *data);

/*
 * A published listener has begun to serve `local`, which may be the wildcard
 * of its family, on `host`, which may be too. With host NULL it has been found
 * closed. The host port stays this container's until the context is freed.
 */
typedef void b4ns_listener_fn(void *data, const struct b4ns_endpoint *local,
			      const struct b4ns_endpoint *host);
/* Both sockets are consumed, and non-blocking. `host` may still be connecting. */
typedef void b4ns_relay_fn(void *data, int inside, int host);

/*
 * Keeps published ports open inside the container's network too. relay gets
 * each connection that arrives there, with one to the real listener, and must
 * have bytes copied between the two. announce may be NULL. Set it before the
 * first call is served; a NULL relay closes the ports again. No callback may
 * call the context.
 */
void b4ns_context_set_relay(struct b4ns_context *context, b4ns_listener_fn *announce,
			    b4ns_relay_fn *relay, void *data);

/* ---- Building block: state for sockets ---- */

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

/* ---- Building block: the options of one TCP socket ---- */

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

/* ---- Building block: replacing a socket in the caller of a notification ---- */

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

#ifdef __cplusplus
}
#endif

#endif
