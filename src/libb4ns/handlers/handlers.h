/* SPDX-License-Identifier: MIT */
/* One handler for each trapped system call. api/dispatch.c has the table. */
#pragma once

#include "request/call.h"

call_handler handle_connect;
call_handler handle_bind;
call_handler handle_listen;
call_handler handle_accept;
call_handler handle_setsockopt;
call_handler handle_getsockopt;
call_handler handle_getsockname;
call_handler handle_getpeername;
call_handler handle_socket;
call_handler handle_dup;
call_handler handle_epoll_create;
call_handler handle_clone_files;
call_handler handle_landlock_create_ruleset;
