/* SPDX-License-Identifier: MIT */
/*
 * Replacing the old socket's other numbers in the caller's descriptor table.
 *
 * The search takes time in proportion to the table, so it goes on only while the old socket
 * exists. To know that, we close our copy and watch the socket with the liveness epoll: a set
 * holds no reference to its files, and the kernel removes a file from it when the file is freed.
 */
#pragma once

#include "switch.h"

/* Closes op->old, and puts op->new behind each number that still has it. */
int duplicates_replace(struct b4ns_switch *sw, struct switch_op *op);

/* The same, if op->new comes from a switch that a signal interrupted. op->old is not used. */
int duplicates_resume(struct b4ns_switch *sw, struct switch_op op);
