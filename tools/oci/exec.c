/* SPDX-License-Identifier: MIT */
#include "exec.h"

#include "base/cleanup.h"
#include "bundle.h"
#include "cli/log.h"
#include "engine/netns_members.h"

int exec_check(const struct call *call, struct b4ns_error *error)
{
	cleanup_free char *text = NULL;

	/* Engines describe the process in a file. One that cannot be read fails in the runtime. */
	if (!call->process || bundle_read_file(call->process, &text) < 0)
		return 0;

	cleanup_json cJSON *process = cJSON_Parse(text);

	if (process_has_capability(process, "CAP_NET_ADMIN") &&
	    netns_members_have_firewall(call->exec_id))
		return describe_failure(
			error, -EPERM,
			"--allow and --deny would not hold, as this process would have "
			"CAP_NET_ADMIN, and could remove their firewall: leave out "
			"--privileged");
	return 0;
}
