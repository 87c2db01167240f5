/* SPDX-License-Identifier: MIT */
/* The ioctls of a seccomp notify descriptor. libseccomp has no wrapper for ADDFD or SET_FLAGS. */
#include "notify.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/retry.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

static int notify_ioctl(int notify, unsigned long request, void *argument)
{
	return retry_on_enomem(ioctl(notify, request, argument));
}

int notify_check(int notify)
{
	int r = notify_ioctl(notify, SECCOMP_IOCTL_NOTIF_ID_VALID, &(__u64){ 0 });

	/* Only a notify descriptor knows this ioctl, and it has no notification with that id. */
	return r == -ENOENT ? 0 : -EBADF;
}

int notify_receive(int notify, struct seccomp_notif *request)
{
	/* The kernel refuses a buffer that is not zeroed. */
	*request = (struct seccomp_notif){ 0 };
	return notify_ioctl(notify, SECCOMP_IOCTL_NOTIF_RECV, request);
}

bool notify_is_valid(int notify, __u64 id)
{
	return notify_ioctl(notify, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

int notify_reply(int notify, __u64 id, int result)
{
	struct seccomp_notif_resp response = { .id = id };

	if (result < 0)
		response.error = result;
	else
		response.val = result;
	return notify_ioctl(notify, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int notify_continue(int notify, __u64 id)
{
	struct seccomp_notif_resp response = { .id = id,
					       .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

	return notify_ioctl(notify, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static int add_fd(int notify, __u64 id, __u32 flags, int fd, int number, bool cloexec)
{
	struct seccomp_notif_addfd add = {
		.id = id,
		.flags = flags,
		.srcfd = fd,
		.newfd = number,
		.newfd_flags = cloexec ? O_CLOEXEC : 0,
	};
	int r = or_errno(TEMP_FAILURE_RETRY(ioctl(notify, SECCOMP_IOCTL_NOTIF_ADDFD, &add)));

	/* ESRCH: the call was interrupted while ADDFD waited for its thread to run. */
	return r == -ESRCH ? -ENOENT : r;
}

int notify_set_fd(int notify, __u64 id, int fd, int number, bool cloexec)
{
	int r = add_fd(notify, id, SECCOMP_ADDFD_FLAG_SETFD, fd, number, cloexec);

	return r < 0 ? r : 0;
}

int notify_add_fd(int notify, __u64 id, int fd, bool cloexec)
{
	return add_fd(notify, id, 0, fd, 0, cloexec);
}

/* If a signal interrupted this ioctl, the call would return 0 with nothing installed. */
int notify_reply_fd(int notify, __u64 id, int fd, bool cloexec)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int r = add_fd(notify, id, SECCOMP_ADDFD_FLAG_SEND, fd, 0, cloexec);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return r;
}

void notify_prefer_sync(int notify)
{
	ioctl(notify, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}
