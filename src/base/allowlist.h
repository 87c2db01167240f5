/* SPDX-License-Identifier: MIT */
/*
 * The system calls that one of our own processes may make. Any other fails with
 * ENOSYS, which a newer libc takes for an older kernel. A child inherits the
 * list, and can only narrow it. No rule looks at an argument, so the kernel
 * answers from its cache and never runs the program.
 */
#pragma once

#include <linux/audit.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define NO_CALL UINT16_MAX

/* An OLD call is one that newer architectures lack. Elsewhere the lists are off. */
#if defined(B4NS_INSTRUMENTED) || !defined(__LP64__) ||                                            \
	!(defined(__x86_64__) || defined(__AARCH64EL__))
#define SYS(name) NO_CALL
#define OLD(name) NO_CALL
#elif defined(__x86_64__)
#define ALLOWLIST_ARCH AUDIT_ARCH_X86_64
#define SYS(name) SYS_##name
#define OLD(name) SYS_##name
#else
#define ALLOWLIST_ARCH AUDIT_ARCH_AARCH64
#define SYS(name) SYS_##name
#define OLD(name) NO_CALL
#endif

/* Sets no_new_privs, and allows these and the few calls that every process needs. */
int allowlist_enter(const uint16_t *calls, size_t count);
