/* Checks a call's parameters against a table, and answers the call if they do not fit. */
#include "base/text.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"

bool connection_require_more(Connection *connection)
{
	if (connection->more)
		return true;
	connection_error(connection, "org.varlink.service.ExpectedMore", json_object());
	return false;
}

static bool is_string_array(const json_t *value)
{
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!json_is_string(json_array_get(value, i)))
			return false;
	return json_is_array(value);
}

static bool take(const Parameter *parameter, json_t *value)
{
	const char *text = json_string_value(value);

	switch (parameter->type) {
	case PARAMETER_STRING:
		*(const char **)parameter->value = text;
		return text != NULL;
	case PARAMETER_LABEL:
		return text && text_escape_into(parameter->value, LABEL_MAX + 1, text) <= LABEL_MAX;
	case PARAMETER_NUMBER:
		*(uint64_t *)parameter->value = (uint64_t)json_integer_value(value);
		return json_is_integer(value) && json_integer_value(value) >= 0;
	case PARAMETER_BOOL:
		*(bool *)parameter->value = json_is_true(value);
		return json_is_boolean(value);
	case PARAMETER_STRINGS:
		*(json_t **)parameter->value = value;
		return is_string_array(value);
	}
	return false;
}

/* The name of the first parameter that is unknown, missing or of the wrong kind, or NULL. */
static const char *find_misfit(json_t *parameters, const Parameter *table, size_t count)
{
	const char *name;
	json_t *value;

	json_object_foreach(parameters, name, value) {
		size_t i = 0;

		while (i < count && !streq(table[i].name, name))
			i++;
		if (i == count || (!json_is_null(value) && !take(&table[i], value)))
			return name;
	}
	FOREACH_ARRAY(parameter, table, count) {
		value = parameter->required ? json_object_get(parameters, parameter->name) : NULL;
		if (parameter->required && (!value || json_is_null(value)))
			return parameter->name;
	}
	return NULL;
}

bool connection_parse(Connection *connection, json_t *parameters, const Parameter *table,
		      size_t count)
{
	const char *misfit = find_misfit(parameters, table, count);

	if (misfit)
		connection_invalid_parameter(connection, misfit);
	return !misfit;
}

Cgroup *connection_resolve_cgroup(Connection *connection, const char *name)
{
	Cgroup *cgroup = tree_resolve(connection->manager->tree, name);

	if (!cgroup)
		connection_error(connection, "UnknownCgroup", json_pack("{s:s}", "cgroup", name));
	return cgroup;
}
