/* SPDX-License-Identifier: MIT */
/* A trace, through all of b4nsctl analyze. The report is plain text, and a failure has none. */
#include <ctype.h>

#include "fuzz.h"
#include "subcommands.h"

void prepare(void)
{
	assert(freopen("report", "a+", stdout));
}

void fuzz(char *input, size_t size)
{
	char *argv[] = { "analyze", "-p8080:80", "--deny=203.0.113.0/24", "trace", NULL };
	cleanup_close int report = open(put_file("report", "", 0), O_RDONLY);
	char text[1 << 16];

	put_file("trace", input, size);

	int status = analyze_main(argv);
	ssize_t length = read(report, text, sizeof(text));

	assert(status == EXIT_SUCCESS ? length > 0 : length == 0);
	while (length--)
		assert(isprint((unsigned char)text[length]) || text[length] == '\n');
}
