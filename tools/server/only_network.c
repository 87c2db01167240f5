/* SPDX-License-Identifier: MIT */
/* Serving a container whose only network is b4ns, and setting up its namespace for that. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/join.h"
#include "base/procfs.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "cli/privileges.h"
#include "dns/dns_protocol.h"
#include "dns/inside.h"
#include "engine/admission.h"
#include "interface/changes.h"
#include "server.h"
#include "worker/resolver_daemons.h"

/* For a call that a namespace helper makes, beside a few threads, waiting calls and DNS queries. */
#define SPARE_DESCRIPTORS 24
#define CHILD_TIMEOUT_MS 5000

/* What the keeper holds for each worker's DNS relay. */
struct inside {
	int root;
	int link; /* the first worker finds the relay's sockets queued on it */
};

/* In a child, as there is no way back from the namespace. Returns an rtnetlink socket there. */
static int configure_inside(const struct serve_args *args, struct families families,
			    struct b4ns_error *error)
{
	/* In an engine's user namespace, joining brings no capability that we have not raised. */
	int r = privileges_keep(UINT64_MAX, 0);

	if (r == 0)
		r = join_network(args->netns);
	if (r < 0)
		return error_set(error, r, "cannot enter the container's network namespace: %m");
	/* Only a process's first thread shows in /proc/PID, and that is where we have looked. */
	if (proc_inode(getpid(), "net/dev") != proc_inode(args->container.pid, "net/dev"))
		return error_set(error, -EINVAL,
				 "the threads of process %d are in different network namespaces",
				 args->container.pid);

	cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

	r = netlink < 0 ? netlink : network_configure(netlink, families);
	if (r < 0)
		return error_set(error, r, "cannot set up the network namespace: %m");
	r = namespaces_set_sysctl("ipv4/ip_unprivileged_port_start", "0");
	if (r < 0)
		log_warning("ports below 1024 stay privileged: cannot write to /proc/sys/net: %s",
			    strerror(-r));
	return take_fd(&netlink);
}

/* The child. The container's resolv.conf is not to be trusted, so it goes on as b4ns-dns would. */
static _Noreturn void run_inside(const struct serve_args *args, int root, int link,
				 struct server_answer *outcome)
{
	const int keep[] = { args->netns, root, link, log_file() };
	const bool needs_placeholders = flag_dns && !args->worker.interface;
	struct families families = { 0 };

	descriptors_close_others(keep, ARRAY_SIZE(keep));

	int r = needs_placeholders ? network_families(&families, &outcome->error) : 0;
	int netlink = r < 0 ? r : configure_inside(args, families, &outcome->error);

	outcome->code = netlink < 0 ? netlink : 0;
	/* After a failure here, the worker tries again with b4ns-dns. */
	if (netlink >= 0 && flag_dns && privileges_keep(DNS_CAPABILITIES, 0) == 0)
		dns_answer_inside(link, DNS_JOIN, root, netlink);
	_exit(EXIT_SUCCESS);
}

/* No wait follows the kill: a file system of the container's can block a process even then. */
static void await_child(pid_t child, int link)
{
	struct pollfd hangup = { .fd = link };

	if (TEMP_FAILURE_RETRY(poll(&hangup, 1, CHILD_TIMEOUT_MS)) > 0)
		child_wait(child);
	else
		kill(child, SIGKILL);
}

static int configure(const struct serve_args *args, struct inside *inside, struct b4ns_error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, -errno, "cannot set up the network namespace: %m");
	inside->link = pair[0];

	cleanup_close int childs_end = pair[1];
	struct server_answer *outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (outcome == MAP_FAILED)
		return error_set(error, -errno, "cannot set up the network namespace: %m");
	outcome->code = -EINTR; /* in case the child is killed */

	pid_t child = or_errno(fork());

	if (child == 0)
		run_inside(args, inside->root, childs_end, outcome);
	close_fd(&childs_end);
	if (child > 0)
		await_child(child, inside->link);

	int r = child < 0 ? child : outcome->code;

	*error = outcome->error;
	if (r < 0 && !*error->message)
		error_set(error, r, "cannot set up the network namespace: %m");
	munmap(outcome, sizeof(*outcome));
	return r;
}

/* For a process that another has attached. */
static int open_through_proc(struct serve_args *args, int *root, struct b4ns_error *error)
{
	pid_t pid = args->container.pid;

	args->netns = proc_open(pid, O_RDONLY, "ns/net");
	*root = proc_open(pid, O_PATH, "root");
	if (args->netns >= 0 && *root >= 0)
		return 0;
	return error_set(error, args->netns < 0 ? args->netns : *root,
			 "cannot set up the network of process %d: %m (one that is not dumpable "
			 "must attach itself)",
			 pid);
}

static int check_descriptors(struct b4ns_error *error)
{
	int spares[SPARE_DESCRIPTORS], r = 0;
	size_t count = 0;

	while (count < ARRAY_SIZE(spares)) {
		r = or_errno(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
		if (r < 0)
			break;
		spares[count++] = r;
	}
	while (count)
		close_fd(&spares[--count]);
	return r < 0 ? error_set(error, r, "the worker has no descriptors to spare: %m") : 0;
}

/*
 * The keeper holds the device for all its workers. Returns an enum status_interface, or -EBUSY if
 * another container of the namespace has just made one.
 */
static int open_interface(struct serve_args *args, struct b4ns_error *error)
{
	const struct b4ns_policy *policy = args->worker.policy;
	struct b4ns_error cause;
	struct netns_members others;

	netns_members_of_process(&others, &args->container.traits, args->container.pid);
	if (others.has_interface)
		return -EBUSY;
	if (b4ns_policy_interface(policy) == B4NS_INTERFACE_OFF)
		return interface_check_unneeded(policy, "it is turned off", error)
			       ?: STATUS_INTERFACE_OFF;
	/* Their workers have no firewall, and our relay would not apply their rules. */
	if (others.any_pid)
		return interface_check_unneeded(policy,
						"another container was in its network first", error)
			       ?: STATUS_INTERFACE_HAS_COMPANY;

	int r = interface_open(&args->worker.interface, args->netns, policy, &cause);

	if (r == 0 || r == -EBUSY)
		return r < 0 ? r : STATUS_INTERFACE_OWN;
	return interface_check_unneeded(policy, cause.message, error)
		       ?: (int)serve_report_no_interface(policy, r, &cause);
}

/* Returns in each worker that the keeper forks. */
static int start_worker(struct serve_args *args, struct inside *inside, struct b4ns_error *error)
{
	const struct status_subject subject = {
		.pid = args->container.pid,
		.traps = args->container.traps,
		.id = args->id,
		.command = args->command,
		.bundle = args->bundle,
		.forwarder_note = args->forwarder_note,
		.traits = args->container.traits,
	};
	int r = configure(args, inside, error);

	if (r < 0)
		return r;
	return worker_start(&args->worker, &subject, take_fd(&args->notify), error);
}

static int start_dns(struct serve_args *args, struct inside *inside)
{
	struct worker *worker = &args->worker;
	int r = dns_new(&worker->dns, worker->context, worker_get_relay, worker);

	if (r < 0)
		return r;
	b4ns_context_set_network(worker->context, NULL, dns_clash, worker->dns);
	return dns_open(worker->dns, args->netns, take_fd(&inside->root), inside->link);
}

/* Checks them against the other containers of the namespace, and records them for later ones. */
static int note_rules(void *data, const struct b4ns_policy *rules, struct b4ns_error *error)
{
	struct engine_container *container = data;
	struct admission_request request = { .traits = container->traits };

	admission_describe_rules(&request.traits, rules);
	if (request.traits.has_names || container->traits.interface != STATUS_INTERFACE_OWN)
		netns_members_of_process(&request.others, &request.traits, container->pid);

	int r = admission_check(&request, error);

	if (r < 0)
		return r;
	container->traits = request.traits;
	status_set_traits(&container->traits);
	return 0;
}

static int set_up(struct serve_args *args, struct inside *inside, struct b4ns_error *error)
{
	struct worker *worker = &args->worker;
	int r = start_worker(args, inside, error);

	if (r < 0)
		return r;
	worker->adopt = note_rules;
	worker->data = &args->container;
	r = note_rules(worker->data, worker_rules(worker), error);
	if (r < 0)
		return r;
	r = worker->interface ? worker_serve_interface(worker, false, error) : 0;
	if (r < 0)
		return r;
	if (worker->interface && worker->keeper.replaces)
		interface_refresh(worker->interface);
	if (!flag_dns) {
		resolver_daemons_deny(args->worker.context);
		return 0;
	}
	r = start_dns(args, inside);
	return r < 0 ? error_set(error, r, "cannot start the DNS relay: %m") : 0;
}

int only_network_serve(struct serve_args *args, int root)
{
	struct inside inside = { .root = root, .link = -1 };
	struct b4ns_error error;
	int r = args->netns < 0 ? open_through_proc(args, &inside.root, &error) : 0;

	if (r == 0)
		r = open_interface(args, &error);
	if (r == -EBUSY) {
		close_fd(&inside.root);
		interface_free(take_pointer(args->worker.interface));
		args->container.has_link = true;
		return serve_container(args);
	}
	if (r >= 0) {
		args->container.traits.interface = r;
		r = set_up(args, &inside, &error);
	}
	close_fd(&inside.root);
	close_fd(&inside.link);
	close_fd(&args->netns);
	/*
	 * A replacement serves with the descriptors that it has: the container is running already.
	 */
	if (r == 0 && !args->worker.keeper.replaces)
		r = check_descriptors(&error);
	if (r == 0)
		proxy_hint_watch(args);
	if (r < 0)
		worker_report_failure(&args->worker, r, &error);
	else
		r = worker_serve(&args->worker, NULL, 0);
	worker_release(&args->worker);
	return r;
}
