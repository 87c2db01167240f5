/* SPDX-License-Identifier: MIT */
#include "privileges.h"

#include <stdbool.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "cleanup.h"

static const struct {
	cap_value_t capability;
	bool effective;
} kept[] = {
	{ CAP_SYS_PTRACE, true },	/* the memory and descriptors of other uids */
	{ CAP_NET_BIND_SERVICE, true }, /* low published ports */
	/* The library's deputy process raises the rest, to act as a caller. */
	{ CAP_SYS_ADMIN },
	{ CAP_SYS_CHROOT },
	{ CAP_SETUID },
	{ CAP_SETGID },
	{ CAP_DAC_OVERRIDE },
	{ CAP_DAC_READ_SEARCH },
	{ CAP_FOWNER },
	{ CAP_NET_ADMIN },
	{ CAP_NET_RAW },
	{ CAP_KILL },
};

static void free_caps(cap_t *caps)
{
	cap_free(*caps);
}

int privileges_drop(void)
{
	__attribute__((cleanup(free_caps))) cap_t had = cap_get_proc();
	__attribute__((cleanup(free_caps))) cap_t wanted = cap_init();

	if (!had || !wanted)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		cap_flag_value_t permitted = CAP_CLEAR;

		cap_get_flag(had, kept[i].capability, CAP_PERMITTED, &permitted);
		cap_set_flag(wanted, CAP_PERMITTED, 1, &kept[i].capability, permitted);
		if (kept[i].effective)
			cap_set_flag(wanted, CAP_EFFECTIVE, 1, &kept[i].capability, permitted);
	}
	/* Without no_new_privs, uid 0 would get everything back by executing a helper. */
	if (cap_set_proc(wanted) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	return or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}
