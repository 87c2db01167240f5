/* SPDX-License-Identifier: MIT */
#include "identity.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/procfs.h"

#define GROUPS_MAX 512

/* The libc wrappers would signal the other threads of the process that we are a copy of. */
#ifdef SYS_setresuid32
#define SYS_ID(name) SYS_##name##32
#else
#define SYS_ID(name) SYS_##name
#endif

static int set_effective(uint64_t wanted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[2] = { 0 };

	if (syscall(SYS_capget, &header, caps) < 0)
		return -errno;
	caps[0].effective = caps[0].permitted & (uint32_t)wanted;
	caps[1].effective = caps[1].permitted & (uint32_t)(wanted >> 32);
	return or_errno(syscall(SYS_capset, &header, caps));
}

int identity_raise(void)
{
	int r = set_effective(UINT64_MAX);

	return r < 0 ? r : or_errno(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
}

static bool same_line(const char *a, const char *b, const char *key)
{
	a = proc_field(a, key);
	b = proc_field(b, key);

	const char *end = a ? strchr(a, '\n') : NULL;
	return end && b && strncmp(a, b, end - a + 1) == 0;
}

static bool same_ids(const char *its, int our_status)
{
	char ours[IDENTITY_STATUS_MAX];

	return proc_read(our_status, ours, sizeof(ours)) > 0 && same_line(its, ours, "\nUid:") &&
	       same_line(its, ours, "\nGid:") && same_line(its, ours, "\nGroups:");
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

/* Each step may be refused because there is nothing to change; same_ids is the judge. */
static void try_ids(int proc_dir)
{
	cleanup_close int file = openat(proc_dir, "status", O_RDONLY | O_CLOEXEC);
	char status[IDENTITY_STATUS_MAX];
	uint32_t uid[4], gid[4], groups[GROUPS_MAX];

	if (proc_read(file, status, sizeof(status)) < 0 ||
	    parse_ids(status, "\nUid:", uid, 4) != 4 || parse_ids(status, "\nGid:", gid, 4) != 4)
		return;
	syscall(SYS_ID(setgroups), parse_ids(status, "\nGroups:", groups, GROUPS_MAX), groups);
	syscall(SYS_ID(setresgid), gid[0], gid[1], gid[2]);
	syscall(SYS_ID(setfsgid), gid[3]);
	syscall(SYS_ID(setresuid), uid[0], uid[1], uid[2]);
	identity_raise();
	syscall(SYS_ID(setfsuid), uid[3]);
	identity_raise();
	/* A change of ids sets this to fs.suid_dumpable. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int identity_capture(struct identity *identity, int proc_dir, bool with_cwd)
{
	const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	int *fds = identity->fds;
	cleanup_close int status =
		proc_dir < 0 ? proc_dir
			     : or_errno(openat(proc_dir, "status", O_RDONLY | O_CLOEXEC));
	int r = status < 0 ? status : proc_read(status, identity->status, sizeof(identity->status));

	fds[IDENTITY_PROC_DIR] = proc_dir;
	r = fds[IDENTITY_ROOT] = r < 0 ? r : or_errno(openat(proc_dir, "root", flags));
	/* A process can be in a directory that it may not enter, and still use absolute paths. */
	r = fds[IDENTITY_CWD] =
		r < 0 ? r : or_errno(openat(proc_dir, with_cwd ? "cwd" : "root", flags));
	return r < 0 ? r : 0;
}

void identity_release(struct identity *identity)
{
	for (int i = 0; i < IDENTITY_FDS; i++)
		close_fd(&identity->fds[i]);
}

int identity_assume(const struct identity *identity, int our_status)
{
	const char *its = identity->status;
	uint64_t capabilities, mask;

	if (!proc_number(its, "\nCapEff:", 16, &capabilities) ||
	    !proc_number(its, "\nUmask:", 8, &mask))
		return -EPERM;
	if (!same_ids(its, our_status)) {
		try_ids(identity->fds[IDENTITY_PROC_DIR]);
		if (!same_ids(its, our_status))
			return -EPERM;
	}
	umask((mode_t)mask);
	/* Lookups follow the mounts below the root, so there is no need to join their namespace. */
	if (fchdir(identity->fds[IDENTITY_ROOT]) < 0 || chroot(".") < 0 ||
	    fchdir(identity->fds[IDENTITY_CWD]) < 0)
		return -errno;
	return set_effective(identity->foreign ? 0 : capabilities);
}
