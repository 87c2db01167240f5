/* SPDX-License-Identifier: MIT */
/* Makes the library's calls to libc fail. The linker's --wrap sends them here. */
#pragma once

#include <stdbool.h>

enum fault_mode {
	FAULT_NONE,
	FAULT_ONCE,	/* the nth call */
	FAULT_ONWARDS,	/* all from the nth, until the library sleeps or gives up */
	FAULT_SHORTAGE, /* of those that make memory or a descriptor, all from the nth */
	FAULT_NSHELPER, /* the nth call of a nshelper, which has a count of its own */
	/* For the controls. Each call of `function`, with n or any as its second argument: */
	FAULT_LIE,   /* is not made, and succeeds */
	FAULT_CRASH, /* ends the process */
};

/* In memory that forked children share. */
struct fault {
	enum fault_mode mode;
	long n;
	char function[32];
	long calls, hits;
	long effective; /* hits, without later ones that released or were made again */
	bool spun;
	char first[96]; /* the first call that failed, and its caller's address for addr2line */
};

extern struct fault *fault;
/* Whether the library is running. Other calls are left alone. */
extern bool in_library;
extern long mapped_bytes;

void inject_init(void);
/* Time has passed, which ends FAULT_ONWARDS. */
void inject_relent(void);

#define LIBRARY(call)                                                                              \
	({                                                                                         \
		in_library = true;                                                                 \
		int result_ = (call);                                                              \
		in_library = false;                                                                \
		result_;                                                                           \
	})
