/* SPDX-License-Identifier: MIT */
/*
 * A context answers one container's calls in your own process, in place of a server. Names, low
 * ports, recovery, reload and status are then yours to provide.
 */
#ifndef B4NS_H
#error "include <b4ns.h>, which has this file"
#endif

struct seccomp_notif; /* <linux/seccomp.h> */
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
 * A promise that you relay the policy's UDP ports. Without the udp setting the
 * library leaves those alone, and without this flag too it refuses them.
 */
#define B4NS_RELAYED 0x10000U

/*
 * A promise that every lookup of the container passes you, as for
 * b4ns_context_set_names. Without it, egress rules by name are refused.
 */
#define B4NS_SEES_LOOKUPS 0x20000U

/*
 * pid is a process in the container's network namespace that has not yet run
 * the container's code. The calling thread's network namespace is the host's.
 * flags are the filter's B4NS_TRAP_ bits, and the promises above. The policy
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
 * flags are only the promises, and after a failure close the channel.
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

/* The verdicts on a connect or a bind, as bits. */
#define B4NS_VERDICT_HOST 0x1U	 /* on a socket of the host, or a Unix socket */
#define B4NS_VERDICT_KEPT 0x2U	 /* left inside */
#define B4NS_VERDICT_DENIED 0x4U /* by an egress rule */
#define B4NS_VERDICT_SENDER 0x8U /* none: a datagram socket inside now sends from `address` */

/* It lasts for the call. Later versions may add members at its end. */
struct b4ns_decision {
	unsigned verdict; /* B4NS_VERDICT_ */
	int is_bind;
	int is_egress; /* it is a connect that the egress rules cover */
	int protocol;  /* IPPROTO_TCP or IPPROTO_UDP; for a sender, also IPPROTO_ICMP */
	pid_t pid;
	struct b4ns_endpoint address; /* the program's */
	struct b4ns_endpoint target;  /* where a route or a published port leads, or port 0 */
	const char *program;	      /* the process's name, which may hold any bytes */
	const char *reason;	      /* the rule, or a phrase */
	const char *name;	      /* by which the address was looked up, or NULL */
	const char *path;	      /* of a Unix socket in place of the target, or NULL */
};

typedef void b4ns_decision_fn(void *data, const struct b4ns_decision *decision);

/* Reports each decision with one of these verdicts. report may not call the context. */
void b4ns_context_set_decisions(struct b4ns_context *context, b4ns_decision_fn *report, void *data,
				unsigned verdicts);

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

/*
 * For a runtime that has given the container a link with copies of the host's
 * addresses, and relays the UDP that is sent there. Its subnets then count as
 * outside, and a connect to one of its addresses goes to the host unless a socket
 * inside takes it. ifindex is the link's in the container, or 0 for none.
 */
void b4ns_context_set_interface(struct b4ns_context *context, unsigned ifindex);

/*
 * Writes one of the names that the container has resolved to this address, and returns 1, or
 * returns 0 past the last. *cursor is yours, and 0 at first. A negative errno fails the call.
 */
typedef int b4ns_names_fn(void *data, const struct b4ns_endpoint *to, size_t *cursor,
			  char name[B4NS_NAME_SIZE]);

/* For rules by name, and for the log. next may not call the context. */
void b4ns_context_set_names(struct b4ns_context *context, b4ns_names_fn *next, void *data);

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
 * long as the context. 0: it is not, and is left unanswered. -EBADF: notify_fd
 * is no notify descriptor.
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
 * at a time, always with the same flags and the same policy object, or it fails with
 * -EINVAL. Attach all notify descriptors and set the callbacks before the first run or
 * dispatch. That recovers the calls which a predecessor left waiting. A connect or bind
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
