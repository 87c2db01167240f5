/* SPDX-License-Identifier: MIT */
/* Only with the members that are listed here, each once and of its type, can ports be taken. */
#include "rootlessport_config.h"

#include "base/cleanup.h"

/* A table ends with an empty row. */
struct member {
	const char *name;
	int types; /* of cJSON */
};

static const struct member config_members[] = {
	{ "Mappings", cJSON_Array },
	{ "NetNSPath", cJSON_String },
	{ "ExitFD", cJSON_Number },
	{ "ReadyFD", cJSON_Number },
	{ "TmpDir", cJSON_String },
	{ "ChildIP", cJSON_String },
	{ "ContainerID", cJSON_String },
	{ "RootlessCNI", cJSON_True | cJSON_False },
	{ 0 },
};

static const struct member mapping_members[] = {
	{ "host_ip", cJSON_String },	    { "host_port", cJSON_Number },
	{ "container_port", cJSON_Number }, { "range", cJSON_Number },
	{ "protocol", cJSON_String },	    { 0 },
};

static void check_members(struct mappings *mappings, const cJSON *object,
			  const struct member *table)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, object) {
		const struct member *row = table;

		while (row->name && strcmp(row->name, item->string) != 0)
			row++;
		/* Of two with one name, cJSON finds the first, and Go takes the last. */
		if (!(item->type & row->types) || json_get(object, item->string) != item)
			mappings_object(mappings, "rootlessport has the unknown setting %.60s",
					item->string);
	}
}

/* 0 for what is no port. */
static unsigned read_port(const cJSON *object, const char *name)
{
	double number = json_number(object, name, 0);

	return number >= 1 && number <= UINT16_MAX && number == (unsigned)number ? (unsigned)number
										 : 0;
}

static bool add_tcp_ports(struct mappings *mappings, const cJSON *item)
{
	const char *host_ip = json_text(item, "host_ip");
	struct mapping mapping = {
		.host_port = read_port(item, "host_port"),
		.port = read_port(item, "container_port"),
		.count = read_port(item, "range"),
		.any_family = true,
	};

	if (*host_ip && !ip_parse(&mapping.host_ip, host_ip))
		return false;
	/* Go listens on both families for either wildcard. */
	mapping.has_host_ip = *host_ip && !ip_is_any(&mapping.host_ip);
	return mappings_add(mappings, &mapping);
}

/* Leaves only UDP in the item. Returns whether it has that. */
static bool read_mapping(struct mappings *mappings, cJSON *item)
{
	const char *protocol = json_text(item, "protocol");
	bool both = !strcmp(protocol, "tcp,udp") || !strcmp(protocol, "udp,tcp");
	bool tcp = both || !strcmp(protocol, "tcp");
	bool udp = both || !strcmp(protocol, "udp");

	mappings->has_tcp |= strstr(protocol, "tcp") != NULL;
	mappings->has_udp |= udp;
	if (!tcp && !udp) {
		mappings_object(mappings, "rootlessport has the protocol '%.60s'", protocol);
		return false;
	}
	check_members(mappings, item, mapping_members);
	if (tcp && !add_tcp_ports(mappings, item))
		mappings_object(mappings, "rootlessport has an address or a port of unknown form");
	if (both && !json_set(item, "protocol", cJSON_CreateString("udp")))
		mappings_object(mappings, "memory ran out");
	return udp;
}

static void check_settings(struct mappings *mappings, const cJSON *json)
{
	struct in6_addr child;

	check_members(mappings, json, config_members);
	if (json_number(json, "ExitFD", 0) != ROOTLESSPORT_EXIT_FD ||
	    json_number(json, "ReadyFD", 0) != ROOTLESSPORT_READY_FD)
		mappings_object(mappings, "rootlessport has unknown descriptors");
	/* Without an address, it connects to the container's loopback. */
	if (!ip_parse(&child, json_text(json, "ChildIP")) || !ip_is_routable(&child))
		mappings_object(mappings, "rootlessport has no address of the container");
}

void rootlessport_config_parse(struct rootlessport_config *config, const char *text)
{
	*config = (struct rootlessport_config){ .json = cJSON_ParseWithOpts(text, NULL, true) };

	struct mappings *mappings = &config->mappings;
	cJSON *list = json_get(config->json, "Mappings");

	if (!cJSON_IsArray(list))
		return;
	mappings->netns = cJSON_GetStringValue(json_get(config->json, "NetNSPath"));
	config->on_bridge = cJSON_IsTrue(json_get(config->json, "RootlessCNI"));
	check_settings(mappings, config->json);
	for (cJSON *item = list->child, *next; item; item = next) {
		next = item->next;
		if (!read_mapping(mappings, item))
			cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
	}
	if (mappings->obstacle[0])
		return;
	config->without_tcp = cJSON_PrintUnformatted(config->json);
	if (!config->without_tcp)
		mappings_object(mappings, "memory ran out");
}

void rootlessport_config_clear(struct rootlessport_config *config)
{
	mappings_clear(&config->mappings);
	free(take_pointer(config->without_tcp));
	cJSON_Delete(take_pointer(config->json));
}
