/* SPDX-License-Identifier: MIT */
#include "runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/helper_programs.h"

#define FEATURES_MAX (256 * 1024)

static cJSON *read_features(const char *runtime)
{
	cleanup_close int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
	cleanup_close int output = memfd_create("features", MFD_CLOEXEC);
	cleanup_free char *text = calloc(1, FEATURES_MAX + 1);

	if (input < 0 || output < 0 || !text)
		return NULL;

	pid_t pid = helper_start((const char *[]){ runtime, "features", NULL }, input, output);
	if (pid < 0)
		return NULL;
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	if (pread(output, text, FEATURES_MAX, 0) < 0)
		return NULL;
	/* A warning on standard error may come first. */
	return cJSON_Parse(strchrnul(text, '{'));
}

bool runtime_supports_seccomp_flag(const char *runtime, const char *flag)
{
	cleanup_json cJSON *features = read_features(runtime);
	const cJSON *seccomp = json_get(json_get(features, "linux"), "seccomp");

	/* Its knownFlags include those that the kernel or libseccomp lacks. */
	return json_lists(json_get(seccomp, "supportedFlags"), flag);
}
