/* SPDX-License-Identifier: MIT */
/* Checks a spec, and turns it into flags for a supervisor. */
#include "spec.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/log.h"

#define ID_MAX 128
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define LIST_MAX 4096

struct type {
	cJSON_bool (*matches)(const cJSON *value);
	const char *zero; /* Go's zero value, as JSON */
	const char *description;
};

struct field {
	const char *name;
	const struct type *type;
};

/* An item of portMapping. */
struct mapping {
	bool has_ip; /* otherwise it is for every address of both families */
	struct address host;
	uint16_t port;
};

enum family {
	FAMILY_IPV4 = 1 << 0,
	FAMILY_IPV6 = 1 << 1,
	FAMILY_BOTH = FAMILY_IPV4 | FAMILY_IPV6,
};

/* ---- Fields and their types ---- */

static cJSON_bool is_path(const cJSON *value)
{
	return cJSON_IsString(value) && (!*value->valuestring || *value->valuestring == '/');
}

static cJSON_bool is_port(const cJSON *value)
{
	return cJSON_IsNumber(value) && value->valuedouble == value->valueint &&
	       value->valueint >= 0 && value->valueint <= UINT16_MAX;
}

static bool is_list(const cJSON *list, cJSON_bool (*matches)(const cJSON *value))
{
	for (const cJSON *item = list->child; item; item = item->next)
		if (!matches(item))
			return false;
	return cJSON_IsArray(list) && cJSON_GetArraySize(list) <= LIST_MAX;
}

static cJSON_bool is_strings(const cJSON *value)
{
	return is_list(value, cJSON_IsString);
}

static cJSON_bool is_objects(const cJSON *value)
{
	return is_list(value, cJSON_IsObject);
}

static const struct type string_type = {
	.matches = cJSON_IsString,
	.zero = "\"\"",
	.description = "a string",
};
static const struct type path_type = {
	.matches = is_path,
	.zero = "\"\"",
	.description = "an absolute path",
};
static const struct type port_type = {
	.matches = is_port,
	.zero = "0",
	.description = "a number from 1 to 65535",
};
static const struct type bool_type = {
	.matches = cJSON_IsBool,
	.zero = "false",
	.description = "true or false",
};
static const struct type strings_type = {
	.matches = is_strings,
	.zero = "null",
	.description = "a list of up to 4096 strings",
};
static const struct type objects_type = {
	.matches = is_objects,
	.zero = "null",
	.description = "a list of up to 4096 objects",
};

static const struct field spec_fields[] = {
	{ "id", &string_type },		  { "socketPath", &path_type },
	{ "pidFilePath", &path_type },	  { "logFilePath", &path_type },
	{ "portMapping", &objects_type }, { "ignoreSubnets", &strings_type },
	{ "ignoreBind", &bool_type },	  { 0 },
};

static const struct field mapping_fields[] = {
	{ "protos", &strings_type }, { "parentIP", &string_type }, { "parentPort", &port_type },
	{ "childIP", &string_type }, { "childPort", &port_type },  { 0 },
};

static int out_of_memory(struct b4ns_error *error)
{
	return error_set(error, -ENOMEM, "%m");
}

/* Moves a field from `given` to `object`. A missing one, or null, becomes the zero value. */
static int move_field(cJSON *object, cJSON *given, const struct field *field,
		      struct b4ns_error *error)
{
	/* Unlike json_get, these two lookups ignore case. */
	cleanup_json cJSON *value = cJSON_DetachItemFromObject(given, field->name);

	if (cJSON_HasObjectItem(given, field->name))
		return error_set(error, -EINVAL, "%s is given twice", field->name);
	if (!value || cJSON_IsNull(value)) {
		cJSON_Delete(value);
		value = cJSON_Parse(field->type->zero);
	} else if (!field->type->matches(value)) {
		return error_set(error, -EINVAL, "%s must be %s", field->name,
				 field->type->description);
	}
	if (!cJSON_AddItemToObjectCS(object, field->name, value))
		return out_of_memory(error);
	value = NULL; /* the object owns it */
	return 0;
}

/* Rewrites an object as Go would decode and encode it: with exactly these fields, in order. */
static int normalise(cJSON *object, const struct field *fields, struct b4ns_error *error)
{
	cleanup_json cJSON *given = cJSON_CreateObject();

	if (!given)
		return out_of_memory(error);
	given->child = take_pointer(object->child);
	for (const struct field *field = fields; field->name; field++) {
		int r = move_field(object, given, field, error);

		if (r < 0)
			return r;
	}
	return 0;
}

/* ---- Flags ---- */

/* Name and value are one word, so no value can be taken for a flag. */
static int add_flag(struct spec *spec, const char *name, const char *value,
		    struct b4ns_error *error)
{
	char *word;

	if (asprintf(&word, "--%s=%s", name, value) < 0)
		return out_of_memory(error);

	bool added = cJSON_AddItemToArray(spec->flags, cJSON_CreateString(word));

	free(word);
	return added ? 0 : out_of_memory(error);
}

/* The families of "tcp", "tcp4" or "tcp6", in any case. 0 for any other protocol. */
static unsigned tcp_families(const char *protocol)
{
	if (!strcasecmp(protocol, "tcp"))
		return FAMILY_BOTH;
	if (!strcasecmp(protocol, "tcp4"))
		return FAMILY_IPV4;
	if (!strcasecmp(protocol, "tcp6"))
		return FAMILY_IPV6;
	return 0;
}

/*
 * Returns the families that a list of protocols asks for. A UDP port needs --udp, which needs a
 * trap that nerdctl's seccomp profile lacks. Such a port is refused and not skipped: nerdctl
 * forwards none of the ports that it posts, so it would be unreachable.
 */
static int read_families(const cJSON *protocols, uint16_t host_port, struct b4ns_error *error)
{
	const cJSON *protocol;
	int families = 0;

	cJSON_ArrayForEach (protocol, protocols) {
		if (!tcp_families(protocol->valuestring))
			return error_set(
				error, -EINVAL,
				"cannot publish %d/%.16s: b4nsd publishes only TCP ports, as it "
				"cannot give a container --udp (leave the ports to RootlessKit, "
				"with the annotation nerdctl/bypass4netns-ignore-bind=true, or "
				"with --runtime b4ns-oci and no bypass4netns annotation)",
				host_port, protocol->valuestring);
		families |= tcp_families(protocol->valuestring);
	}
	return families ?: FAMILY_BOTH;
}

static int read_mapping(struct mapping *mapping, const cJSON *json, struct b4ns_error *error)
{
	const char *ip = json_text(json, "parentIP");

	mapping->host.port = json_get(json, "parentPort")->valueint;
	mapping->port = json_get(json, "childPort")->valueint;

	int families = read_families(json_get(json, "protos"), mapping->host.port, error);

	if (families < 0)
		return families;
	mapping->has_ip = *ip || families != FAMILY_BOTH;
	if (!*ip) {
		mapping->host.ip = ip_any(families == FAMILY_IPV4);
		return 0;
	}
	if (!ip_parse(&mapping->host.ip, ip))
		return error_set(error, -EINVAL, "parentIP '%.64s' is not an IP address", ip);
	if (!(families & (ip_is_v4(&mapping->host.ip) ? FAMILY_IPV4 : FAMILY_IPV6)))
		return error_set(error, -EINVAL,
				 "parentIP %s is not of the family that protos names", ip);
	return 0;
}

/*
 * Whether the mapping, with another for the same ports, covers both 0.0.0.0 and [::]. Those become
 * one rule without an address: a dual-stack listener then takes both families on its one socket,
 * whereas under two rules the connections of one would have to be given to it at accept.
 */
static bool covers_both_families(const struct mapping *mapping, const struct mapping *all,
				 size_t count)
{
	const struct in6_addr other_wildcard = ip_any(!ip_is_v4(&mapping->host.ip));

	if (!mapping->has_ip)
		return true;
	if (!ip_is_any(&mapping->host.ip))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (all[i].host.port != mapping->host.port || all[i].port != mapping->port)
			continue;
		if (!all[i].has_ip || ip_equal(&all[i].host.ip, &other_wildcard))
			return true;
	}
	return false;
}

static int add_publish_flags(struct spec *spec, const cJSON *list, struct b4ns_error *error)
{
	cleanup_free struct mapping *all = calloc(cJSON_GetArraySize(list) + 1, sizeof(*all));
	const cJSON *item;
	size_t count = 0;

	if (!all)
		return out_of_memory(error);
	cJSON_ArrayForEach (item, list) {
		int r = read_mapping(&all[count++], item, error);

		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < count; i++) {
		char value[sizeof(struct address_text) + sizeof(":65535/tcp")];

		if (covers_both_families(&all[i], all, count))
			snprintf(value, sizeof(value), "%d:%d/tcp", all[i].host.port, all[i].port);
		else
			snprintf(value, sizeof(value), "%s:%d/tcp",
				 address_format(&all[i].host).text, all[i].port);

		int r = add_flag(spec, "publish", value, error);

		if (r < 0)
			return r;
	}
	return 0;
}

static int add_port_flags(struct spec *spec, struct b4ns_error *error)
{
	cJSON *mappings = json_get(spec->json, "portMapping"), *mapping;

	cJSON_ArrayForEach (mapping, mappings) {
		int r = normalise(mapping, mapping_fields, error);

		if (r < 0)
			return r;
	}
	if (cJSON_IsTrue(json_get(spec->json, "ignoreBind")))
		return add_flag(spec, "ignore-bind", "true", error);
	return add_publish_flags(spec, mappings, error);
}

static int add_flags(struct spec *spec, struct b4ns_error *error)
{
	static const struct {
		const char *field, *flag;
	} paths[] = {
		{ .field = "socketPath", .flag = "socket" },
		{ .field = "pidFilePath", .flag = "pid-file" },
		{ .field = "logFilePath", .flag = "log-file" },
	};
	const cJSON *subnet;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const char *path = json_text(spec->json, paths[i].field);
		int r = *path ? add_flag(spec, paths[i].flag, path, error) : 0;

		if (r < 0)
			return r;
	}
	cJSON_ArrayForEach (subnet, json_get(spec->json, "ignoreSubnets")) {
		int r = add_flag(spec, "ignore", subnet->valuestring, error);

		if (r < 0)
			return r;
	}
	return add_port_flags(spec, error);
}

/* An id becomes the last segment of a URL. Clients do not escape that, and may resolve "..". */
static bool is_valid_id(const char *id)
{
	size_t length = strspn(id, ID_CHARACTERS);

	return length > 0 && length <= ID_MAX && id[length] == '\0' && id[0] != '.';
}

int spec_parse(struct spec *spec, const char *text, size_t length, struct b4ns_error *error)
{
	const char *end = text;

	*spec = (struct spec){
		.json = cJSON_ParseWithOpts(text, &end, true),
		.flags = cJSON_CreateArray(),
	};
	/* cJSON would end a string at a NUL. */
	if (strlen(text) != length || strstr(text, "\\u0000"))
		return error_set(error, -EINVAL, "the spec contains a NUL character");
	if (!spec->json)
		return error_set(error, -EINVAL, "the spec is not valid JSON, at byte %td",
				 end - text);
	if (!cJSON_IsObject(spec->json))
		return error_set(error, -EINVAL, "the spec must be a JSON object");

	int r = normalise(spec->json, spec_fields, error);

	if (r < 0)
		return r;
	spec->id = json_text(spec->json, "id");
	spec->socket_path = json_text(spec->json, "socketPath");
	spec->pid_path = json_text(spec->json, "pidFilePath");
	if (!is_valid_id(spec->id))
		return error_set(
			error, -EINVAL,
			"id must be 1 to %d letters, digits, '_', '-' and '.', with no '.' first",
			ID_MAX);
	return add_flags(spec, error);
}

void spec_release(struct spec *spec)
{
	cJSON_Delete(spec->json);
	cJSON_Delete(spec->flags);
	*spec = (struct spec){ 0 };
}
