/* SPDX-License-Identifier: MIT */
/*
 * sendto, sendmsg and sendmmsg through socketcall. Their flags are in memory,
 * where MSG_FASTOPEN can appear after any check. So if a host socket is within
 * the caller's reach, a namespace helper sends a copy of the message.
 */
#include <fcntl.h>
#include <linux/net.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "request/restart.h"
#include "switch/notify.h"
#include "switch/tasks.h"

#define CHUNK (64 * 1024UL)
#define CONTROL_MAX 512

/* The caller's 32-bit layouts. */
struct iovec32 {
	uint32_t base, length;
};

struct msghdr32 {
	uint32_t name, name_length, iov, iov_count, control, control_length, flags;
};

struct cmsghdr32 {
	uint32_t length;
	int32_t level, type;
};

struct message {
	int flags;
	struct raw_address to;
	size_t control_length;
	/* Our headers are up to twice as long. */
	_Alignas(struct cmsghdr) char control[2 * CONTROL_MAX];
	char data[CHUNK];
};

/* One piece of a call's message, with the socket and then the descriptors that it passes. */
struct parcel {
	struct message message;
	size_t length, total;
	int fds[NSHELPER_FDS_MAX];
	size_t fd_count;
};

static void parcel_free(struct parcel **parcel)
{
	while (*parcel && (*parcel)->fd_count > 1)
		close((*parcel)->fds[--(*parcel)->fd_count]);
	free(*parcel);
}

static bool passes_fds(const struct cmsghdr *header)
{
	return header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS;
}

static size_t fds_in(const struct cmsghdr *header)
{
	return passes_fds(header) ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
}

static int send_task(const int *fds, void *data, size_t length)
{
	struct message *message = data;
	struct iovec iov = { message->data, length - offsetof(struct message, data) };
	struct msghdr header = { .msg_name = message->to.length ? &message->to.storage : NULL,
				 .msg_namelen = message->to.length,
				 .msg_iov = &iov,
				 .msg_iovlen = 1,
				 .msg_control = message->control,
				 .msg_controllen = message->control_length };
	const int *passed = fds + 1;

	for (struct cmsghdr *c = CMSG_FIRSTHDR(&header); c; c = CMSG_NXTHDR(&header, c)) {
		memcpy(CMSG_DATA(c), passed, fds_in(c) * sizeof(int));
		passed += fds_in(c);
	}
	return or_errno(sendmsg(fds[0], &header, message->flags | MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int take_passed(const struct call *call, const struct cmsghdr *header, struct parcel *parcel)
{
	for (size_t i = 0; i < fds_in(header); i++) {
		int number;

		if (parcel->fd_count == ARRAY_SIZE(parcel->fds))
			return -ETOOMANYREFS;
		memcpy(&number, CMSG_DATA(header) + i * sizeof(int), sizeof(int));

		int fd = b4ns_switch_take(call->context->sw, call->notify, &call->request, number);
		if (fd < 0)
			return fd;
		parcel->fds[parcel->fd_count++] = fd;
	}
	return 0;
}

static int copy_control(const struct call *call, const struct msghdr32 *header,
			struct parcel *parcel)
{
	struct message *message = &parcel->message;
	char theirs[CONTROL_MAX];
	size_t length = header->control_length;
	int r = length > sizeof(theirs) ? -ENOBUFS
					: call_read(call, header->control, theirs, length);
	struct cmsghdr32 narrow;

	for (size_t at = 0; r == 0 && at + sizeof(narrow) <= length;
	     at += (narrow.length + 3) & ~3U) {
		memcpy(&narrow, theirs + at, sizeof(narrow));
		if (narrow.length < sizeof(narrow) || narrow.length > length - at)
			return -EINVAL;

		size_t size = narrow.length - sizeof(narrow);
		struct cmsghdr *wide = (void *)(message->control + message->control_length);
		*wide = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
					  .cmsg_level = narrow.level,
					  .cmsg_type = narrow.type };
		memcpy(CMSG_DATA(wide), theirs + at + sizeof(narrow), size);
		message->control_length += CMSG_SPACE(size);
		r = take_passed(call, wide, parcel);
	}
	return r;
}

/* Adds the part of a buffer that has not been sent and still fits. */
static int copy_buffer(const struct call *call, struct iovec32 buffer, struct parcel *parcel)
{
	size_t sent = (size_t)call->progress > parcel->total ? call->progress - parcel->total : 0;
	size_t wanted = sent < buffer.length ? buffer.length - sent : 0;
	size_t size = wanted < CHUNK - parcel->length ? wanted : CHUNK - parcel->length;

	parcel->total += buffer.length;
	parcel->length += size;
	if (parcel->total > INT32_MAX)
		return -EINVAL;
	return call_read(call, buffer.base + sent, parcel->message.data + parcel->length - size,
			 size);
}

static int copy_message(const struct call *call, struct parcel *parcel)
{
	const uint64_t *args = call->args;
	struct iovec32 iov[UIO_MAXIOV] = { { args[1], args[2] } };
	struct msghdr32 header = { .name = args[4], .name_length = args[5], .iov_count = 1 };
	struct raw_address *to = &parcel->message.to;
	int r = 0;

	if (call->socketcall != SYS_SENDTO) {
		r = call_read(call, args[1], &header, sizeof(header));
		if (r == 0)
			r = header.iov_count > UIO_MAXIOV
				    ? -EMSGSIZE
				    : call_read(call, header.iov, iov,
						header.iov_count * sizeof(*iov));
	}
	to->length = header.name ? header.name_length : 0;
	if (r == 0)
		r = to->length > sizeof(to->storage)
			    ? -EINVAL
			    : call_read(call, header.name, &to->storage, to->length);
	if (r == 0 && call->progress == 0)
		r = copy_control(call, &header, parcel);
	for (size_t i = 0; r == 0 && i < header.iov_count; i++)
		r = copy_buffer(call, iov[i], parcel);
	return r;
}

static int flags_of(const struct call *call)
{
	return (int)call->args[call->socketcall == SYS_SENDMSG ? 2 : 3];
}

/* Sends the next piece. Returns 1 if more remains. */
static int send_piece(struct call *call)
{
	__attribute__((cleanup(parcel_free))) struct parcel *parcel = calloc(1, sizeof(*parcel));

	if (!parcel)
		return -ENOMEM;
	parcel->fds[parcel->fd_count++] = call->sock;
	/* The kernel would go on reading a zero-copy buffer that the namespace helper has reused.
	 */
	parcel->message.flags = flags_of(call) & ~MSG_ZEROCOPY;

	int r = copy_message(call, parcel);
	if (r < 0)
		return r;
	if (parcel->total > CHUNK && call->type != SOCK_STREAM)
		return -EMSGSIZE;
	r = call_as_caller(
		call, (struct nshelper_job){
			      send_task, parcel->fds, parcel->fd_count, &parcel->message,
			      offsetof(struct message, data) + parcel->length,
			      .uses_cwd = call_names_relative_path(call, &parcel->message.to) });
	if (r < 0)
		return r;
	call->progress += r;
	restart_note_progress(call);
	return (size_t)call->progress < parcel->total;
}

/* sendmmsg may stop after any message, so it gets one. */
static int result_of(const struct call *call)
{
	if (call->socketcall != SYS_SENDMMSG)
		return call->progress;

	int r = call_write(call, call->args[1] + sizeof(struct msghdr32), &call->progress,
			   sizeof(uint32_t));
	return r < 0 ? r : 1;
}

static int send_rest(struct call *call)
{
	bool blocks =
		!(flags_of(call) & MSG_DONTWAIT) && !(fcntl(call->sock, F_GETFL) & O_NONBLOCK);
	int r;

	while ((r = send_piece(call)) > 0)
		;
	if (r == -EAGAIN && blocks && !(call->progress && call->socketcall == SYS_SENDMMSG))
		return CALL_HELD;
	return r == 0 || call->progress ? result_of(call) : r;
}

int handle_send(struct call *call)
{
	int r = call_take(call);

	if (r < 0)
		return r;
	if (flags_of(call) & MSG_FASTOPEN)
		return -EOPNOTSUPP;
	call->progress = restart_progress(call);
	if (call->progress)
		return result_of(call);
	if (call_may_continue(call))
		return CALL_CONTINUE;
	if (call->socketcall == SYS_SENDMMSG && call->args[2] == 0)
		return 0;

	r = send_rest(call);
	/* An unconnected datagram socket is always writable, whatever its peer's queue. */
	if (r == CALL_HELD)
		r = call_hold(call, (struct hold_terms){ send_rest,
							 call->type == SOCK_STREAM ? EPOLLOUT : 0,
							 -EAGAIN });
	if (r != -EPIPE || (flags_of(call) & MSG_NOSIGNAL))
		return r;
	/* After the reply: a handled signal would otherwise restart the call for ever. */
	if (notify_reply(call->notify, call->request.id, r) == 0)
		syscall(SYS_tgkill, call->thread->process->pid, call->request.pid, SIGPIPE);
	return CALL_ANSWERED;
}
