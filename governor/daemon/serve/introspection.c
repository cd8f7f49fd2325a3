/* org.varlink.service: each socket describes the interfaces that it serves. */
#include "daemon/features.h"
#include "daemon/serve/server.h"

static const struct {
	const char *name, *description;
} interfaces[] = {
#include "interfaces.inc"
};

static bool is_served(const Connection *connection, const char *name)
{
	return interface_is_served(name, strlen(name), connection->admin);
}

static int method_get_info(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *names = json_array();

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	FOREACH_ARRAY(interface, interfaces, ELEMENTSOF(interfaces))
		if (is_served(connection, interface->name) &&
		    json_array_append_new(names, json_string(interface->name)) < 0)
			return -ENOMEM;
	return connection_reply(connection,
				json_pack("{s:s s:s s:s s:s s:O}", "vendor", "memgov", "product",
					  "memgovd", "version", MEMGOV_VERSION, "url",
					  "man:memgovd(8)", "interfaces", names));
}

static int method_get_description(Connection *connection, void *state, json_t *parameters)
{
	const char *name = "";

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "interface", &name)))
		return 0;
	FOREACH_ARRAY(interface, interfaces, ELEMENTSOF(interfaces))
		if (streq(interface->name, name) && is_served(connection, name))
			return connection_reply(connection, json_pack("{s:s}", "description",
								      interface->description));
	return connection_error(connection, "InterfaceNotFound",
				json_pack("{s:s}", "interface", name));
}

const Feature feature_introspection = {
	.name = "introspection",
	.methods =
		(const Method[]){
			{ "org.varlink.service.GetInfo", method_get_info },
			{ "org.varlink.service.GetInterfaceDescription", method_get_description },
			{ 0 },
		},
};
