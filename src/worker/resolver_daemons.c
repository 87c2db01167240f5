/* SPDX-License-Identifier: MIT */
/*
 * Keeps a container from the host's daemons that look up names for
 * whoever connects to their Unix socket, which no network namespace confines. Each
 * connect is compared with the files that are there at that moment. A mount over them
 * would miss a daemon that starts later, and vanish when a restart removes its directory.
 */
#include "resolver_daemons.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#ifndef STATX_NLINK /* musl before 1.2.5 */
#include <linux/stat.h>
#define AT_STATX_DONT_SYNC 0x4000
#endif

#include "base/cleanup.h"
#include "cli/log.h"

/* /var/run is a link to /run on most systems, but not on all. */
#define IN_RUN(path) "/run/" path, "/var/run/" path

static const char *const sockets[] = {
	IN_RUN("nscd/socket"), /* unscd and nsncd too */
	"/run/systemd/resolve/io.systemd.Resolve",
	/* systemd-resolved and Avahi answer anyone there, and older NSS modules ask there. */
	IN_RUN("dbus/system_bus_socket"),
	IN_RUN("avahi-daemon/socket"),
	IN_RUN("mdnsd"),
	IN_RUN("samba/winbindd/pipe"),
	IN_RUN("winbindd/pipe"),
	IN_RUN("nslcd/socket"),
	"/var/lib/sss/pipes/nss",
};

/* The command has our ids, so it cannot search a directory that we cannot. */
static bool means_absent(int code)
{
	return code == ENOENT || code == ENOTDIR || code == EACCES || code == ELOOP;
}

/* fstat would ask a FUSE server, which may be waiting for us. */
static int stat_cached(int file, struct statx *st)
{
	return or_errno(syscall(SYS_statx, file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
				STATX_INO | STATX_NLINK, st));
}

static bool is_same_file(const struct stat *a, const struct statx *b)
{
	return a->st_dev == makedev(b->stx_dev_major, b->stx_dev_minor) && a->st_ino == b->stx_ino;
}

static int check_connect(void *data, int file)
{
	struct statx target;
	struct stat daemon;

	(void)data;

	int r = stat_cached(file, &target);

	if (r < 0)
		return r;
	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
		if (stat(sockets[i], &daemon) < 0) {
			if (!means_absent(errno))
				return -errno;
		} else if (is_same_file(&daemon, &target)) {
			/* No warning: glibc tries nscd for every user and group too. */
			log_at(LOG_INFO, "connect to %s is denied (it would look up names)",
			       sockets[i]);
			return -EACCES;
		}
	}
	/* A daemon that is stopping may have removed its file since, and still answer. */
	r = stat_cached(file, &target);
	if (r < 0)
		return r;
	return target.stx_nlink ? 0 : -ECONNREFUSED;
}

void resolver_daemons_deny(struct b4ns_context *context)
{
	b4ns_context_set_unix_filter(context, check_connect, NULL);
}
