/* SPDX-License-Identifier: MIT */
/* Podman 4.3 cannot append to a list, so the drop-in repeats each list that it adds to. */
#include "drop_in.h"

#include <locale.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/out_of_memory.h"
#include "toml.h"

static void put_item(FILE *file, const char *item)
{
	fputs("  ", file);
	toml_put_string(file, item);
	fputs(",\n", file);
}

static void put_items(FILE *file, const cJSON *items)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, items)
		put_item(file, item->valuestring);
}

static void put_list(FILE *file, const struct config *config, enum config_list index,
		     const char *first)
{
	fprintf(file, "%s = [\n", config->lists[index].key);
	put_item(file, first);
	put_items(file, config->lists[index].items);
	/* Otherwise an earlier file's attribute would put our item after that file's. */
	if (config->lists[index].appends)
		fputs("  {append = false},\n", file);
	fputs("]\n", file);
}

static void put_engine(FILE *file, const struct drop_in *drop_in)
{
	static const enum config_list abilities[] = { LIST_JSON, LIST_NO_CGROUPS };
	const struct config *config = drop_in->config;
	const struct path name = path_format(RUNTIME_PREFIX "%s", drop_in->runtime->kind);

	fprintf(file, "\n[engine]\nruntime = \"%s\"\n", name.text);
	if (drop_in->takes_ports)
		put_list(file, config, LIST_HELPERS, drop_in->setup->helpers.text);
	for (size_t i = 0; i < ARRAY_SIZE(abilities); i++)
		if (json_lists(config->lists[abilities[i]].items, drop_in->runtime->name))
			put_list(file, config, abilities[i], name.text);
}

/*
 * The runtime behind our name for one of runtime_kinds. Its path is "" if we define no such name.
 */
static struct runtime runtime_of(const struct drop_in *drop_in, size_t index)
{
	struct runtime runtime = { .kind = runtime_kinds[index], .name = runtime_kinds[index] };

	if (drop_in->runtime && drop_in->runtime->kind == runtime.kind)
		return *drop_in->runtime;
	if (drop_in->kept & 1U << index)
		runtime.path =
			path_read_link(setup_runtime_link(drop_in->setup, runtime.kind).text);
	return runtime;
}

static void put_names(FILE *file, const struct drop_in *drop_in)
{
	fputs("\n# If b4ns is removed, the link dangles, and Podman takes the second path.\n"
	      "[engine.runtimes]\n",
	      file);
	for (size_t i = 0; runtime_kinds[i]; i++) {
		const struct runtime runtime = runtime_of(drop_in, i);

		if (!*runtime.path.text)
			continue;
		fprintf(file, RUNTIME_PREFIX "%s = [\n", runtime.kind);
		put_item(file, setup_wrapper_link(drop_in->setup, runtime.kind).text);
		put_item(file, runtime.path.text);
		fputs("]\n", file);
	}
}

static void put_flags(FILE *file, const struct drop_in *drop_in)
{
	const char *header = "\n[engine.runtimes_flags]\n";

	for (size_t i = 0; runtime_kinds[i]; i++) {
		const struct runtime runtime = runtime_of(drop_in, i);
		const cJSON *flags = json_get(drop_in->config->runtimes_flags, runtime.name);

		if (!*runtime.path.text || !flags)
			continue;
		fprintf(file, "%s" RUNTIME_PREFIX "%s = [\n", header, runtime.kind);
		put_items(file, flags);
		fputs("]\n", file);
		header = "";
	}
}

int drop_in_format(const struct drop_in *drop_in, char **text, struct b4ns_error *error)
{
	size_t size;
	FILE *file = exit_if_null(open_memstream(text, &size));

	if (drop_in->runtime) {
		fputs("# Written by `b4nsctl enable podman`. Run that again after you change one "
		      "of\n"
		      "# these keys in another file. `b4nsctl disable podman` undoes it.\n",
		      file);
		put_engine(file, drop_in);
	} else {
		fputs("# Left by `b4nsctl disable podman`, for containers that remember the name.\n"
		      "# Run that again once they are removed.\n",
		      file);
	}
	put_names(file, drop_in);
	put_flags(file, drop_in);
	exit_if_null(fclose(file) == 0 ? *text : NULL);
	if (setlocale(LC_CTYPE, "C.UTF-8") && mbstowcs(NULL, *text, 0) == (size_t)-1)
		return error_set(error, -EILSEQ,
				 "the path of HOME, the runtime or a helper is not UTF-8, so "
				 "containers.conf cannot hold it");
	return 0;
}
