/* SPDX-License-Identifier: MIT */
/*
 * The policy flags that this process has been given, in order, so that their
 * files can be read again. A worker inherits its parent's, and adds its own.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"
#include "base/server_protocol.h"

/* b4ns_policy_new, with the defaults of the programs. Free it after a failure too. */
int settings_new_policy(struct b4ns_policy **policy);

/* b4ns_policy_set, and a record of it. name is not copied, and value is not NULL. */
int settings_apply(struct b4ns_policy *policy, const char *name, const char *value,
		   struct b4ns_error *error);

enum settings_file_need {
	SETTINGS_FILE_REQUIRED,
	SETTINGS_FILE_OPTIONAL, /* it holds no rules for as long as it does not exist */
};

/* The same for a --config file that containers share, which someone may be saving just now. */
int settings_apply_defaults(struct b4ns_policy *policy, const char *path,
			    enum settings_file_need need, struct b4ns_error *error);
/* b4ns_policy_end_defaults, and a record of it. */
int settings_end_defaults(struct b4ns_policy *policy, struct b4ns_error *error);

/*
 * In a server, whose working directory is the root: applies and records a setting that its runtime
 * has sent. The fields must last. After a failure, the policy is of no use.
 */
int settings_adopt(struct b4ns_policy *policy, const char *const fields[SETTING_FIELDS],
		   struct b4ns_error *error);

/* Once the last flag is in: refuses flags that contradict each other. */
int settings_check(const struct b4ns_policy *policy, struct b4ns_error *error);

/* Whether the flag's meaning depends on the working directory. */
bool setting_is_relative(const char *name, const char *value);

/* Without a --config, there is nothing to reload. */
bool settings_have_file(void);

/* Puts a new policy to use. It takes ownership only if it succeeds. */
typedef int settings_adopter(void *data, struct b4ns_policy *fresh, struct b4ns_error *error);

/* In a keeper: from now on, the text that a worker reloads outlives that worker. */
int settings_share(void);
/* In a new worker: rebuilds the policy of its predecessor's last reload, if any, for `adopt`. */
int settings_restore(settings_adopter *adopt, void *data, struct b4ns_error *error);

/*
 * Reads the files again, passes the new policy to `adopt`, and logs the outcome. `running`
 * has the ports and --udp that are in use. Returns false if the old rules stay after an error.
 */
bool settings_reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data);
