/* The operator's methods on policy: GetConfig, Reload, Set, Unset and Bypass. */
#include "base/clock.h"
#include "daemon/config.h"
#include "daemon/enforce/undo.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/observe/describe.h"
#include "daemon/serve/connection.h"

#define OVERRIDES_MAX 1024

typedef struct Listing {
	const Manager *manager;
	json_t *settings;
} Listing;

static int list_setting(const Setting *setting, void *userdata)
{
	const Listing *listing = userdata;

	return json_array_append_new(listing->settings,
				     setting_describe(listing->manager, setting));
}

static int method_get_config(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *settings = json_array();

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	if (policy_each_setting(connection->manager->policy, list_setting,
				&(Listing){ connection->manager, settings }) < 0)
		return -ENOMEM;
	return connection_reply(connection, json_pack("{s:O}", "settings", settings));
}

/* Only once whatever follows from the change has been done. */
static int answer(Connection *connection, int r, const Problems *problems)
{
	_cleanup_json_ json_t *lines = json_array();

	if (r >= 0) {
		manager_decide(connection->manager);
		return connection_reply(connection, json_object());
	}
	if (r != -EINVAL)
		return r;
	FOREACH_ARRAY(line, problems->lines, problems->count)
		report_add(lines, "%s", *line);
	return connection_error(connection, "InvalidPolicy", json_pack("{s:O}", "problems", lines));
}

static int method_reload(Connection *connection, void *state, json_t *parameters)
{
	Config *config = connection->manager->config;

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	return answer(connection, config_reload(config), config_problems(config));
}

static int add_override(json_t *overrides, const char *assignment, usec_t until, Problems *problems)
{
	const char *equals = strchrnul(assignment, '=');
	_cleanup_free_ char *typed = strndup(assignment, (size_t)(equals - assignment)),
			    *key = NULL;
	int r = typed ? policy_key_normalize(typed, problems, &key) : -ENOMEM;

	if (r < 0)
		return r;
	if (json_object_set_new(overrides, key,
				until == USEC_INFINITY ? json_pack("{s:s}", "value", equals + 1)
						       : json_pack("{s:s s:I}", "value", equals + 1,
								   "until", json_count(until))) < 0)
		return -ENOMEM;
	return 0;
}

static int method_set(Connection *connection, void *state, json_t *parameters)
{
	Config *config = connection->manager->config;
	_cleanup_json_ json_t *overrides = json_copy(config_overrides(config));
	_cleanup_(problems_clear) Problems problems = { 0 };
	usec_t duration = USEC_INFINITY, until;
	json_t *assignments = NULL;
	int r = overrides ? 0 : -ENOMEM;

	if (!CONNECTION_PARSE(connection, parameters,
			      REQUIRED(STRINGS, "assignments", &assignments),
			      OPTIONAL(NUMBER, "for_usec", &duration)))
		return 0;
	until = add_sat(clock_now(), duration);
	for (size_t i = 0; r >= 0 && i < json_array_size(assignments); i++) {
		const char *assignment = json_string_value(json_array_get(assignments, i));

		if (!strchr(assignment, '='))
			return connection_invalid_parameter(connection, "assignments");
		r = add_override(overrides, assignment, until, &problems);
	}
	if (json_object_size(overrides) > OVERRIDES_MAX)
		return connection_refuse(connection, "LimitExceeded",
					 "There may be %d overrides; put the rest in a file.",
					 OVERRIDES_MAX);
	if (r >= 0)
		r = config_set_overrides(config, overrides, &problems);
	for (size_t i = 0; r >= 0 && i < json_array_size(assignments); i++)
		log_info("Process %d set %s", connection->peer.pid,
			 json_string_value(json_array_get(assignments, i)));
	return answer(connection, r, &problems);
}

static int method_unset(Connection *connection, void *state, json_t *parameters)
{
	Config *config = connection->manager->config;
	_cleanup_json_ json_t *overrides = json_copy(config_overrides(config));
	_cleanup_(problems_clear) Problems problems = { 0 };
	json_t *keys = NULL;
	int r = overrides ? 0 : -ENOMEM;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRINGS, "keys", &keys)))
		return 0;
	for (size_t i = 0; r >= 0 && i < json_array_size(keys); i++) {
		_cleanup_free_ char *key = NULL;

		r = policy_key_normalize(json_string_value(json_array_get(keys, i)), &problems,
					 &key);
		if (r >= 0)
			json_object_del(overrides, key);
	}
	if (r >= 0)
		r = config_set_overrides(config, overrides, &problems);
	for (size_t i = 0; r >= 0 && i < json_array_size(keys); i++)
		log_info("Process %d unset %s", connection->peer.pid,
			 json_string_value(json_array_get(keys, i)));
	return answer(connection, r, &problems);
}

static int method_bypass(Connection *connection, void *state, json_t *parameters)
{
	usec_t duration = USEC_INFINITY;
	uint64_t n_jobs = 0, need_bytes = 0;
	Manager *m = connection->manager;
	bool enable = false;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(BOOL, "enable", &enable),
			      OPTIONAL(NUMBER, "for_usec", &duration)))
		return 0;
	LIST_FOREACH(Job, job, &m->governor->jobs, in_governor)
		if (enable && (job_is_waiting(job) || (job_is_paused(job) && !job->rehearsed))) {
			n_jobs++;
			need_bytes = add_sat(need_bytes, job_need_bytes(job));
		}
	log_release(n_jobs, need_bytes);
	config_set_bypass(m->config, enable ? add_sat(clock_now(), duration) : 0);
	manager_decide(m);
	return connection_reply(connection, json_pack("{s:I s:I}", "released", json_count(n_jobs),
						      "need_bytes", json_count(need_bytes)));
}

static int restore(Manager *m, void *state)
{
	config_start(m->config);
	return 0;
}

static void tick(Manager *m, void *state)
{
	config_tick(m->config);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	config_report(m->config, notes, degraded);
}

const Feature feature_config = {
	.name = "policy",
	.restore = restore,
	.tick = tick,
	.report = report,
	.methods =
		(const Method[]){
			{ "io.memgov.Admin.GetConfig", method_get_config },
			{ "io.memgov.Admin.Reload", method_reload },
			{ "io.memgov.Admin.Set", method_set },
			{ "io.memgov.Admin.Unset", method_unset },
			{ "io.memgov.Admin.Bypass", method_bypass },
			{ 0 },
		},
};
