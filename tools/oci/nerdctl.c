/* SPDX-License-Identifier: MIT */
/* Recognises the profile that nerdctl writes for bypass4netns, and takes its listener out. */
#include "nerdctl.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/json.h"
#include "cli/log.h"
#include "supervisor.h"

#define NOTIFY "SCMP_ACT_NOTIFY"

enum daemon_kind {
	DAEMON_NONE,
	DAEMON_B4NSD,
	DAEMON_FOREIGN
};

static enum daemon_kind identify_daemon(void)
{
	static const char request[] = "GET /v1/bypass HTTP/1.0\r\n\r\n";
	cleanup_close int sock = connect_in_runtime_dir("bypass4netnsd.sock");
	char head[512] = "";

	if (sock < 0)
		return DAEMON_NONE;
	if (fdpass_send(sock, request, strlen(request), NULL, 0) >= 0)
		recv(sock, head, sizeof(head) - 1, MSG_WAITALL);
	return strstr(head, "\r\nServer: b4nsd\r\n") ? DAEMON_B4NSD : DAEMON_FOREIGN;
}

/* bypass4netns lets the kernel run whatever it does not switch, so these calls were allowed. */
static char *remove_listener(cJSON *profile)
{
	cJSON *rule;

	cJSON_DeleteItemFromObjectCaseSensitive(profile, "listenerPath");
	cJSON_ArrayForEach (rule, json_get(profile, "syscalls"))
		if (!strcmp(json_text(rule, "action"), NOTIFY) &&
		    !json_set(rule, "action", cJSON_CreateString("SCMP_ACT_ALLOW")))
			return NULL;
	return cJSON_PrintUnformatted(profile);
}

static bool is_trapped_by_bypass4netns(const char *name)
{
	static const char *const calls[] = { "bind",  "close", "connect",    "setsockopt",
					     "fcntl", "_exit", "exit_group", "getpeername" };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (strcmp(name, calls[i]) == 0)
			return true;
	return false;
}

/* Whether the profile traps some of those calls, and no other. */
static bool traps_like_bypass4netns(const cJSON *profile)
{
	const cJSON *rule, *name;
	bool any = false;

	cJSON_ArrayForEach (rule, json_get(profile, "syscalls")) {
		if (strcmp(json_text(rule, "action"), NOTIFY) != 0)
			continue;
		cJSON_ArrayForEach (name, json_get(rule, "names")) {
			if (!is_trapped_by_bypass4netns(cJSON_GetStringValue(name) ?: ""))
				return false;
			any = true;
		}
	}
	return any;
}

int nerdctl_read_profile(struct nerdctl_profile *result, const char *profile,
			 struct b4ns_error *error)
{
	cleanup_json cJSON *json = cJSON_Parse(profile);
	const char *listener = json_text(json, "listenerPath");

	if (fnmatch("/*bypass4netns*.sock", listener, 0) != 0 || !traps_like_bypass4netns(json))
		return 0;

	enum daemon_kind daemon = identify_daemon();

	if (daemon == DAEMON_FOREIGN)
		return error_set(
			error, -EPROTO,
			"nerdctl gives this container to a bypass4netnsd that is not b4ns's, or is "
			"older than b4ns-oci: start b4nsd in its place, or leave out the "
			"annotation nerdctl/bypass4netns");
	if (daemon == DAEMON_B4NSD) {
		result->listener = strdup(listener);
		if (!result->listener)
			return error_set(error, -ENOMEM, "%m");
	}
	result->base = remove_listener(json);
	return result->base ? 0 : error_set(error, -ENOMEM, "%m");
}

void nerdctl_clear(struct nerdctl_profile *profile)
{
	free(profile->base);
	free(profile->listener);
}
