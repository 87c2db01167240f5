/* SPDX-License-Identifier: MIT */
#include "nerdctl.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/socket.h>

#include "supervisor.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "base/json.h"
#include "cli/log.h"

#define NOTIFY "SCMP_ACT_NOTIFY"

/* 1 for b4nsd, 0 if no daemon listens, and -EPROTO for another. */
static int identify_daemon(void)
{
	static const char request[] = "GET /v1/bypass HTTP/1.0\r\n\r\n";
	cleanup_close int sock = book_connect("bypass4netnsd.sock");
	char head[512] = "";

	if (sock < 0)
		return 0;
	if (fdpass_send(sock, request, strlen(request), NULL, 0) >= 0)
		recv(sock, head, sizeof(head) - 1, MSG_WAITALL);
	return strstr(head, "\r\nServer: b4nsd\r\n") ? 1 : -EPROTO;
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

static bool reports_only_its_calls(const cJSON *profile)
{
	static const char *const calls[] = { "bind",  "close", "connect",    "setsockopt",
					     "fcntl", "_exit", "exit_group", "getpeername" };
	const cJSON *rule, *name;
	bool any = false;

	cJSON_ArrayForEach (rule, json_get(profile, "syscalls")) {
		if (strcmp(json_text(rule, "action"), NOTIFY) != 0)
			continue;
		cJSON_ArrayForEach (name, json_get(rule, "names")) {
			size_t i = 0;

			while (i < ARRAY_SIZE(calls) &&
			       strcmp(cJSON_GetStringValue(name) ?: "", calls[i]) != 0)
				i++;
			if (i == ARRAY_SIZE(calls))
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

	if (fnmatch("/*bypass4netns*.sock", listener, 0) != 0 || !reports_only_its_calls(json))
		return 0;

	int daemon = identify_daemon();

	if (daemon < 0)
		return describe_failure(
			error, daemon,
			"nerdctl gives this container to a bypass4netnsd that is not b4ns's, or is "
			"older than b4ns-oci: start b4nsd in its place, or leave out the "
			"annotation "
			"nerdctl/bypass4netns");
	if (daemon && !(result->listener = strdup(listener)))
		return describe_failure(error, -ENOMEM, "%m");
	result->base = remove_listener(json);
	return result->base ? 0 : describe_failure(error, -ENOMEM, "%m");
}

void nerdctl_clear(struct nerdctl_profile *profile)
{
	free(profile->base);
	free(profile->listener);
}
