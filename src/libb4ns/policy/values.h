/* SPDX-License-Identifier: MIT */
/*
 * Parsers for the parts of a flag's value. All modify the text that they are given.
 * Those that return `const char *` return NULL, or a static message that says what is wrong.
 */
#pragma once

#include "base/address.h"

/* The one message that stands for ENOMEM. Compare it by address. */
extern const char value_no_memory[];

char *value_trim(char *text);
/* Ends the text at its last separator and returns what follows, trimmed. NULL if it has none. */
char *value_cut_last(char *text, char separator);
/* What follows "unix:", or NULL. */
char *value_after_unix(char *text);

const char *value_bool(const char *text, bool *value);
/* PORT or FIRST-LAST. */
const char *value_ports(char *text, uint16_t *first, uint16_t *last);
/* The ADDR of ADDR:PORT, which is in brackets if it is IPv6. */
const char *value_ip(char *text, struct in6_addr *ip);
/* ADDR:PORT. */
const char *value_address(char *text, struct address *address);
/* ADDR or ADDR/BITS. */
const char *value_subnet(char *text, struct subnet *subnet);

enum path_rule {
	PATH_MAY_BE_RELATIVE,
	PATH_MUST_BE_ABSOLUTE
};

/*
 * Makes a socket's path absolute, and resolves as much of its directory as exists. *linked
 * tells whether that followed a symbolic link. *path, to be freed, is set only on success.
 */
const char *value_path(char *text, enum path_rule rule, char **path, bool *linked);
