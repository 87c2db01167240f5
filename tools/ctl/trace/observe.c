/* SPDX-License-Identifier: MIT */
/* The system calls that a trace records, and how the arguments of each are decoded. */
#include "observe.h"

#include <fcntl.h>
#include <seccomp.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/out_of_memory.h"

#define X32_SYSCALL_BIT 0x40000000
#define ERESTARTSYS 512	 /* the first of the kernel's own codes for an interrupted call */
#define CONTROL_MAX 4096 /* has room for the 253 descriptors of one message */

/* Names an argument in the table of calls, where 0 must mean none. */
#define ARG(index) ((index) + 1)

struct syscall {
	const char *name;
	enum call_class class;
	int socket_arg;
	int other_socket_arg; /* used if socket_arg is not a socket */
	int flags_arg;
	/* Completes the call's record, and writes records for the other sockets that it touched. */
	void (*decode)(struct task *task, struct record *record);
	enum {
		CLOSES_NONE,
		CLOSES_NEWFD, /* the second argument, as dup2 does */
		CLOSES_ANY,
	} closes; /* which descriptors it may close as a side effect */
};

static uint64_t argument(const struct task *task, int arg)
{
	return task->args[arg - ARG(0)];
}

/* bind and connect */
static void decode_given_address(struct task *task, struct record *record)
{
	task_peek_address(task, task->args[1], task->args[2], record);
}

static void decode_sendto(struct task *task, struct record *record)
{
	task_peek_address(task, task->args[4], task->args[5], record);
}

/* getsockname and getpeername return the full length even if they truncate the address. */
static void decode_returned_address(struct task *task, struct record *record)
{
	socklen_t length;

	if (record->result != 0 || !task_peek(task, task->args[2], &length, sizeof(length)))
		return;
	if (length <= task->address_buffer_size)
		task_peek_address(task, task->args[1], length, record);
}

static void decode_getsockopt(struct task *task, struct record *record)
{
	record->level = (int)task->args[1];
	record->option = (int)task->args[2];
}

/* Only an int is recorded, since a longer value may be a key. */
static void decode_setsockopt(struct task *task, struct record *record)
{
	int value;

	decode_getsockopt(task, record);
	record->length = (int)task->args[4];
	if (record->length == sizeof(value) &&
	    task_peek(task, task->args[3], &value, sizeof(value)))
		record->value = value;
}

/* socket and accept */
static void decode_new_socket(struct task *task, struct record *record)
{
	struct record creation = { .class = CLASS_CREATION, .listener = task->subject.socket };

	if (record->result >= 0)
		task_write_call(task, task_descriptor(task, (int)record->result),
				task->syscall->name, &creation);
}

static void decode_socketpair(struct task *task, struct record *record)
{
	int pair[2];

	if (record->result != 0 || !task_peek(task, task->args[3], pair, sizeof(pair)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
		task_write_call(task, task_descriptor(task, pair[i]), task->syscall->name,
				&(struct record){ .class = CLASS_CREATION });
}

static void decode_fcntl(struct task *task, struct record *record)
{
	int command = (int)task->args[1];

	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		record->class = CLASS_DERIVATION;
	else if (command == F_GETFD || command == F_GETFL)
		record->class = CLASS_STATUS;
}

/* Writes a record for each socket in the SCM_RIGHTS of the task's msghdr at `address`. */
static void write_passed_sockets(struct task *task, uint64_t address, const char *call)
{
	_Alignas(struct cmsghdr) unsigned char control[CONTROL_MAX];
	struct msghdr message;

	if (!task_peek(task, address, &message, sizeof(message)) ||
	    message.msg_controllen > sizeof(control) ||
	    !task_peek(task, (uintptr_t)message.msg_control, control, message.msg_controllen))
		return;
	message.msg_control = control;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		size_t left = control + message.msg_controllen - (unsigned char *)c;
		int number;

		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS || c->cmsg_len > left)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= c->cmsg_len; at += sizeof(int)) {
			memcpy(&number, CMSG_DATA(c) + at, sizeof(int));
			task_write_call(task, task_descriptor(task, number), call,
					&(struct record){ .class = CLASS_DERIVATION });
		}
	}
}

/* The destination of the msghdr in the second argument, which for sendmmsg is the first one. */
static void read_destination(struct task *task, struct record *record)
{
	struct msghdr message;

	if (task_peek(task, task->args[1], &message, sizeof(message)))
		task_peek_address(task, (uintptr_t)message.msg_name, message.msg_namelen, record);
}

static void decode_sendmsg(struct task *task, struct record *record)
{
	read_destination(task, record);
	if (record->result >= 0)
		write_passed_sockets(task, task->args[1], "pass");
}

static void decode_sendmmsg(struct task *task, struct record *record)
{
	read_destination(task, record);
	for (int64_t i = 0; i < record->result; i++)
		write_passed_sockets(task, task->args[1] + i * sizeof(struct mmsghdr), "pass");
}

static void decode_recvmsg(struct task *task, struct record *record)
{
	if (record->result >= 0)
		write_passed_sockets(task, task->args[1], "receive");
}

static void decode_recvmmsg(struct task *task, struct record *record)
{
	for (int64_t i = 0; i < record->result; i++)
		write_passed_sockets(task, task->args[1] + i * sizeof(struct mmsghdr), "receive");
}

static void decode_io_uring_setup(struct task *task, struct record *record)
{
	(void)record;
	task_write_event(task, "io_uring");
}

/* The name, the class, and the argument that is the socket. */
static const struct syscall syscalls[] = {
	{ "socket", CLASS_CREATION, .decode = decode_new_socket },
	{ "socketpair", CLASS_CREATION, .decode = decode_socketpair },
	{ "io_uring_setup", CLASS_CREATION, .decode = decode_io_uring_setup },

	{ "setsockopt", CLASS_CONFIGURATION, ARG(0), .decode = decode_setsockopt },
	{ "fcntl", CLASS_CONFIGURATION, ARG(0), .decode = decode_fcntl },
	{ "ioctl", CLASS_CONFIGURATION, ARG(0) },
	{ "epoll_ctl", CLASS_CONFIGURATION, ARG(2) },

	{ "bind", CLASS_CONNECTION, ARG(0), .decode = decode_given_address },
	{ "connect", CLASS_CONNECTION, ARG(0), .decode = decode_given_address },
	{ "listen", CLASS_CONNECTION, ARG(0) },

	{ "getsockopt", CLASS_STATUS, ARG(0), .decode = decode_getsockopt },
	{ "getsockname", CLASS_STATUS, ARG(0), .decode = decode_returned_address },
	{ "getpeername", CLASS_STATUS, ARG(0), .decode = decode_returned_address },

	{ "accept", CLASS_DERIVATION, ARG(0), .decode = decode_new_socket },
	{ "accept4", CLASS_DERIVATION, ARG(0), .decode = decode_new_socket },
	{ "dup", CLASS_DERIVATION, ARG(0) },
	{ "dup2", CLASS_DERIVATION, ARG(0), .closes = CLOSES_NEWFD },
	{ "dup3", CLASS_DERIVATION, ARG(0), .closes = CLOSES_NEWFD },

	{ "read", CLASS_COMMUNICATION, ARG(0) },
	{ "readv", CLASS_COMMUNICATION, ARG(0) },
	{ "preadv2", CLASS_COMMUNICATION, ARG(0) },
	{ "recvfrom", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(3) },
	{ "recvmsg", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(2), .decode = decode_recvmsg },
	{ "recvmmsg", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(3), .decode = decode_recvmmsg },
	{ "write", CLASS_COMMUNICATION, ARG(0) },
	{ "writev", CLASS_COMMUNICATION, ARG(0) },
	{ "pwritev2", CLASS_COMMUNICATION, ARG(0) },
	{ "sendto", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(3), .decode = decode_sendto },
	{ "sendmsg", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(2), .decode = decode_sendmsg },
	{ "sendmmsg", CLASS_COMMUNICATION, ARG(0), .flags_arg = ARG(3), .decode = decode_sendmmsg },
	{ "sendfile", CLASS_COMMUNICATION, ARG(0), .other_socket_arg = ARG(1) },
	{ "splice", CLASS_COMMUNICATION, ARG(0), .other_socket_arg = ARG(2) },

	{ "shutdown", CLASS_CLOSE, ARG(0) },
	{ "close", CLASS_CLOSE, ARG(0) },
	{ "close_range", CLASS_CLOSE, .closes = CLOSES_ANY },
	{ "execve", CLASS_CLOSE, .closes = CLOSES_ANY },
	{ "execveat", CLASS_CLOSE, .closes = CLOSES_ANY },
};

static const struct syscall *by_number[1024];

void observe_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(syscalls); i++) {
		/* Negative if this architecture has no such call. */
		int number = seccomp_syscall_resolve_name(syscalls[i].name);

		if (number >= 0 && number < (int)ARRAY_SIZE(by_number))
			by_number[number] = &syscalls[i];
	}
}

/* The socket that the call is made on. Its inode is 0 if there is none. */
static struct descriptor find_subject(struct task *task)
{
	const struct syscall *call = task->syscall;
	struct descriptor subject = { 0 };

	if (call->socket_arg)
		subject = task_descriptor(task, (int)argument(task, call->socket_arg));
	if (call->other_socket_arg && !subject.socket)
		subject = task_descriptor(task, (int)argument(task, call->other_socket_arg));
	return subject;
}

/* Once the call has closed a descriptor, /proc no longer says which socket it was. */
static void note_closable(struct task *task)
{
	switch (task->syscall->closes) {
	case CLOSES_NONE:
		task->closable_count = 0;
		break;
	case CLOSES_NEWFD:
		task->closable = exit_if_null(realloc(task->closable, sizeof(*task->closable)));
		task->closable[0] = task_descriptor(task, (int)task->args[1]);
		task->closable_count = 1;
		break;
	case CLOSES_ANY:
		task->closable_count = task_sockets(task, &task->closable);
		break;
	}
}

static void write_closed(struct task *task)
{
	for (size_t i = 0; i < task->closable_count; i++) {
		const struct descriptor before = task->closable[i];

		if (task_descriptor(task, before.number).socket != before.socket)
			task_write_call(task, before, task->syscall->name,
					&(struct record){ .class = CLASS_CLOSE });
	}
}

void observe_entry(struct task *task, const struct __ptrace_syscall_info *info)
{
	uint64_t number = info->entry.nr;
	bool x32 = number >= X32_SYSCALL_BIT && number < 2ULL * X32_SYSCALL_BIT;

	task->syscall = NULL;
	if (info->arch != seccomp_arch_native() || x32) {
		task_note_gap(task, "32-bit");
		return;
	}
	if (number >= ARRAY_SIZE(by_number) || !by_number[number])
		return;

	task->syscall = by_number[number];
	memcpy(task->args, info->entry.args, sizeof(task->args));
	task->subject = find_subject(task);
	/* The call overwrites this length. */
	if (task->syscall->decode == decode_returned_address)
		task_peek(task, task->args[2], &task->address_buffer_size, sizeof(socklen_t));
	note_closable(task);
}

void observe_return(struct task *task, int64_t result)
{
	const struct syscall *call = task->syscall;

	if (!call)
		return;

	struct record record = {
		.class = call->class,
		.result = result <= -ERESTARTSYS ? -EINTR : result,
		.flags = call->flags_arg ? (uint32_t)argument(task, call->flags_arg) : 0,
	};
	bool on_other_file = call->socket_arg && !task->subject.socket;

	if (call->decode && !on_other_file)
		call->decode(task, &record);
	task_write_call(task, task->subject, call->name, &record);
	if (result >= 0)
		write_closed(task);
	task->syscall = NULL;
}

void observe_all(struct task *task, const char *call, struct record record)
{
	cleanup_free struct descriptor *list = NULL;
	size_t count = task_sockets(task, &list);

	for (size_t i = 0; i < count; i++)
		task_write_call(task, list[i], call, &record);
}
