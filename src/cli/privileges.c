/* SPDX-License-Identifier: MIT */
/* Capabilities, through libcap. */
#include "privileges.h"

#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/cleanup.h"

static void free_caps(cap_t *caps)
{
	cap_free(*caps);
}

int privileges_keep(uint64_t effective, uint64_t spare)
{
	__attribute__((cleanup(free_caps))) cap_t had = cap_get_proc();
	__attribute__((cleanup(free_caps))) cap_t wanted = cap_init();

	if (!had || !wanted)
		return -ENOMEM;
	for (cap_value_t cap = 0; cap <= CAP_LAST_CAP; cap++) {
		const uint64_t bit = UINT64_C(1) << cap;
		cap_flag_value_t permitted = CAP_CLEAR;

		if ((effective | spare) & bit)
			cap_get_flag(had, cap, CAP_PERMITTED, &permitted);
		cap_set_flag(wanted, CAP_PERMITTED, 1, &cap, permitted);
		if (effective & bit)
			cap_set_flag(wanted, CAP_EFFECTIVE, 1, &cap, permitted);
	}
	/* Without no_new_privs, uid 0 would get everything back by executing a helper. */
	if (cap_set_proc(wanted) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	return or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}

int privileges_set_effective(uint64_t capabilities, bool effective)
{
	__attribute__((cleanup(free_caps))) cap_t caps = cap_get_proc();

	if (!caps)
		return -ENOMEM;
	for (cap_value_t cap = 0; cap <= CAP_LAST_CAP; cap++)
		if (capabilities & UINT64_C(1) << cap)
			cap_set_flag(caps, CAP_EFFECTIVE, 1, &cap, effective ? CAP_SET : CAP_CLEAR);
	return or_errno(cap_set_proc(caps));
}

int privileges_drop(void)
{
	/* For the memory and descriptors of other uids, and published ports below 1024. */
	const uint64_t worker = CAPABILITY(SYS_PTRACE) | CAPABILITY(NET_BIND_SERVICE);
	/* The library's namespace helper raises these to make a call as the caller would. */
	const uint64_t namespace_helper =
		CAPABILITY(SYS_ADMIN) | CAPABILITY(SYS_CHROOT) | CAPABILITY(SETUID) |
		CAPABILITY(SETGID) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(DAC_READ_SEARCH) |
		CAPABILITY(FOWNER) | CAPABILITY(NET_ADMIN) | CAPABILITY(NET_RAW) | CAPABILITY(KILL);

	return privileges_keep(worker, namespace_helper);
}
