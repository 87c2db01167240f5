/* SPDX-License-Identifier: MIT */
/* The allowlist's program is caught on its way to the kernel, and run on every number. */
#include <string.h>
#include <unistd.h>

#include "bpf.h"

static struct program caught;

__attribute__((unused)) static long catch_program(const struct sock_fprog *program)
{
	caught.length = program->len;
	memcpy(caught.code, program->filter, program->len * sizeof(*program->filter));
	return 0;
}

#define syscall(number, operation, flags, ...) catch_program(__VA_ARGS__)
#include "base/allowlist.c" /* NOLINT(bugprone-suspicious-include) */

#ifdef ALLOWLIST_ARCH
static bool has(const uint16_t *calls, size_t count, int number)
{
	while (count--)
		if (calls[count] == number)
			return true;
	return false;
}

static bool allows(uint32_t arch, int number)
{
	bool cacheable;
	uint32_t action = bpf_run(&caught, &(struct call){ .data = { number, arch } }, &cacheable);

	assert_true(cacheable);
	assert_true(action == SECCOMP_RET_ALLOW || action == (SECCOMP_RET_ERRNO | ENOSYS));
	return action == SECCOMP_RET_ALLOW;
}

static void list_allows_its_calls_and_no_other(void **state)
{
	uint16_t calls[90];

	(void)state;
	for (size_t count = 0; count <= ARRAY_SIZE(calls); count++) {
		for (size_t i = 0; i < count; i++)
			calls[i] = (NUMBERS - 1 + i * count) % NUMBERS;
		assert_int_equal(allowlist_enter(calls, count), 0);
		for (int n = -1; n < 2 * NUMBERS; n++) {
			assert_int_equal(allows(ALLOWLIST_ARCH, n),
					 has(calls, count, n) || has(basic, ARRAY_SIZE(basic), n));
			assert_false(allows(ALLOWLIST_ARCH, n | 0x40000000)); /* x32 */
			assert_false(allows(AUDIT_ARCH_I386, n));
		}
	}
}
#else
static void list_is_off_in_this_build(void **state)
{
	(void)state;
	assert_int_equal(allowlist_enter(NULL, 0), 0);
	assert_int_equal(caught.length, 0);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef ALLOWLIST_ARCH
		cmocka_unit_test(list_allows_its_calls_and_no_other),
#else
		cmocka_unit_test(list_is_off_in_this_build),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
