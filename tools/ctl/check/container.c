/* SPDX-License-Identifier: MIT */
/*
 * The container's process is b4nsctl itself, on mounts of the host's directories. It binds a port
 * that is published on the host's loopback, and must then hold a socket of another network
 * namespace. Nothing listens, and no packet is sent.
 */
#include "container.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/sock.h"
#include "cli/helper_programs.h"
#include "command.h"
#include "podman/setup.h"
#include "text.h"

#define INNER_PORT 8000
#define CONTAINER_SECONDS 20
#define MAPS_LIMIT (1 << 20)

static uint64_t network_of(int sock)
{
	uint64_t cookie = 0;

	getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof(cookie) });
	return cookie;
}

int container_main(void)
{
	const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(INNER_PORT) };
	cleanup_close int inside = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	cleanup_close int published = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (published < 0 || bind(published, (const struct sockaddr *)&any, sizeof(any)) < 0)
		log_error("a trapped bind failed: %m");
	else if (network_of(published) == network_of(inside))
		log_error("a published socket was not switched");
	else
		return EXIT_SUCCESS;
	return EXIT_FAILURE;
}

static int find_free_port(void)
{
	struct sockaddr_in local = { .sin_family = AF_INET,
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	cleanup_close int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t length = sizeof(local);

	if (sock < 0 || bind(sock, (struct sockaddr *)&local, length) < 0 ||
	    getsockname(sock, (struct sockaddr *)&local, &length) < 0)
		return -errno;
	return ntohs(local.sin_port);
}

/* Mounts the directories of / that hold our files and the loader's, and copies the links there. */
static int fill_root(cJSON *mounts)
{
	cleanup_free char *maps = NULL;
	int r = file_read_at(AT_FDCWD, "/proc/self/maps", 0, MAPS_LIMIT, &maps);
	DIR *root = r < 0 ? NULL : opendir("/");

	if (!root)
		return r < 0 ? r : -errno;
	r = or_errno(mkdir("rootfs", 0755));
	for (const struct dirent *entry; r == 0 && (entry = readdir(root));) {
		const struct path path = path_format("/%s", entry->d_name);
		const struct path target = path_read_link(path.text);

		if (*target.text) {
			r = or_errno(symlink(target.text, path_format("rootfs%s", path.text).text));
		} else if (strstr(maps, path_format(" %s/", path.text).text) ||
			   strcmp(path.text, "/etc") == 0 || strncmp(path.text, "/lib", 4) == 0) {
			cJSON *mount =
				cJSON_Parse("{\"type\": \"bind\", \"options\": [\"rbind\"]}");

			cJSON_AddStringToObject(mount, "source", path.text);
			cJSON_AddStringToObject(mount, "destination", path.text);
			cJSON_AddItemToArray(mounts, mount);
		}
	}
	closedir(root);
	return r;
}

static cJSON *create_config(int host_port)
{
	cleanup_free char *text = text_format(
		"{'ociVersion': '1.0.2', 'root': {'path': 'rootfs'},"
		" 'process': {'cwd': '/', 'user': {'uid': 0, 'gid': 0}, 'noNewPrivileges': true,"
		"  'args': ['check', '--" CONTAINER_FLAG "'], 'env': []},"
		" 'mounts': [{'destination': '/proc', 'type': 'proc', 'source': 'proc'},"
		"  {'destination': '/dev', 'type': 'tmpfs', 'source': 'tmpfs'}],"
		" 'linux': {'sysctl': {'net.b4ns': '-p 127.0.0.1:%d:%d'},"
		"  'namespaces': [{'type': 'user'}, {'type': 'mount'}, {'type': 'pid'},"
		"   {'type': 'network'}],"
		"  'uidMappings': [{'containerID': 0, 'hostID': %u, 'size': 1}],"
		"  'gidMappings': [{'containerID': 0, 'hostID': %u, 'size': 1}]}}",
		host_port, INNER_PORT, geteuid(), getegid());

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';

	cJSON *config = cJSON_Parse(text);
	cJSON *process = json_get(config, "process");
	cleanup_free char *libraries =
		text_format("LD_LIBRARY_PATH=%s", getenv("LD_LIBRARY_PATH") ?: "");

	cJSON_InsertItemInArray(json_get(process, "args"), 0,
				cJSON_CreateString(path_read_link("/proc/self/exe").text));
	cJSON_AddItemToArray(json_get(process, "env"), cJSON_CreateString(libraries));
	return config;
}

static int write_bundle(void)
{
	int port = find_free_port();

	if (port < 0)
		return port;

	cleanup_json cJSON *config = create_config(port);
	int r = fill_root(json_get(config, "mounts"));

	if (r < 0)
		return r;

	cleanup_free char *text = cJSON_PrintUnformatted(config);
	cleanup_close int file = open("config.json", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	return file < 0 ? -errno : or_errno(dprintf(file, "%s\n", text));
}

/* In the working directory, with links to b4ns-oci and the runtime as b4nsctl enable makes them. */
static int run_in(const char *bundle, const char *kind, const char *runtime,
		  struct b4ns_error *error)
{
	const struct path wrapper = path_format("%s/" RUNTIME_PREFIX "%s", bundle, kind);
	const struct path state = path_format("--root=%s/state", bundle);
	const char *rootless =
		strcmp(kind, "crun") ? "--rootless=true" : "--cgroup-manager=disabled";
	const char *id = basename(bundle);
	const char *const run[] = { wrapper.text,	state.text, rootless, "run",
				    "--no-new-keyring", id,	    NULL };
	const char *const delete[] = {
		runtime, state.text, rootless, "delete", "--force", id, NULL
	};
	cleanup_free char *installed = helper_find("b4ns-oci");
	cleanup_free char *output = NULL;

	if (!installed)
		return error_set(error, -ENOENT, "b4ns-oci is missing (install it beside b4nsctl)");

	int r = symlink(installed, wrapper.text) < 0 || symlink(runtime, kind) < 0 ? -errno
										   : write_bundle();

	if (r < 0)
		return error_set(error, r, "cannot prepare it in %s: %m", bundle);
	/* The user's oci.conf is for real containers. */
	setenv("HOME", bundle, true);
	r = command_run(run, CONTAINER_SECONDS, &output, error);
	if (r == -ETIMEDOUT)
		command_run(delete, CONTAINER_SECONDS, &output, NULL);
	return r;
}

/* It does not descend, so it cannot reach the host's files through a mount point. */
static void remove_directory(const char *path)
{
	DIR *listing = opendir(path);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		remove(path_format("%s/%s", path, entry->d_name).text);
	closedir(listing);
	rmdir(path);
}

int container_try(const char *kind, const char *runtime, struct b4ns_error *error)
{
	const char *temporary = getenv("TMPDIR") ?: "";
	struct path bundle =
		path_format("%s/b4nsctl-check-XXXXXX", *temporary == '/' ? temporary : "/tmp");

	if (!mkdtemp(bundle.text) || chdir(bundle.text) < 0)
		return error_set(error, -errno, "cannot make a directory: %m (set TMPDIR)");

	int r = run_in(bundle.text, kind, runtime, error);

	remove_directory("rootfs");
	remove_directory("state");
	remove_directory(bundle.text);
	return r;
}
