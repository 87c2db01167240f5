/* SPDX-License-Identifier: MIT */
/* The worker's allowlist, as compiled by the build, is run on every system call number. */
#include "base/allowlist.h"
#include "base/file.h"
#include "bpf.h"

#define X32_BIT 0x40000000

extern const struct sock_fprog worker_allowlist;

static struct program compiled;

/* The names in the list's file, separated by spaces. */
static char *read_names(void)
{
	char *text = NULL;
	bool in_comment = false;
	int length = file_read_text(LIST_PATH, 65536, &text);

	assert_true(length > 0);
	for (int i = 0; i < length; i++) {
		in_comment = text[i] == '#' || (in_comment && text[i] != '\n');
		if (in_comment || text[i] == '\n')
			text[i] = ' ';
	}
	return text;
}

static bool allows(uint32_t arch, int number)
{
	const struct call call = { .data = { .nr = number, .arch = arch } };
	bool cacheable;
	uint32_t action = bpf_run(&compiled, &call, &cacheable);

	assert_true(cacheable);
	assert_true(action == SECCOMP_RET_ALLOW || action == (SECCOMP_RET_ERRNO | ENOSYS));
	return action == SECCOMP_RET_ALLOW;
}

TEST(list_allows_its_calls_and_no_other)
{
	cleanup_free char *names = read_names();
	uint32_t arch = seccomp_arch_native();

	compiled.length = worker_allowlist.len;
	memcpy(compiled.code, worker_allowlist.filter, compiled.length * sizeof(*compiled.code));
	for (int number = -1; number < 1024; number++) {
		cleanup_free char *name = seccomp_syscall_resolve_num_arch(arch, number);
		bool listed = name && (is_one_of(name, names) || is_one_of(name, ALLOWLIST_COMMON));

		expect(allows(arch, number) == listed, "system call %d", number);
		assert_false(allows(arch, number | X32_BIT));
		assert_false(allows(SCMP_ARCH_X86, number));
		assert_false(allows(SCMP_ARCH_ARM, number));
	}
}

TEST(list_is_off_in_this_build)
{
	assert_null(worker_allowlist.filter);
	assert_int_equal(allowlist_enter(&worker_allowlist), 0);
}

int main(void)
{
	const struct CMUnitTest on[] = { cmocka_unit_test(list_allows_its_calls_and_no_other) };
	const struct CMUnitTest off[] = { cmocka_unit_test(list_is_off_in_this_build) };

	return LISTS_ARE_ON ? cmocka_run_group_tests(on, NULL, NULL)
			    : cmocka_run_group_tests(off, NULL, NULL);
}
