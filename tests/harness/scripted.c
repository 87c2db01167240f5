/* SPDX-License-Identifier: MIT */
/* Stands in for a helper, which cannot be a script itself: a worker executes it by a descriptor. */
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const char *script = getenv("SCRIPT");

	(void)argc;
	if (script)
		execv(script, argv);
	return EXIT_FAILURE;
}
