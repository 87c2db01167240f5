/* SPDX-License-Identifier: MIT */
/*
 * The host's daemons that look up a name for whoever connects to their Unix socket,
 * which no network namespace confines. Each connect is compared with the files that
 * are there at that moment. A mount over them would miss a daemon that starts later,
 * and go when a restart removes its directory.
 */
#include <sys/stat.h>

#include "cleanup.h"
#include "log.h"
#include "run.h"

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

static int check(void *data, int file)
{
	struct stat wanted, daemon;

	(void)data;
	if (fstat(file, &wanted) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
		if (stat(sockets[i], &daemon) < 0) {
			if (!means_absent(errno))
				return -errno;
		} else if (daemon.st_dev == wanted.st_dev && daemon.st_ino == wanted.st_ino) {
			/* No warning: glibc tries nscd for every user and group too. */
			log_at(LOG_INFO, "connect to %s is denied (--dns=false)", sockets[i]);
			return -EACCES;
		}
	}
	/* A daemon that is stopping may have removed its file since, and still answer. */
	if (fstat(file, &wanted) < 0)
		return -errno;
	return wanted.st_nlink ? 0 : -ECONNREFUSED;
}

void resolver_daemons_deny(struct b4ns_context *context)
{
	b4ns_context_set_unix_filter(context, check, NULL);
}
