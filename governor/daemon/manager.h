/* The daemon's shared state: the event loop, the core and the features around it. */
#pragma once

#include <systemd/sd-bus.h>
#include <systemd/sd-event.h>

#include "core/governor.h"
#include "daemon/feature.h"
#include "policy/policy.h"

typedef struct Options {
	const char *const *config_dirs; /* ends with NULL; NULL for the standard ones */
	const char *runtime_dir, *state_dir;
	usec_t history_age;
	uint64_t history_bytes; /* 0: keep none */
	bool no_bpf;
	bool reload_on_change;
} Options;

typedef struct Config Config;
typedef struct Enforcer Enforcer;
typedef struct History History;
typedef struct Kills Kills;
typedef struct Places Places;
typedef struct Reclaimer Reclaimer;
typedef struct Sampler Sampler;
typedef struct Server Server;
typedef struct Tree Tree;
typedef struct Trims Trims;

typedef struct RunningFeature {
	const Feature *feature;
	void *state;
} RunningFeature;

struct Manager {
	Options options;
	sd_event *event;
	int runtime_fd, public_fd;
	int cgroup_fd; /* the root of the v2 tree, or negative if there is none */
	bool has_memory_controller;
	uint64_t descriptors_max;
	bool stopping;

	Governor *governor;
	/* The policy in force and what it was built from. They change at EVENT_RULES_SET. */
	const Policy *policy;
	const PolicyFiles *policy_files; /* or NULL */
	json_t *overrides;               /* see config.h */
	unsigned n_cpus;

	Config *config;
	Enforcer *enforcer;
	History *history;
	Kills *kills;
	Places *places;
	Reclaimer *reclaimer;
	Sampler *sampler;
	Server *server;
	Tree *tree;
	Trims *trims;
	sd_bus *bus;
	Map containers; /* by cgroup id; see names.h */

	RunningFeature *features;
	size_t n_features;
	sd_event_source *decide_source, *deadline_source, *tick_source;
	usec_t deadline;
	bool undecided, deciding;
};

/* Calls a hook of every feature that has it. */
#define MANAGER_CALL(m, hook, ...)                                                                 \
	do {                                                                                       \
		FOREACH_ARRAY(_running, (m)->features, (m)->n_features)                            \
			if (_running->feature->hook)                                               \
				_running->feature->hook((m), _running->state, ##__VA_ARGS__);      \
	} while (0)

/* Kills and sensing go first, and work that can wait goes last. */
#define PRIORITY_KILLS (-150)
#define PRIORITY_SENSE (-100)
#define PRIORITY_CONTROL (-50)

#define TIMER_ACCURACY_USEC USEC_PER_MSEC

/* runtime_fd is the locked runtime directory, and stays the caller's. Logs why it fails. */
int manager_new(const Options *options, int runtime_fd, const Feature *const *features,
		size_t n_features, Manager **ret);
void manager_free(Manager *m);
DEFINE_CLEANUP(Manager *, manager_free)
/* Serves until told to stop. */
int manager_run(Manager *m);

/*
 * Lets the core and the features draw the consequences of what has been put in. It happens by
 * itself before the loop next sleeps; call it to have the outcome now. Never from an event hook.
 */
void manager_decide(Manager *m);
/* Makes sure of one more round of decisions. */
void manager_decide_later(Manager *m);

/* Tells the listeners of something that the daemon did or noticed: give its word and detail. */
void manager_announce(Manager *m, Event event);

/* Appends a printable sentence to an array of the report hook. */
void report_add(json_t *sentences, const char *format, ...) _printf_(2, 3);
/* New arrays of sentences: what the daemon does without, and what is wrong. */
int manager_report(Manager *m, json_t **ret_notes, json_t **ret_degraded);

/*
 * Whether a descriptor just opened for a workload's sake may be kept. The last few are for the
 * operator, and for reading cgroups and undoing actions.
 */
bool manager_can_spare(const Manager *m, int fd);

/* The destination, path and interface for a call to PID 1. */
#define SYSTEMD_MANAGER                                                                            \
	"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"

/* The system bus, on the event loop: make only asynchronous calls. -ENOENT without systemd. */
int manager_bus(Manager *m, sd_bus **ret);

/*
 * Sets a one-shot timer, making it on first use; USEC_INFINITY turns it off. Free it with
 * sd_event_source_disable_unref().
 */
int manager_set_timer(Manager *m, sd_event_source **timer, usec_t when,
		      sd_event_time_handler_t handler, void *userdata);
