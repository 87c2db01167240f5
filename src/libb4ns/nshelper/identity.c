/* SPDX-License-Identifier: MIT */
/* Capturing a thread's identity from /proc, and taking it on. See identity.h. */
#include "identity.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/procfs.h"

#define GROUPS_MAX 512

/*
 * Raw system calls. libc's wrappers would try to change the ids of all threads, and after our raw
 * clone, libc still believes in the threads of the parent.
 */
#ifdef SYS_setresuid32
#define SYS_ID(name) SYS_##name##32
#else
#define SYS_ID(name) SYS_##name
#endif

/* The columns of the Uid and Gid lines. */
enum {
	ID_REAL,
	ID_EFFECTIVE,
	ID_SAVED,
	ID_FS,
	ID_COUNT
};

/* Not with libcap, which allocates and so is not async-signal-safe. */
static int set_effective_caps(uint64_t wanted)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[2] = { 0 };

	if (syscall(SYS_capget, &header, caps) < 0)
		return -errno;
	caps[0].effective = caps[0].permitted & (uint32_t)wanted;
	caps[1].effective = caps[1].permitted & (uint32_t)(wanted >> 32);
	return or_errno(syscall(SYS_capset, &header, caps));
}

int identity_raise(void)
{
	int r = set_effective_caps(UINT64_MAX);

	if (r < 0)
		return r;
	return or_errno(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
}

/* False if either lacks the line, or if a's was cut short. */
static bool same_line(const char *a, const char *b, const char *key)
{
	a = proc_field(a, key);
	b = proc_field(b, key);

	const char *end = a ? strchr(a, '\n') : NULL;
	return end && b && strncmp(a, b, end - a + 1) == 0;
}

static bool same_ids(const char *theirs, int our_status, bool any_groups)
{
	char ours[IDENTITY_STATUS_MAX];

	return proc_read(our_status, ours, sizeof(ours)) > 0 && same_line(theirs, ours, "\nUid:") &&
	       same_line(theirs, ours, "\nGid:") &&
	       (any_groups || same_line(theirs, ours, "\nGroups:"));
}

static size_t parse_ids(const char *status, const char *key, uint32_t *ids, size_t room)
{
	const char *at = proc_field(status, key);
	size_t count = 0;

	while (at && count < room) {
		char *end;

		at += strspn(at, " \t");
		if (*at < '0' || *at > '9')
			break;
		ids[count++] = (uint32_t)strtoul(at, &end, 10);
		at = end;
	}
	return count;
}

/*
 * Errors are ignored: a call can fail although there was nothing to change, as setgroups does
 * where it is denied. The caller checks the outcome with same_ids.
 */
static void try_set_ids(int proc_dir)
{
	char status[IDENTITY_STATUS_MAX];
	uint32_t uid[ID_COUNT], gid[ID_COUNT], groups[GROUPS_MAX];

	/* Opened from inside the user namespace, it shows the ids as we must pass them. */
	if (file_read_head(proc_dir, "status", status, sizeof(status)) < 0)
		return;
	if (parse_ids(status, "\nUid:", uid, ID_COUNT) != ID_COUNT ||
	    parse_ids(status, "\nGid:", gid, ID_COUNT) != ID_COUNT)
		return;

	size_t group_count = parse_ids(status, "\nGroups:", groups, GROUPS_MAX);
	syscall(SYS_ID(setgroups), group_count, groups);
	syscall(SYS_ID(setresgid), gid[ID_REAL], gid[ID_EFFECTIVE], gid[ID_SAVED]);
	syscall(SYS_ID(setfsgid), gid[ID_FS]);
	/* Changing the effective or file system uid from 0 clears effective capabilities. */
	syscall(SYS_ID(setresuid), uid[ID_REAL], uid[ID_EFFECTIVE], uid[ID_SAVED]);
	identity_raise();
	syscall(SYS_ID(setfsuid), uid[ID_FS]);
	identity_raise();
	/* A change of ids resets this to fs.suid_dumpable. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int identity_capture(struct identity *identity, pid_t tid, bool with_cwd)
{
	const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	int *fds = identity->fds;

	for (int i = 0; i < IDENTITY_FDS; i++)
		fds[i] = -1;

	int proc_dir = proc_open(tid, flags, ".");
	if (proc_dir < 0)
		return proc_dir;
	fds[IDENTITY_PROC_DIR] = proc_dir;

	int r = file_read_head(proc_dir, "status", identity->status, sizeof(identity->status));
	if (r < 0)
		return r;

	fds[IDENTITY_ROOT] = openat(proc_dir, "root", flags);
	if (fds[IDENTITY_ROOT] < 0)
		return -errno;

	/*
	 * A process may lack search permission on its working directory, and still use absolute
	 * paths. The helper's fchdir would fail there, so it gets the root unless it needs more.
	 */
	fds[IDENTITY_CWD] = openat(proc_dir, with_cwd ? "cwd" : "root", flags);
	return fds[IDENTITY_CWD] < 0 ? -errno : 0;
}

void identity_release(struct identity *identity)
{
	for (int i = 0; i < IDENTITY_FDS; i++)
		close_fd(&identity->fds[i]);
}

int identity_assume(const struct identity *identity, int our_status)
{
	const char *theirs = identity->status;
	uint64_t capabilities, mask;

	if (!proc_number(theirs, "\nCapEff:", 16, &capabilities) ||
	    !proc_number(theirs, "\nUmask:", 8, &mask))
		return -EPERM;
	if (!same_ids(theirs, our_status, false)) {
		try_set_ids(identity->fds[IDENTITY_PROC_DIR]);
		if (!same_ids(theirs, our_status, identity->any_groups))
			return -EPERM;
	}
	umask((mode_t)mask);
	/* Path lookups follow the mounts below that root, so we need not join its namespace. */
	if (fchdir(identity->fds[IDENTITY_ROOT]) < 0 || chroot(".") < 0 ||
	    fchdir(identity->fds[IDENTITY_CWD]) < 0)
		return -errno;
	return set_effective_caps(identity->foreign ? 0 : capabilities);
}
