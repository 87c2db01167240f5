/* SPDX-License-Identifier: MIT */
#include "observe.h"

#include <fcntl.h>
#include <seccomp.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/out_of_memory.h"

#define X32_BIT 0x40000000
#define ERESTART_FIRST 512 /* the kernel's own codes for an interrupted call */
#define CONTROL_MAX 4096   /* has room for the 253 descriptors of one message */

/* Adds a call's particulars to its record, and writes those of the other sockets it touched. */
typedef void detail_fn(struct task *task, struct record *record);

/* Arguments are counted from 1 here, so that 0 means none. */
struct syscall {
	const char *name;
	enum class class;
	int subject, otherwise; /* the socket, and where else it can be */
	detail_fn *detail;
	int flags;
	enum {
		CLOSES_NONE,
		CLOSES_SECOND,
		CLOSES_ANY
	} closes;
};

static void given_address(struct task *task, struct record *record)
{
	task_peek_address(task, task->args[1], task->args[2], record);
}

static void destination(struct task *task, struct record *record)
{
	task_peek_address(task, task->args[4], task->args[5], record);
}

/* The length that comes back is the full one, and beyond a short buffer lies other data. */
static void returned_address(struct task *task, struct record *record)
{
	socklen_t length;

	if (record->result == 0 && task_peek(task, task->args[2], &length, sizeof(length)) &&
	    length <= task->room)
		task_peek_address(task, task->args[1], length, record);
}

static void option_name(struct task *task, struct record *record)
{
	record->level = (int)task->args[1];
	record->option = (int)task->args[2];
}

/* A longer value may be a key. */
static void option_value(struct task *task, struct record *record)
{
	int value;

	option_name(task, record);
	record->length = (int)task->args[4];
	if (record->length == sizeof(value) &&
	    task_peek(task, task->args[3], &value, sizeof(value)))
		record->value = value;
}

static void new_socket(struct task *task, struct record *record)
{
	if (record->result >= 0)
		task_write_call(task, task_descriptor(task, (int)record->result),
				task->syscall->name,
				&(struct record){ .class = CLASS_CREATION,
						  .listener = task->subject.socket });
}

static void new_pair(struct task *task, struct record *record)
{
	int pair[2];

	if (record->result == 0 && task_peek(task, task->args[3], pair, sizeof(pair)))
		for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
			task_write_call(task, task_descriptor(task, pair[i]), task->syscall->name,
					&(struct record){ .class = CLASS_CREATION });
}

static void fcntl_class(struct task *task, struct record *record)
{
	int command = (int)task->args[1];

	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		record->class = CLASS_DERIVATION;
	else if (command == F_GETFD || command == F_GETFL)
		record->class = CLASS_STATUS;
}

static void rights(struct task *task, struct msghdr message, const char *call)
{
	_Alignas(struct cmsghdr) unsigned char control[CONTROL_MAX];

	if (message.msg_controllen > sizeof(control) ||
	    !task_peek(task, (uintptr_t)message.msg_control, control, message.msg_controllen))
		return;
	message.msg_control = control;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		size_t room = control + message.msg_controllen - (unsigned char *)c;
		int number;

		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS || c->cmsg_len > room)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= c->cmsg_len; at += sizeof(int)) {
			memcpy(&number, CMSG_DATA(c) + at, sizeof(int));
			task_write_call(task, task_descriptor(task, number), call,
					&(struct record){ .class = CLASS_DERIVATION });
		}
	}
}

/* For the four calls that take a msghdr. The destination is the first message's. */
static void messages(struct task *task, struct record *record)
{
	bool sends = !strncmp(task->syscall->name, "send", 4);
	int64_t done = strstr(task->syscall->name, "mmsg") ? record->result : record->result >= 0;
	struct msghdr message;

	if (sends && task_peek(task, task->args[1], &message, sizeof(message)))
		task_peek_address(task, (uintptr_t)message.msg_name, message.msg_namelen, record);
	for (int64_t i = 0; i < done; i++)
		if (task_peek(task, task->args[1] + i * sizeof(struct mmsghdr), &message,
			      sizeof(message)))
			rights(task, message, sends ? "pass" : "receive");
}

static void new_ring(struct task *task, struct record *record)
{
	(void)record;
	task_write_event(task, "io_uring");
}

static const struct syscall syscalls[] = {
	{ "socket", CLASS_CREATION, .detail = new_socket },
	{ "socketpair", CLASS_CREATION, .detail = new_pair },
	{ "io_uring_setup", CLASS_CREATION, .detail = new_ring },
	{ "setsockopt", CLASS_CONFIGURATION, 1, .detail = option_value },
	{ "fcntl", CLASS_CONFIGURATION, 1, .detail = fcntl_class },
	{ "ioctl", CLASS_CONFIGURATION, 1 },
	{ "epoll_ctl", CLASS_CONFIGURATION, 3 },
	{ "bind", CLASS_CONNECTION, 1, .detail = given_address },
	{ "connect", CLASS_CONNECTION, 1, .detail = given_address },
	{ "listen", CLASS_CONNECTION, 1 },
	{ "getsockopt", CLASS_STATUS, 1, .detail = option_name },
	{ "getsockname", CLASS_STATUS, 1, .detail = returned_address },
	{ "getpeername", CLASS_STATUS, 1, .detail = returned_address },
	{ "accept", CLASS_DERIVATION, 1, .detail = new_socket },
	{ "accept4", CLASS_DERIVATION, 1, .detail = new_socket },
	{ "dup", CLASS_DERIVATION, 1 },
	{ "dup2", CLASS_DERIVATION, 1, .closes = CLOSES_SECOND },
	{ "dup3", CLASS_DERIVATION, 1, .closes = CLOSES_SECOND },
	{ "read", CLASS_COMMUNICATION, 1 },
	{ "readv", CLASS_COMMUNICATION, 1 },
	{ "preadv2", CLASS_COMMUNICATION, 1 },
	{ "recvfrom", CLASS_COMMUNICATION, 1, .flags = 4 },
	{ "recvmsg", CLASS_COMMUNICATION, 1, .detail = messages, .flags = 3 },
	{ "recvmmsg", CLASS_COMMUNICATION, 1, .detail = messages, .flags = 4 },
	{ "write", CLASS_COMMUNICATION, 1 },
	{ "writev", CLASS_COMMUNICATION, 1 },
	{ "pwritev2", CLASS_COMMUNICATION, 1 },
	{ "sendto", CLASS_COMMUNICATION, 1, .detail = destination, .flags = 4 },
	{ "sendmsg", CLASS_COMMUNICATION, 1, .detail = messages, .flags = 3 },
	{ "sendmmsg", CLASS_COMMUNICATION, 1, .detail = messages, .flags = 4 },
	{ "sendfile", CLASS_COMMUNICATION, 1, 2 },
	{ "splice", CLASS_COMMUNICATION, 1, 3 },
	{ "shutdown", CLASS_CLOSE, 1 },
	{ "close", CLASS_CLOSE, 1 },
	{ "close_range", CLASS_CLOSE, .closes = CLOSES_ANY },
	{ "execve", CLASS_CLOSE, .closes = CLOSES_ANY },
	{ "execveat", CLASS_CLOSE, .closes = CLOSES_ANY },
};

static const struct syscall *by_number[1024];

void observe_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(syscalls); i++) {
		/* Negative if this machine has no such call. */
		int number = seccomp_syscall_resolve_name(syscalls[i].name);

		if (number >= 0 && number < (int)ARRAY_SIZE(by_number))
			by_number[number] = &syscalls[i];
	}
}

void observe_entry(struct task *task, const struct __ptrace_syscall_info *info)
{
	uint64_t number = info->entry.nr;
	const struct syscall *call = number < ARRAY_SIZE(by_number) ? by_number[number] : NULL;

	if (info->arch != seccomp_arch_native() || number / X32_BIT == 1) {
		task_note_gap(task, "32-bit");
		call = NULL;
	}
	task->syscall = call;
	if (!call)
		return;
	memcpy(task->args, info->entry.args, sizeof(task->args));
	task->subject = (struct descriptor){ 0 };
	if (call->subject)
		task->subject = task_descriptor(task, (int)task->args[call->subject - 1]);
	if (call->otherwise && !task->subject.socket)
		task->subject = task_descriptor(task, (int)task->args[call->otherwise - 1]);
	if (call->detail == returned_address)
		task_peek(task, task->args[2], &task->room, sizeof(task->room));

	task->at_risk_count = call->closes == CLOSES_ANY ? task_sockets(task, &task->at_risk) : 0;
	if (call->closes == CLOSES_SECOND) {
		task->at_risk =
			exit_if_null(reallocarray(task->at_risk, 1, sizeof(*task->at_risk)));
		task->at_risk[task->at_risk_count++] = task_descriptor(task, (int)task->args[1]);
	}
}

void observe_return(struct task *task, int64_t result)
{
	const struct syscall *call = task->syscall;

	if (!call)
		return;

	struct record record = { .class = call->class,
				 .result = result <= -ERESTART_FIRST ? -EINTR : result,
				 .flags = call->flags ? (uint32_t)task->args[call->flags - 1] : 0 };

	if (call->detail && (task->subject.socket || !call->subject))
		call->detail(task, &record);
	task_write_call(task, task->subject, call->name, &record);
	for (size_t i = 0; result >= 0 && i < task->at_risk_count; i++)
		if (task_descriptor(task, task->at_risk[i].number).socket !=
		    task->at_risk[i].socket)
			task_write_call(task, task->at_risk[i], call->name,
					&(struct record){ .class = CLASS_CLOSE });
	task->syscall = NULL;
}

void observe_all(struct task *task, const char *call, enum class class)
{
	cleanup_free struct descriptor *list = NULL;
	size_t count = task_sockets(task, &list);
	struct record record = { .class = class,
				 .parent = class == CLASS_DERIVATION ? task->parent : 0 };

	for (size_t i = 0; i < count; i++)
		task_write_call(task, list[i], call, &record);
}
