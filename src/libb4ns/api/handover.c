/* SPDX-License-Identifier: MIT */
/*
 * The container process state of the OCI runtime specification: one JSON
 * object and its descriptors. It has no length and the sender may keep the
 * connection open, so its end is found by counting brackets.
 */
#include <cJSON.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "filter/traps.h"
#include "switch/notify.h"

#define FIRST_ROOM 4096
#define MAX_BYTES (1 << 20)
#define MAX_DEPTH 32

struct b4ns_handover {
	char *text;
	size_t length, room;
	unsigned depth;
	bool in_string, escaped;
	int fds[FDPASS_MAX];
	size_t fd_count;

	int result; /* of b4ns_handover_read, once that is not 0 */
	struct b4ns_error failure;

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

static int malformed(struct b4ns_handover *handover, const char *why)
{
	return error_set(&handover->failure, -EPROTO,
			 "malformed hand-over: %s (only an OCI runtime should connect here)", why);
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

/* Takes in count new bytes of the text, or those up to the object's end. 1 at that end. */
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

static int make_room(struct b4ns_handover *handover)
{
	size_t room = handover->room ? 2 * handover->room : FIRST_ROOM;
	char *text;

	if (room > MAX_BYTES)
		return error_set(&handover->failure, -EMSGSIZE,
				 "the hand-over is larger than 1 MiB: give the container fewer or "
				 "shorter annotations");
	text = realloc(handover->text, room);
	if (!text)
		return unreadable(handover, -ENOMEM);
	handover->text = text;
	handover->room = room;
	return 0;
}

/* 1 once the text is a whole object, 0 if more is to come. */
static int receive(struct b4ns_handover *handover, int connection)
{
	int r = check_peer(handover, connection);

	while (r == 0) {
		size_t count = ARRAY_SIZE(handover->fds) - handover->fd_count;

		if (handover->length == handover->room && (r = make_room(handover)) < 0)
			return r;
		r = fdpass_receive(connection, handover->text + handover->length,
				   handover->room - handover->length,
				   handover->fds + handover->fd_count, &count, MSG_DONTWAIT);
		handover->fd_count += count;
		if (r == -EAGAIN)
			return 0;
		if (r == -EMFILE)
			return malformed(handover, "it has more descriptors than can be taken");
		if (r < 0)
			return unreadable(handover, r);
		if (r == 0 && handover->length == 0)
			return error_set(&handover->failure, -ENODATA,
					 "the peer left without a hand-over");
		r = r ? scan(handover, r) : malformed(handover, "it ends inside its JSON");
	}
	return r;
}

static const cJSON *member(const cJSON *object, const char *name)
{
	return cJSON_GetObjectItemCaseSensitive(object, name);
}

/* 0 unless it is a positive integer. */
static pid_t pid_member(const cJSON *object)
{
	const cJSON *pid = member(object, "pid");

	if (!cJSON_IsNumber(pid) || pid->valueint <= 0 || pid->valuedouble != pid->valueint)
		return 0;
	return pid->valueint;
}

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
	const cJSON *state = member(root, "state"), *metadata = member(root, "metadata");
	const char *id = cJSON_GetStringValue(member(state, "id"));
	int traps;

	if (!id || !*id)
		return malformed(handover, "it has no state.id");
	/* On an exec, runc's state.pid is the container's first process. crun 1.8 sends 0 twice. */
	handover->pid = pid_member(state) ?: pid_member(root);
	handover->bundle = strdup(cJSON_GetStringValue(member(state, "bundle")) ?: "");
	if (metadata && !cJSON_IsString(metadata) && !cJSON_IsNull(metadata))
		return malformed(handover, "its metadata is not a string");

	/*
	 * crun loads this in place of the profile and keeps its metadata, and an image can
	 * set it.
	 */
	if (member(member(state, "annotations"), "run.oci.seccomp_bpf_data"))
		return error_set(
			&handover->failure, -EPROTO,
			"the annotation run.oci.seccomp_bpf_data replaces its seccomp filter, so "
			"nothing would confine a host socket: take it out of the image or the "
			"container");

	handover->id = strdup(id);
	handover->metadata = strdup(cJSON_GetStringValue(metadata) ?: "");
	if (!handover->id || !handover->metadata || !handover->bundle)
		return unreadable(handover, -ENOMEM);
	traps = traps_cut_word(handover->metadata, &handover->failure);
	if (traps < 0)
		return -EPROTO;
	handover->traps = traps;
	return pick_notify_fd(handover, member(root, "fds"));
}

static int parse(struct b4ns_handover *handover)
{
	cJSON *root = cJSON_ParseWithLength(handover->text, handover->length);
	int r = root ? interpret(handover, root) : malformed(handover, "it is not valid JSON");

	cJSON_Delete(root);
	return r;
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
	return handover->id;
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
	return handover->bundle ?: "";
}

const char *b4ns_handover_metadata(const struct b4ns_handover *handover)
{
	return handover->metadata ?: "";
}

int b4ns_handover_take_fd(struct b4ns_handover *handover)
{
	return handover->notify_fd < 0 ? -EBADF : take_fd(&handover->notify_fd);
}
