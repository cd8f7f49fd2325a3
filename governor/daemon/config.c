/* Loading, replacing and remembering the policy. A change that fails leaves the old one whole. */
#include "daemon/config.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/sense/sampler.h"
#include "daemon/serve/connection.h"
#include "policy/missing-unit.h"

#define RECORD "policy"
#define OBSERVE_ONLY "[Governor]\nObserve=yes\n"
#define LAPSE_RETRY_USEC (60 * USEC_PER_SEC)

struct Config {
	Manager *manager;
	int records_fd;
	PolicyFiles *files;
	Policy *policy;
	json_t *overrides;
	usec_t bypass_until;

	Problems problems; /* of the files on disk */
	bool observing;    /* since no valid policy has been seen yet */
	bool unstored;
	json_t *seen; /* what was on disk at the last look, for --reload-on-change */
	sd_event_source *timer;
};

static usec_t override_until(const json_t *override)
{
	const json_t *until = json_object_get(override, "until");

	return until ? (usec_t)json_integer_value(until) : USEC_INFINITY;
}

static void publish(Config *config, const PolicyFiles *files, json_t *overrides,
		    const Policy *policy)
{
	config->manager->policy_files = files;
	config->manager->overrides = overrides;
	config->manager->policy = policy;
}

static void store(Config *config)
{
	json_t *files = config->observing ? json_null() : policy_files_to_json(config->files);
	int r = record_write(config->records_fd, RECORD,
			     json_pack("{s:o s:O s:I}", "files", files, "overrides",
				       config->overrides, "bypass_until",
				       json_count(config->bypass_until)));

	if (r < 0 && !config->unstored)
		log_warning_errno(r, "Cannot store the policy, and will try again");
	config->unstored = r < 0;
}

static int on_lapse(sd_event_source *source, uint64_t usec, void *userdata);

static void set_timer(Config *config)
{
	usec_t when = config->bypass_until ? config->bypass_until : USEC_INFINITY;
	const char *key;
	json_t *override;

	json_object_foreach(config->overrides, key, override)
		when = min_u64(when, override_until(override));
	manager_set_timer(config->manager, &config->timer, when, on_lapse, config);
}

static int log_missing_unit(const Setting *setting, void *userdata)
{
	UnitWarning warning;

	if (setting_lacks_unit(setting->key, setting->value, &warning))
		log_warning("%s: %s", setting->origin, warning.text);
	return 0;
}

/* Takes over *files if it succeeds and they are new. */
static int apply(Config *config, PolicyFiles **files, json_t *overrides, Problems *problems)
{
	_cleanup_(policy_freep) Policy *policy = NULL;
	Manager *m = config->manager;
	int r = policy_build(*files, overrides, m->n_cpus, problems, &policy);

	if (r < 0)
		return r;
	if (m->governor)
		sampler_refresh_thoroughly(m->sampler);
	publish(config, *files, overrides, policy);
	r = m->governor ? governor_set_rules(m->governor, policy_rules(policy), clock_now()) : 0;
	if (r < 0) {
		publish(config, config->files, config->overrides, config->policy);
		return r;
	}
	if (m->governor)
		sampler_reschedule(m->sampler);

	policy_each_setting(policy, log_missing_unit, NULL);
	policy_free(config->policy);
	config->policy = TAKE_PTR(policy);
	json_incref(overrides);
	json_decref(config->overrides);
	config->overrides = overrides;
	if (files != &config->files) {
		policy_files_free(config->files);
		config->files = TAKE_PTR(*files);
	}
	return 0;
}

int config_set_overrides(Config *config, json_t *overrides, Problems *problems)
{
	int r = apply(config, &config->files, overrides, problems);

	if (r < 0)
		return r;
	store(config);
	set_timer(config);
	return 0;
}

void config_set_bypass(Config *config, usec_t until)
{
	Governor *g = config->manager->governor;

	if (g->bypass != (until != 0))
		log_notice(until ? "Bypass is on: nothing is held, paused or clamped"
				 : "Bypass is off");
	config->bypass_until = until;
	governor_set_bypass(g, until != 0, clock_now());
	store(config);
	set_timer(config);
}

static void log_problems(const Problems *problems)
{
	FOREACH_ARRAY(line, problems->lines, problems->count)
		log_error_errno(0, "%s", *line);
}

static void lapse_overrides(Config *config, usec_t now)
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_json_ json_t *kept = json_copy(config->overrides);
	const char *key;
	json_t *override;

	json_object_foreach(config->overrides, key, override)
		if (override_until(override) <= now && json_object_del(kept, key) == 0)
			log_info("The override of %s lapses", key);
	if (kept && (json_equal(kept, config->overrides) ||
		     config_set_overrides(config, kept, &problems) >= 0))
		return;
	log_problems(&problems);
	log_warning("The rest of the policy is not valid without it, so it stays for now");
	json_object_foreach(config->overrides, key, override)
		if (override_until(override) <= now)
			json_integer_set(json_object_get(override, "until"),
					 json_count(now + LAPSE_RETRY_USEC));
}

static int on_lapse(sd_event_source *source, uint64_t usec, void *userdata)
{
	Config *config = userdata;
	usec_t now = clock_now();

	if (config->bypass_until && config->bypass_until <= now)
		config_set_bypass(config, 0);
	lapse_overrides(config, now);
	set_timer(config);
	return 0;
}

static int load_from_disk(Config *config, json_t *overrides)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	int r;

	problems_clear(&config->problems);
	r = policy_files_read(config->manager->options.config_dirs, &config->problems, &files);
	if (r >= 0) {
		json_decref(config->seen);
		config->seen = policy_files_to_json(files);
		r = apply(config, &files, overrides, &config->problems);
	}
	log_problems(&config->problems);
	return r;
}

int config_reload(Config *config)
{
	int r;

	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)clock_now());
	r = load_from_disk(config, config->overrides);
	if (r < 0) {
		log_error_errno(r == -EINVAL ? 0 : r, "Cannot reload, so the old policy stays");
	} else {
		config->observing = false;
		store(config);
		log_info("Reloaded the policy");
	}
	sd_notify(false, "READY=1");
	return r;
}

static int load_stored(Config *config, const json_t *stored, json_t *overrides)
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	int r = policy_files_from_json(stored, &files);

	return r < 0 ? r : apply(config, &files, overrides, &problems);
}

static int load_observing(Config *config, json_t *overrides)
{
	_cleanup_json_ json_t *files =
		json_pack("[{s:s s:s}]", "path", "fallback", "text", OBSERVE_ONLY);

	config->observing = true;
	return load_stored(config, files, overrides);
}

static int load_first(Config *config)
{
	_cleanup_json_ json_t *record = NULL, *none = json_object();
	json_t *overrides;
	int r = record_read(config->records_fd, RECORD, &record);

	if (r < 0 && r != -ENOENT)
		log_warning_errno(r, "Cannot read the stored overrides");
	overrides = json_object_get(record, "overrides");
	if (!json_is_object(overrides))
		overrides = none;
	config->bypass_until = (usec_t)json_integer_value(json_object_get(record, "bypass_until"));
	if (config->bypass_until == INT64_MAX)
		config->bypass_until = USEC_INFINITY;

	r = none ? load_from_disk(config, overrides) : -ENOMEM;
	if (r != -EINVAL)
		return r;
	if (load_stored(config, json_object_get(record, "files"), overrides) >= 0)
		return log_warning("Going on with the last valid policy");
	if (json_object_size(overrides) > 0 && load_from_disk(config, none) >= 0)
		return log_warning("Dropped the overrides, which do not fit the policy files");
	log_warning("There is no valid policy, so memgov only observes");
	return load_observing(config, none);
}

int config_new(Manager *m, Config **ret)
{
	Config *config = calloc(1, sizeof(Config));
	int r;

	if (!config)
		return -ENOMEM;
	config->manager = m;
	config->records_fd = records_open(m->runtime_fd, "config");
	r = config->records_fd < 0 ? config->records_fd : load_first(config);
	if (r < 0) {
		config_free(config);
		return r;
	}
	*ret = config;
	return 0;
}

void config_start(Config *config)
{
	config_set_bypass(config, config->bypass_until > clock_now() ? config->bypass_until : 0);
}

void config_free(Config *config)
{
	if (!config)
		return;
	sd_event_source_disable_unref(config->timer);
	closep(&config->records_fd);
	policy_free(config->policy);
	policy_files_free(config->files);
	problems_clear(&config->problems);
	json_decref(config->overrides);
	json_decref(config->seen);
	free(config);
}

/* By content, since a ConfigMap changes by way of links that inotify does not follow. */
static bool disk_has_changed(Config *config)
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_json_ json_t *found = NULL;

	found = policy_files_read(config->manager->options.config_dirs, &problems, &files) < 0
			? json_string(problems.count > 0 ? problems.lines[0] : "")
			: policy_files_to_json(files);
	if (!found || json_equal(found, config->seen))
		return false;
	json_decref(config->seen);
	config->seen = TAKE_PTR(found);
	return true;
}

void config_tick(Config *config)
{
	if (config->unstored)
		store(config);
	if (config->manager->options.reload_on_change && disk_has_changed(config))
		config_reload(config);
}

void config_report(const Config *config, json_t *notes, json_t *degraded)
{
	if (config->problems.count > 0)
		report_add(degraded, "The policy on disk is invalid, so %s: %s",
			   config->observing ? "memgov only observes"
					     : "an earlier one is in force",
			   config->problems.lines[0]);
	if (config->unstored)
		report_add(degraded, "Overrides cannot be stored, and would be lost in a restart.");
	if (config->bypass_until)
		report_add(notes, "Bypass is on: nothing is held, paused or clamped.");
}

const Problems *config_problems(const Config *config)
{
	return &config->problems;
}

json_t *config_overrides(const Config *config)
{
	return config->overrides;
}
