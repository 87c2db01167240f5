/* SPDX-License-Identifier: MIT */
#include "inject.h"

#include <cJSON.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* No call of the library makes this many that fail, unless it is in a loop. */
#define SPIN 2000

enum kind {
	ALLOCATES,	     /* NULL */
	MAKES,		     /* -1, and is part of a shortage */
	RETURNS_ERRNO,	     /* as posix_spawn does */
	RETURNS_MINUS_ERRNO, /* as libseccomp does */
	ASKS,		     /* -1 */
	READS,		     /* 0 */
	RELEASES,	     /* -1, but takes effect, as close does on Linux */
};

typedef long function(long, ...);

struct fault *fault;
bool in_library;
long mapped_bytes;
static bool in_nshelper;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
extern const char __executable_start[];

void inject_init(void)
{
	fault = mmap(NULL, sizeof(*fault), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (fault == MAP_FAILED)
		err(1, "mmap");
	cJSON_InitHooks(&(cJSON_Hooks){ malloc, free });
}

void inject_relent(void)
{
	if (fault->mode == FAULT_ONWARDS && fault->hits)
		fault->mode = FAULT_NONE;
}

#define IS(function) (strcmp(name, #function) == 0)

static enum kind refine(const char *name, enum kind kind, const long *args)
{
	if ((IS(fcntl64) && ((int)args[1] == F_DUPFD || (int)args[1] == F_DUPFD_CLOEXEC)) ||
	    (IS(syscall) && (args[0] == SYS_pidfd_open || args[0] == SYS_pidfd_getfd ||
			     args[0] == SYS_openat2 || args[0] == SYS_clone)))
		return MAKES;
	return IS(epoll_ctl) && (int)args[1] == EPOLL_CTL_DEL ? RELEASES : kind;
}

static bool is_due(const char *name, enum kind kind, const long *args)
{
	if (fault->mode >= FAULT_LIE)
		return !strcmp(name, fault->function) &&
		       (!fault->n || (int)fault->n == (int)args[1]);
	if (fault->mode == FAULT_NONE || IS(free) ||
	    in_nshelper != (fault->mode == FAULT_NSHELPER) ||
	    (fault->mode == FAULT_SHORTAGE && kind > MAKES))
		return false;
	return ++fault->calls == fault->n ||
	       (fault->hits && (fault->mode == FAULT_ONWARDS || fault->mode == FAULT_SHORTAGE));
}

static long fail(const char *name, enum kind kind)
{
	errno = kind == MAKES && !IS(asprintf) && !IS(mmap64) && !IS(clone) ? EMFILE : ENOMEM;
	if (kind == RETURNS_ERRNO || kind == RETURNS_MINUS_ERRNO)
		return kind == RETURNS_ERRNO ? errno : -errno;
	return kind == ALLOCATES || kind == READS ? 0 : -1;
}

static long pass(const char *name, function *real, const long *args)
{
	long result = real(args[0], args[1], args[2], args[3], args[4], args[5]);

	in_nshelper |= IS(syscall) && args[0] == SYS_clone && result == 0;
	if (IS(mmap64) && result != -1)
		mapped_bytes += args[1];
	if (IS(munmap))
		mapped_bytes -= args[1];
	return result;
}

static long read_from_directory(function *real, const long *args)
{
	FILE *file = (FILE *)args[3]; /* NOLINT(performance-no-int-to-ptr) */

	in_library = false;
	cleanup_close int directory = open("/", O_RDONLY);
	dup2(directory, fileno(file));
	close_fd(&directory);
	in_library = true;
	return real(args[0], args[1], args[2], file);
}

static long intercept(const char *name, enum kind kind, function *real, const long *args,
		      const char *caller)
{
	kind = refine(name, kind, args);
	if (in_library && IS(poll) && args[1] == 0) {
		fault->effective--;
		inject_relent();
		return 0; /* the sleep itself would only slow the tests */
	}
	if (!in_library || !is_due(name, kind, args))
		return pass(name, real, args);
	fault->effective += !fault->hits || kind != RELEASES;
	if (fault->hits++ == 0)
		snprintf(fault->first, sizeof(fault->first), "%s(%d,%d,%d)@%#tx", name,
			 (int)args[0], (int)args[1], (int)args[2], caller - __executable_start - 1);
	if (fault->mode == FAULT_CRASH)
		raise(SIGKILL);
	if (fault->hits > SPIN) {
		fault->spun = true;
		fault->mode = FAULT_NONE;
	}
	if (fault->mode == FAULT_LIE)
		return 0;
	if (IS(fread)) /* ferror must agree, so the read behind it is made to fail */
		return read_from_directory(real, args);
	if (kind == RELEASES)
		pass(name, real, args);
	return fail(name, kind);
}

/* Every one of them takes at most six integers or pointers, which travel in the same registers. */
#define WRAP(name, kind)                                                                           \
	function __real_##name;                                                                    \
	long __wrap_##name(long a, long b, long c, long d, long e, long f);                        \
	long __wrap_##name(long a, long b, long c, long d, long e, long f)                         \
	{                                                                                          \
		return intercept(#name, kind, __real_##name, (long[]){ a, b, c, d, e, f },         \
				 __builtin_return_address(0));                                     \
	}

WRAPPERS
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
