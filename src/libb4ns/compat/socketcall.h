/* SPDX-License-Identifier: MIT */
/*
 * socketcall, through which i386 programs make every socket call. Only the kind of call is in a
 * register. Its arguments are in memory, where seccomp cannot see them and where they can change
 * until the kernel reads them.
 */
#pragma once

#include "request/call.h"

/* Copies the arguments into the call, and goes on to the handler for its kind. */
call_handler handle_socketcall;
