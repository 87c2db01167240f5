/* SPDX-License-Identifier: MIT */
/*
 * Runs during the build: has libseccomp compile a .syscalls file, and prints the program as C.
 * See src/base/allowlist.h.
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/allowlist.h"

#define BINARY_TREE 2 /* a value of SCMP_FLTATR_CTL_OPTIMIZE */

static void check(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "libseccomp refuses %s: %s", what, strerror(-result));
}

static scmp_filter_ctx new_filter(uint32_t arch)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));

	if (!filter)
		errx(EXIT_FAILURE, "libseccomp cannot make a filter");
	if (arch != seccomp_arch_native()) {
		check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "to drop its architecture");
		check(seccomp_arch_add(filter, arch), "the architecture");
	}
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)),
	      "ENOSYS for other architectures");
	/* On loading a program, the kernel runs it for every system call number to fill a cache. */
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE), "a binary tree");
	return filter;
}

static void allow_ip_sockets(scmp_filter_ctx filter)
{
	static const int families[] = { AF_INET, AF_INET6 };

	for (size_t i = 0; i < sizeof(families) / sizeof(families[0]); i++)
		check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
				       SCMP_A0(SCMP_CMP_EQ, families[i], 0)),
		      ALLOWLIST_IP_SOCKETS);
}

static void allow_name(scmp_filter_ctx filter, uint32_t arch, const char *name, const char *path)
{
	int number = seccomp_syscall_resolve_name(name);

	if (number == __NR_SCMP_ERROR)
		errx(EXIT_FAILURE, "%s: libseccomp knows no system call '%s'", path, name);
	/* A negative number stands for a call that this architecture lacks. */
	if (seccomp_syscall_resolve_name_arch(arch, name) >= 0)
		check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0), name);
}

static void allow_line(scmp_filter_ctx filter, uint32_t arch, char *line, const char *path)
{
	line[strcspn(line, "#")] = '\0';
	for (char *name, *rest = line; (name = strtok_r(rest, " \t\r\n", &rest));) {
		if (strcmp(name, ALLOWLIST_IP_SOCKETS) == 0)
			allow_ip_sockets(filter);
		else
			allow_name(filter, arch, name, path);
	}
}

static void allow_file(scmp_filter_ctx filter, uint32_t arch, const char *path)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	size_t size = 0;

	if (!file)
		err(EXIT_FAILURE, "cannot open %s", path);
	while (getline(&line, &size, file) >= 0)
		allow_line(filter, arch, line, path);
	if (ferror(file))
		err(EXIT_FAILURE, "cannot read %s", path);
	free(line);
	fclose(file);
}

/* libseccomp exports in the target's byte order, which is little-endian wherever lists are on. */
static void print_instructions(scmp_filter_ctx filter)
{
	FILE *exported = tmpfile();
	struct sock_filter instruction;

	if (!exported)
		err(EXIT_FAILURE, "cannot make a temporary file");
	check(seccomp_export_bpf(filter, fileno(exported)), "to export the filter");
	rewind(exported);
	while (fread(&instruction, sizeof(instruction), 1, exported) == 1)
		printf("\t{ %#x, %u, %u, %#x },\n", le16toh(instruction.code), instruction.jt,
		       instruction.jf, le32toh(instruction.k));
	fclose(exported);
}

static void print_program(const char *arch_name, const char *symbol, const char *path)
{
	uint32_t arch = seccomp_arch_resolve_name(arch_name);
	char common[] = ALLOWLIST_COMMON;

	if (!arch)
		errx(EXIT_FAILURE, "libseccomp knows no architecture '%s'", arch_name);

	scmp_filter_ctx filter = new_filter(arch);

	allow_line(filter, arch, common, "ALLOWLIST_COMMON");
	allow_file(filter, arch, path);
	puts("static const struct sock_filter code[] = {");
	print_instructions(filter);
	puts("};");
	printf("const struct sock_fprog %s = {\n"
	       "\tsizeof(code) / sizeof(code[0]), (struct sock_filter *)code\n"
	       "};\n",
	       symbol);
	seccomp_release(filter);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: compile-allowlist ARCHITECTURE|none SYMBOL FILE.syscalls");

	const char *arch_name = argv[1], *symbol = argv[2], *path = argv[3];

	puts("/* Generated from a .syscalls file. */\n#include <linux/filter.h>");
	if (strcmp(arch_name, "none") == 0)
		printf("const struct sock_fprog %s = { 0 };\n", symbol);
	else
		print_program(arch_name, symbol, path);
	if (fflush(stdout) != 0)
		err(EXIT_FAILURE, "cannot write the program");
	return EXIT_SUCCESS;
}
