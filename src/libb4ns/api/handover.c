/* SPDX-License-Identifier: MIT */
/*
 * The hand-over: the "container process state" that an OCI runtime sends to listenerPath. It is
 * one JSON object, with descriptors attached. It has no length prefix, and the sender may keep the
 * connection open, so we find its end by counting brackets.
 */
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/json.h"
#include "filter/metadata.h"
#include "switch/notify.h"

#define FIRST_CAPACITY 4096
#define MAX_BYTES (1 << 20)
#define MAX_DEPTH 32

struct b4ns_handover {
	/* The input so far, and the state of the bracket counter. */
	char *text;
	size_t length, capacity;
	unsigned depth;
	bool in_string, escaped;
	int fds[FDPASS_MAX];
	size_t fd_count;

	int result; /* of b4ns_handover_read, once that is not 0 */
	struct b4ns_error failure;

	/* What a whole hand-over has said. */
	char *id, *bundle, *metadata;
	pid_t pid;
	unsigned traps;
	int notify_fd;
};

int b4ns_handover_new(struct b4ns_handover **handover)
{
	*handover = calloc(1, sizeof(**handover));
	if (!*handover)
		return -ENOMEM;
	(*handover)->notify_fd = -1;
	return 0;
}

static void drop_input(struct b4ns_handover *handover)
{
	while (handover->fd_count)
		close_fd(&handover->fds[--handover->fd_count]);
	free(take_pointer(handover->text));
}

void b4ns_handover_free(struct b4ns_handover *handover)
{
	if (!handover)
		return;
	drop_input(handover);
	close_fd(&handover->notify_fd);
	free(handover->id);
	free(handover->bundle);
	free(handover->metadata);
	free(handover);
}

static int malformed(struct b4ns_handover *handover, const char *problem)
{
	return error_set(&handover->failure, -EPROTO,
			 "malformed hand-over: %s (only an OCI runtime should connect here)",
			 problem);
}

static int unreadable(struct b4ns_handover *handover, int code)
{
	return error_set(&handover->failure, code, "cannot read the hand-over: %s",
			 strerror(-code));
}

static int check_peer(struct b4ns_handover *handover, int connection)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return unreadable(handover, -errno);
	if (peer.uid != geteuid())
		return error_set(&handover->failure, -EPERM,
				 "refused a hand-over from uid %u: this listener serves uid %u "
				 "alone, so start one for each user",
				 peer.uid, geteuid());
	return 0;
}

/* Counts brackets in `count` new bytes. Returns 1 at the object's end, and ignores what follows. */
static int scan(struct b4ns_handover *handover, size_t count)
{
	while (count--) {
		char c = handover->text[handover->length++];

		if (c == '\0' || (handover->depth == 0 && !strchr("{ \t\r\n", c)))
			return malformed(handover, "it is not a JSON object");
		if (handover->escaped)
			handover->escaped = false;
		else if (c == '"')
			handover->in_string = !handover->in_string;
		else if (handover->in_string)
			handover->escaped = c == '\\';
		else if ((c == '{' || c == '[') && ++handover->depth > MAX_DEPTH)
			return malformed(handover, "its JSON is nested too deeply");
		else if ((c == '}' || c == ']') && --handover->depth == 0)
			return 1;
	}
	return 0;
}

static int grow_buffer(struct b4ns_handover *handover)
{
	size_t capacity = handover->capacity ? 2 * handover->capacity : FIRST_CAPACITY;
	char *text;

	if (capacity > MAX_BYTES)
		return error_set(&handover->failure, -EMSGSIZE,
				 "the hand-over is larger than 1 MiB: give the container fewer or "
				 "shorter annotations");
	text = realloc(handover->text, capacity);
	if (!text)
		return unreadable(handover, -ENOMEM);
	handover->text = text;
	handover->capacity = capacity;
	return 0;
}

/* 1 once the text is a whole object, 0 if more is to come. */
static int receive(struct b4ns_handover *handover, int connection)
{
	int r = check_peer(handover, connection);

	if (r < 0)
		return r;
	for (;;) {
		if (handover->length == handover->capacity) {
			r = grow_buffer(handover);
			if (r < 0)
				return r;
		}

		size_t fd_count = ARRAY_SIZE(handover->fds) - handover->fd_count;
		int size =
			fdpass_receive(connection, handover->text + handover->length,
				       handover->capacity - handover->length,
				       handover->fds + handover->fd_count, &fd_count, MSG_DONTWAIT);
		handover->fd_count += fd_count;
		if (size == -EAGAIN)
			return 0;
		if (size == -EMFILE)
			return malformed(handover, "it has more descriptors than can be taken");
		if (size < 0)
			return unreadable(handover, size);
		if (size == 0 && handover->length == 0)
			return error_set(&handover->failure, -ENODATA,
					 "the peer left without a hand-over");
		if (size == 0)
			return malformed(handover, "it ends inside its JSON");

		r = scan(handover, size);
		if (r != 0)
			return r;
	}
}

/* The object's "pid", or 0 unless that is a positive integer. */
static pid_t pid_member(const cJSON *object)
{
	const cJSON *pid = json_get(object, "pid");

	if (!cJSON_IsNumber(pid) || pid->valueint <= 0 || pid->valuedouble != pid->valueint)
		return 0;
	return pid->valueint;
}

/* `names` has a name for each descriptor, in their order. Returns 1. */
static int pick_notify_fd(struct b4ns_handover *handover, const cJSON *names)
{
	const cJSON *name = cJSON_IsArray(names) ? names->child : NULL;
	size_t index = 0;

	for (; name; name = name->next, index++)
		if (cJSON_IsString(name) && !strcmp(name->valuestring, "seccompFd"))
			break;
	if (!name)
		return malformed(handover, "fds does not name seccompFd");
	if (index >= handover->fd_count)
		return malformed(handover, "the seccompFd descriptor did not come with it");
	if (notify_check(handover->fds[index]) < 0)
		return malformed(handover, "seccompFd is not a seccomp notify descriptor");
	handover->notify_fd = take_fd(&handover->fds[index]);
	return 1;
}

static int interpret(struct b4ns_handover *handover, const cJSON *root)
{
	const cJSON *state = json_get(root, "state"), *metadata = json_get(root, "metadata");
	const char *id = json_text(state, "id");

	if (!*id)
		return malformed(handover, "it has no state.id");
	/*
	 * On an exec, runc puts the container's first process in state.pid, and the new one in the
	 * outer pid. crun 1.8 then sends 0 in both.
	 */
	handover->pid = pid_member(state);
	if (!handover->pid)
		handover->pid = pid_member(root);
	handover->bundle = strdup(json_text(state, "bundle"));
	if (metadata && !cJSON_IsString(metadata) && !cJSON_IsNull(metadata))
		return malformed(handover, "its metadata is not a string");

	/*
	 * crun loads this annotation's filter in place of the profile, but still sends the
	 * profile's metadata. An image can set it.
	 */
	if (json_get(json_get(state, "annotations"), "run.oci.seccomp_bpf_data"))
		return error_set(
			&handover->failure, -EPROTO,
			"the annotation run.oci.seccomp_bpf_data replaces its seccomp filter, so "
			"nothing would confine a host socket: take it out of the image or the "
			"container");

	handover->id = strdup(id);
	handover->metadata = strdup(json_text(root, "metadata"));
	if (!handover->id || !handover->metadata || !handover->bundle)
		return unreadable(handover, -ENOMEM);

	int traps = traps_cut_word(handover->metadata, &handover->failure);
	if (traps < 0)
		return -EPROTO;
	handover->traps = traps;
	return pick_notify_fd(handover, json_get(root, "fds"));
}

static int parse(struct b4ns_handover *handover)
{
	cleanup_json cJSON *root = cJSON_ParseWithLength(handover->text, handover->length);

	if (!root)
		return malformed(handover, "it is not valid JSON");
	return interpret(handover, root);
}

int b4ns_handover_read(struct b4ns_handover *handover, int connection, struct b4ns_error *error)
{
	if (handover->result == 0) {
		int r = receive(handover, connection);

		handover->result = r == 1 ? parse(handover) : r;
		if (handover->result != 0)
			drop_input(handover);
	}
	if (handover->result < 0 && error)
		*error = handover->failure;
	return handover->result;
}

const char *b4ns_handover_id(const struct b4ns_handover *handover)
{
	return handover->result == 1 ? handover->id : NULL;
}

pid_t b4ns_handover_pid(const struct b4ns_handover *handover)
{
	return handover->pid;
}

unsigned b4ns_handover_traps(const struct b4ns_handover *handover)
{
	return handover->traps;
}

const char *b4ns_handover_bundle(const struct b4ns_handover *handover)
{
	return handover->bundle ? handover->bundle : "";
}

const char *b4ns_handover_metadata(const struct b4ns_handover *handover)
{
	return handover->metadata ? handover->metadata : "";
}

int b4ns_handover_take_fd(struct b4ns_handover *handover)
{
	return handover->notify_fd < 0 ? -EBADF : take_fd(&handover->notify_fd);
}
