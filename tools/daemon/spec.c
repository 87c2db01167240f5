/* SPDX-License-Identifier: MIT */
#include "spec.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/log.h"

#define ID_MAX 128
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define LIST_MAX 4096

struct type {
	cJSON_bool (*matches)(const cJSON *value);
	const char *zero, *description;
};

struct field {
	const char *name;
	const struct type *type;
	const char *flag; /* that takes its value, or each of them, as it is */
};

struct mapping {
	char ip[INET6_ADDRSTRLEN]; /* canonical; empty for every address */
	int host_port, port;
	bool v4, v6;
};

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

static const struct type string_type = { cJSON_IsString, "\"\"", "a string" };
static const struct type path_type = { is_path, "\"\"", "an absolute path" };
static const struct type port_type = { is_port, "0", "a number from 1 to 65535" };
static const struct type bool_type = { cJSON_IsBool, "false", "true or false" };
static const struct type strings_type = { is_strings, "null", "a list of up to 4096 strings" };
static const struct type objects_type = { is_objects, "null", "a list of up to 4096 objects" };

static const struct field spec_fields[] = {
	{ "id", &string_type },
	{ "socketPath", &path_type, "socket" },
	{ "pidFilePath", &path_type, "pid-file" },
	{ "logFilePath", &path_type, "log-file" },
	{ "portMapping", &objects_type },
	{ "ignoreSubnets", &strings_type, "ignore" },
	{ "ignoreBind", &bool_type },
	{ 0 },
};

static const struct field mapping_fields[] = {
	{ "protos", &strings_type }, { "parentIP", &string_type }, { "parentPort", &port_type },
	{ "childIP", &string_type }, { "childPort", &port_type },  { 0 },
};

static int out_of_memory(struct b4ns_error *error)
{
	return describe_failure(error, -ENOMEM, "%m");
}

/* As in Go, a name's case is free, null is the zero value, and unknown fields are dropped. */
static int normalise(cJSON *object, const struct field *fields, struct b4ns_error *error)
{
	cleanup_json cJSON *given = cJSON_CreateObject();
	int r = 0;

	if (!given)
		return out_of_memory(error);
	given->child = take_pointer(object->child);
	for (const struct field *field = fields; r == 0 && field->name; field++) {
		cJSON *value = cJSON_DetachItemFromObject(given, field->name);

		if (!value || cJSON_IsNull(value)) {
			cJSON_Delete(value);
			value = cJSON_Parse(field->type->zero);
		} else if (!field->type->matches(value)) {
			r = describe_failure(error, -EINVAL, "%s must be %s", field->name,
					     field->type->description);
		}
		if (cJSON_HasObjectItem(given, field->name))
			r = describe_failure(error, -EINVAL, "%s is given twice", field->name);
		if (!cJSON_AddItemToObjectCS(object, field->name, value))
			r = out_of_memory(error);
	}
	return r;
}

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

/* Whether name is "tcp", with this suffix or none. */
static bool names_tcp(const char *name, const char *suffix)
{
	return !strncasecmp(name, "tcp", 3) && (!name[3] || !strcmp(name + 3, suffix));
}

/*
 * Finds the families that the list asks for. A UDP port needs --udp, and that a trap which
 * nerdctl's profile lacks. nerdctl forwards none of the ports that it posts, so one that was
 * passed over would be dead.
 */
static int read_protocols(struct mapping *mapping, const cJSON *list, struct b4ns_error *error)
{
	mapping->v4 = mapping->v6 = !list->child;
	for (const cJSON *item = list->child; item; item = item->next) {
		const char *name = item->valuestring;
		bool v4 = names_tcp(name, "4"), v6 = names_tcp(name, "6");

		if (!v4 && !v6)
			return describe_failure(
				error, -EINVAL,
				"cannot publish %d/%.16s: b4nsd publishes only TCP ports, as it "
				"cannot give a container --udp (leave the ports to RootlessKit, "
				"with the annotation nerdctl/bypass4netns-ignore-bind=true, or "
				"with --runtime b4ns-oci and no bypass4netns annotation)",
				mapping->host_port, name);
		mapping->v4 |= v4;
		mapping->v6 |= v6;
	}
	return 0;
}

static int read_mapping(struct mapping *mapping, const cJSON *json, struct b4ns_error *error)
{
	const char *ip = json_text(json, "parentIP");
	struct in6_addr binary;

	mapping->host_port = json_get(json, "parentPort")->valueint;
	mapping->port = json_get(json, "childPort")->valueint;

	int r = read_protocols(mapping, json_get(json, "protos"), error);

	if (r < 0 || (!*ip && mapping->v4 && mapping->v6))
		return r;
	if (!*ip)
		ip = mapping->v4 ? "0.0.0.0" : "::";

	int family = strchr(ip, ':') ? AF_INET6 : AF_INET;

	if (inet_pton(family, ip, &binary) != 1)
		return describe_failure(error, -EINVAL, "parentIP '%.64s' is not an IP address",
					ip);
	if (!(family == AF_INET ? mapping->v4 : mapping->v6))
		return describe_failure(error, -EINVAL,
					"parentIP %s is not of the family that protos names", ip);
	inet_ntop(family, &binary, mapping->ip, sizeof(mapping->ip));
	return 0;
}

/* A dual-stack listener is one socket, so it can follow only one rule for both families. */
static bool covers_both_families(const struct mapping *mapping, const struct mapping *all,
				 size_t count)
{
	bool v4 = !strcmp(mapping->ip, "0.0.0.0");

	if (!v4 && strcmp(mapping->ip, "::") != 0)
		return !*mapping->ip;
	for (size_t i = 0; i < count; i++)
		if (all[i].host_port == mapping->host_port && all[i].port == mapping->port &&
		    (!*all[i].ip || !strcmp(all[i].ip, v4 ? "::" : "0.0.0.0")))
			return true;
	return false;
}

static int add_mappings(struct spec *spec, const cJSON *list, struct b4ns_error *error)
{
	cleanup_free struct mapping *all = calloc(cJSON_GetArraySize(list) + 1, sizeof(*all));
	size_t count = 0;
	int r = 0;

	if (!all)
		return out_of_memory(error);
	for (const cJSON *item = list->child; r == 0 && item; item = item->next)
		r = read_mapping(&all[count++], item, error);
	for (size_t i = 0; r == 0 && i < count; i++) {
		char value[sizeof(all->ip) + sizeof("[]:65535:65535/tcp")];
		int length = 0;

		if (!covers_both_families(&all[i], all, count))
			length =
				sprintf(value, strchr(all[i].ip, ':') ? "[%s]:" : "%s:", all[i].ip);
		sprintf(value + length, "%d:%d/tcp", all[i].host_port, all[i].port);
		r = add_flag(spec, "publish", value, error);
	}
	return r;
}

static int add_flags(struct spec *spec, struct b4ns_error *error)
{
	cJSON *mappings = json_get(spec->json, "portMapping");
	int r = 0;

	for (const struct field *field = spec_fields; r == 0 && field->name; field++) {
		const cJSON *value = json_get(spec->json, field->name);

		if (!field->flag)
			continue;
		if (cJSON_IsString(value) && *value->valuestring)
			r = add_flag(spec, field->flag, value->valuestring, error);
		for (const cJSON *item = value->child; r == 0 && item; item = item->next)
			r = add_flag(spec, field->flag, item->valuestring, error);
	}
	for (cJSON *item = mappings->child; r == 0 && item; item = item->next)
		r = normalise(item, mapping_fields, error);
	if (r < 0)
		return r;
	if (cJSON_IsTrue(json_get(spec->json, "ignoreBind")))
		return add_flag(spec, "ignore-bind", "true", error);
	return add_mappings(spec, mappings, error);
}

int spec_parse(struct spec *spec, const char *text, size_t length, struct b4ns_error *error)
{
	const char *end = text;

	*spec = (struct spec){ cJSON_ParseWithOpts(text, &end, true), cJSON_CreateArray() };
	/* cJSON would cut a string short there. */
	if (strlen(text) != length || strstr(text, "\\u0000"))
		return describe_failure(error, -EINVAL, "the spec contains a NUL character");
	if (!spec->json)
		return describe_failure(error, -EINVAL, "the spec is not valid JSON, at byte %td",
					end - text);
	if (!cJSON_IsObject(spec->json))
		return describe_failure(error, -EINVAL, "the spec must be a JSON object");

	int r = normalise(spec->json, spec_fields, error);

	if (r < 0)
		return r;
	spec->id = json_text(spec->json, "id");
	spec->socket_path = json_text(spec->json, "socketPath");
	spec->pid_path = json_text(spec->json, "pidFilePath");

	/* It becomes a URL's last segment, which clients do not escape and may resolve. */
	size_t id_length = strspn(spec->id, ID_CHARACTERS);

	if (id_length == 0 || id_length > ID_MAX || spec->id[id_length] || spec->id[0] == '.')
		return describe_failure(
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
