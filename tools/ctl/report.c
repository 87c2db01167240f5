/* SPDX-License-Identifier: MIT */
/* Printing a report. */
#include "report.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "cli/log.h"

static bool flag_json;

const struct flag report_flags[] = {
	{ .name = "json",
	  .kind = FLAG_BOOL,
	  .target = &flag_json,
	  .help = "print the report as JSON" },
	{ 0 },
};

int report_flush(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return log_failure(-errno, "cannot print the report: %m");
	return 0;
}

int report_print(const cJSON *report, void (*print_text)(const cJSON *report))
{
	if (flag_json) {
		cleanup_free char *json = cJSON_Print(report);

		puts(json);
	} else {
		print_text(report);
	}
	return report_flush();
}
