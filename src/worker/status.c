/* SPDX-License-Identifier: MIT */
/* Writes and updates this process's status entry. */
#include "status.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/procfs.h"
#include "cli/log.h"
#include "peers/token.h"

/* A keeper's lock and mapping last as long as the process. */
static int directory = -1;
static uint64_t token;
static struct status_head *entry; /* or NULL: the container is unlisted */

static void put_text(FILE *file, const char *text)
{
	fprintf(file, "%s%c", text ?: "", 0);
}

static void put_port(FILE *file, const struct b4ns_port *port, uint16_t protocol)
{
	const struct status_port record = { .host = port->host,
					    .port = port->port,
					    .protocol = protocol };

	fwrite(&record, sizeof(record), 1, file);
	put_text(file, port->path);
}

static bool follows(const struct b4ns_port *port, const struct b4ns_port *next)
{
	return next->protocol == port->protocol && next->port == port->port + 1 &&
	       next->host.port == port->host.port + 1 &&
	       memcmp(next->host.ip, port->host.ip, sizeof(port->host.ip)) == 0;
}

/* Returns the number of records. */
static uint32_t put_ports(FILE *file, const struct b4ns_policy *policy)
{
	bool relays_udp = !(b4ns_policy_traps(policy) & B4NS_TRAP_UDP);
	struct b4ns_port port, next;
	uint32_t records = 0;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++, records++) {
		put_port(file, &port, port.protocol);
		if (port.protocol != IPPROTO_UDP || !relays_udp)
			continue;
		for (; b4ns_policy_port(policy, i + 1, &next) > 0 && follows(&port, &next); i++)
			port = next;
		put_port(file, &port, STATUS_RANGE_END);
		records++;
	}
	return records;
}

static uint32_t put_body(FILE *file, const struct b4ns_policy *policy,
			 const struct status_subject *subject, const char *reason)
{
	uint32_t ports = policy ? put_ports(file, policy) : 0;

	put_text(file, subject->id);
	put_text(file, reason);
	put_text(file, subject->bundle);
	put_text(file, subject->forwarder_note);
	for (char *const *word = subject->command; word && *word; word++)
		put_text(file, *word);
	return ports;
}

static int make_head(struct status_head *head, const struct status_subject *subject, pid_t worker)
{
	struct timespec now;
	struct stat network;

	if (stat(proc_path(subject->pid, "net/dev").text, &network) < 0)
		return -errno;
	clock_gettime(CLOCK_BOOTTIME, &now);
	/* The padding too, as it goes to the file. */
	memset(head, 0, sizeof(*head));
	head->traps = subject->traps;
	head->worker = worker;
	head->pid = subject->pid;
	head->network = network.st_ino;
	head->made_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
	head->id = subject->id ? digest_add(0, subject->id, strlen(subject->id)) : 0;
	head->traits = subject->traits;
	return 0;
}

/* The file is written before it is mapped, so that a full disk is an error and not a SIGBUS. */
static int write_and_map(FILE *file, const struct b4ns_policy *policy,
			 const struct status_subject *subject, const char *reason,
			 struct status_head **mapped)
{
	struct status_head initial;
	int r = make_head(&initial, subject, reason ? 0 : getpid());

	if (r < 0)
		return r;
	fwrite(&initial, sizeof(initial), 1, file);

	uint32_t ports = put_body(file, policy, subject, reason);

	if (fflush(file) != 0 || ferror(file))
		return -errno;

	struct status_head *head =
		mmap(NULL, sizeof(*head), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);

	if (head == MAP_FAILED)
		return -errno;
	head->ports = ports;
	__atomic_store_n(&head->version, STATUS_VERSION, __ATOMIC_RELEASE);
	*mapped = head;
	return 0;
}

static int write_entry(const struct b4ns_policy *policy, const struct status_subject *subject,
		       const char *reason, struct status_head **mapped)
{
	cleanup_close int fd =
		openat(directory, token_file(token, ".lock").text, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		return -errno;
	take_fd(&fd);

	int r = write_and_map(file, policy, subject, reason, mapped);

	fclose(file);
	return r;
}

/* Returns the descriptor that holds the new file's lock. */
static int create_locked_file(void)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");
	struct b4ns_error ignored;
	struct stat st;

	/*
	 * After su, the variable may name the directory of another user, who could not use our
	 * file.
	 */
	if (!runtime_dir || stat(runtime_dir, &st) < 0 || st.st_uid != geteuid())
		return -ENOENT;
	directory = runtime_dir_open(STATUS_DIR, &ignored);
	if (directory < 0)
		return directory;
	return token_acquire(directory, &token);
}

/* reason is NULL for a container with a worker, whose lock then stays held. */
static int create_entry(const struct b4ns_policy *policy, const struct status_subject *subject,
			const char *reason, struct status_head **mapped)
{
	int lock = create_locked_file();
	int r = lock < 0 ? lock : write_entry(policy, subject, reason, mapped);

	if (reason)
		close_fd(&lock);
	if (r < 0) {
		log_debug("b4nsctl status will not show it: cannot write in XDG_RUNTIME_DIR");
		status_leave();
	}
	return r;
}

bool status_lacks_room(int code)
{
	return code == -ENOSPC || code == -EDQUOT || code == -EFBIG;
}

void status_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_FSIZE, &limit);
	}
}

int status_enter(const struct b4ns_policy *policy, const struct status_subject *subject,
		 struct b4ns_error *error)
{
	int r = create_entry(policy, subject, NULL, &entry);

	if (!status_lacks_room(r))
		return 0;
	return error_set(error, r, "cannot write a status file in %.200s/b4ns: %m (%s)",
			 getenv("XDG_RUNTIME_DIR"),
			 r == -EFBIG ? "raise ulimit -f, or unset XDG_RUNTIME_DIR"
				     : "make room there");
}

void status_serve(struct b4ns_context *context)
{
	if (!entry)
		return;
	entry->worker = getpid();
	b4ns_context_set_counters(context, entry->counts, STATUS_COUNTS);
}

void status_set_traits(const struct status_traits *traits)
{
	if (!entry)
		return;

	struct status_traits merged = *traits;

	merged.interface = entry->traits.interface;
	entry->traits = merged;
}

void status_set_interface(enum status_interface state)
{
	if (entry)
		entry->traits.interface = state;
}

void status_set_left_alone(const char *reason)
{
	if (entry)
		snprintf(entry->left_alone, sizeof(entry->left_alone), "%s", reason ?: "");
}

int status_open_beside(const char *suffix)
{
	if (!entry)
		return -ENOENT;
	return or_errno(openat(directory, token_file(token, suffix).text,
			       O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
}

uint64_t status_token(void)
{
	return token;
}

void status_enter_unserved(const struct status_subject *subject, const char *reason)
{
	struct status_head *unused;

	create_entry(NULL, subject, reason, &unused);
}

void status_leave(void)
{
	if (directory >= 0)
		token_remove_files(directory, token);
	close_fd(&directory);
}
