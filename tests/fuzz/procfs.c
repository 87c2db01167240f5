/* SPDX-License-Identifier: MIT */
/* fdinfo and status. A process chooses its name, and cannot forge a later field by that. */
#include "fuzz.h"
#include "nshelper/identity.c" /* NOLINT(bugprone-suspicious-include): its parser is static */

static void check_own_name(const char *name)
{
	cleanup_close int file = proc_open(getpid(), O_RDONLY, "status");
	cleanup_free char *status = NULL;
	uint64_t pid;
	uint32_t uids[5];

	assert(prctl(PR_SET_NAME, name) == 0 && proc_read_all(file, &status) == 0);
	assert(proc_number(status, "\nTgid:", 10, &pid) && pid == (uint64_t)getpid());
	assert(parse_ids(status, "\nUid:", uids, ARRAY_SIZE(uids)) == 4 && uids[0] == getuid());
}

void fuzz(char *input, size_t size)
{
	cleanup_close int file = open(put_file("fdinfo", input, size), O_RDONLY);
	cleanup_free char *text = NULL;
	struct epoll_line line;
	struct fdinfo whole, head;
	uint32_t ids[4];

	assert(proc_read_all(file, &text) == 0 && !memcmp(text, input, size + 1));
	if (fdinfo_read(file, &head) == 0)
		assert(fdinfo_parse(input, &whole) && whole.flags == head.flags &&
		       whole.mount == head.mount);
	for (const char *at = input, *last = at; epoll_line_next(&at, &line); last = at)
		assert(at > last && at <= input + size);
	if (parse_ids(input, "\nGroups:", ids, ARRAY_SIZE(ids)) && input[strlen(input) - 1] == '\n')
		assert(same_line(input, text, "\nGroups:"));
	check_own_name(input);
}
