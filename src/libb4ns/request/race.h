/* SPDX-License-Identifier: MIT */
/*
 * When the kernel may run a trapped call itself.
 *
 * After SECCOMP_USER_NOTIF_FLAG_CONTINUE the kernel looks up the descriptor and reads the address
 * again. If another task can put a host socket behind that number by then, and an address of its
 * choice in memory, our check was worth nothing.
 *
 * A Landlock layer that denied the container TCP would make the race harmless, but it changes
 * file operations. If it handles no right for files, it denies LANDLOCK_ACCESS_FS_REFER once the
 * program adds a layer that does. If it handles one, it forbids mount.
 */
#pragma once

#include "call.h"

/* After call_take_socket: whether the kernel can run the call without reaching a host socket. */
bool call_may_continue(const struct call *call);
