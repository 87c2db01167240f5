/* SPDX-License-Identifier: MIT */
/*
 * The pieces of a flag's value. These cut up the text that they are given.
 * Those that return a string return NULL, or what is wrong.
 */
#pragma once

#include "base/address.h"

extern const char value_no_memory[];

char *value_trim(char *text);
/* Cuts the text at its last separator, and returns what follows, or NULL. */
char *value_cut_last(char *text, char separator);
/* What follows "unix:", or NULL. */
char *value_after_unix(char *text);

const char *value_bool(const char *text, bool *value);
const char *value_ports(char *text, uint16_t *first, uint16_t *last);
/* An address that a port has followed, and so in brackets if it is IPv6. */
const char *value_ip(char *text, struct in6_addr *ip);
const char *value_address(char *text, struct address *address);
const char *value_subnet(char *text, struct subnet *subnet);
/*
 * Makes a socket's path absolute, and resolves as much of its directory as
 * exists. *linked tells whether that took a symbolic link.
 */
const char *value_path(char *text, bool may_be_relative, char **path, bool *linked);
