/* SPDX-License-Identifier: MIT */
/* b4nsctl's subcommands. Each gets argv from its own name on, and returns the exit status. */
#pragma once

int check_main(char **argv);
int enable_main(char **argv);
int disable_main(char **argv);
int status_main(char **argv);
int trace_main(char **argv);
int analyze_main(char **argv);
