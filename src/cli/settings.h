/* SPDX-License-Identifier: MIT */
/*
 * The policy flags that this process has been given, in order, so that their
 * files can be read again. A worker inherits its parent's, and adds its own.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

/* b4ns_policy_set, and a record of it. name must last, and value is not NULL. */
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

/* Once the last flag is in: refuses what b4ns_policy_reserve would, but takes no port. */
int settings_check(const struct b4ns_policy *policy, struct b4ns_error *error);

/* Whether the flag's meaning depends on the working directory. */
bool setting_is_relative(const char *name, const char *value);

/* Without a --config, there is nothing to reload. */
bool settings_have_file(void);

/* Puts a new policy to use. Only on success does it become the callee's. */
typedef int settings_adopter(void *data, struct b4ns_policy *fresh, struct b4ns_error *error);

/* From now on, children keep the text of each reload where later children find it. */
int settings_share(void);
/* Has the policy of an earlier child's last reload adopted, if there was one. */
int settings_restore(settings_adopter *adopt, void *data, struct b4ns_error *error);

/*
 * Builds the policy anew, has it adopted, and logs how that went. `running` has
 * the ports and --udp that are in use. Returns whether it did not fail.
 */
bool settings_reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data);
