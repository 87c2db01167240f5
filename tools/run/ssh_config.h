/* SPDX-License-Identifier: MIT */
#pragma once

struct ssh_file;

/* Reads ssh's configuration files, or returns NULL. Call it while their owners can be told. */
struct ssh_file *ssh_config_read(void);

/* In the new user namespace: covers those of root with copies. A failure is a warning. */
void ssh_config_cover(const struct ssh_file *files);

void ssh_config_free(struct ssh_file *files);
