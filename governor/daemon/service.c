/* Starts the parts in order, passes the core's events round, and runs the loop. */
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/config.h"
#include "daemon/log.h"
#include "daemon/own-memory.h"
#include "daemon/sense/sampler.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server.h"
#include "host/cgroup.h"
#include "wire/protocol.h"

#define TICK_USEC USEC_PER_SEC

static void on_event(const Event *event, void *userdata)
{
	Manager *m = userdata;

	/* The tree makes a node's Cgroup before anyone needs it, and frees it afterwards. */
	if (event->kind == EVENT_NODE_ADDED)
		tree_event(m->tree, event);
	MANAGER_CALL(m, event, event);
	sampler_event(m->sampler, event);
	server_event(m->server, event);
	if (event->kind == EVENT_NODE_REMOVED)
		tree_event(m->tree, event);
	manager_decide_later(m);
}

static int on_decide(sd_event_source *source, void *userdata)
{
	manager_decide(userdata);
	return 0;
}

static int on_tick(sd_event_source *source, uint64_t usec, void *userdata)
{
	Manager *m = userdata;

	tree_tick(m->tree);
	sampler_tick(m->sampler);
	server_tick(m->server);
	MANAGER_CALL(m, tick);
	manager_decide(m);
	return manager_set_timer(m, &m->tick_source, clock_now() + TICK_USEC, on_tick, m);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
	Manager *m = userdata;

	if (info->ssi_signo != SIGHUP)
		return sd_event_exit(m->event, 0);
	config_reload(m->config);
	return 0;
}

static int start_loop(Manager *m)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
	int r = sd_event_new(&m->event);

	if (r >= 0)
		r = sd_event_add_defer(m->event, &m->decide_source, on_decide, m);
	if (r >= 0)
		r = sd_event_source_set_priority(m->decide_source, PRIORITY_CONTROL);
	if (r >= 0)
		r = manager_set_timer(m, &m->tick_source, clock_now() + TICK_USEC, on_tick, m);
	/* The tick carries the slots' heartbeat. */
	if (r >= 0)
		r = sd_event_source_set_priority(m->tick_source, PRIORITY_CONTROL);
	FOREACH_ARRAY(signal, signals, ELEMENTSOF(signals))
		if (r >= 0)
			r = sd_event_add_signal(m->event, NULL, *signal, on_signal, m);
	return r;
}

static int look_at_host(Manager *m)
{
	struct rlimit descriptors;

	if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0)
		return negative_errno();
	m->descriptors_max = descriptors.rlim_cur;
	m->n_cpus = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
	m->cgroup_fd = cgroup_mount_open(&m->has_memory_controller);
	return m->cgroup_fd == -ENOMEDIUM ? 0 : m->cgroup_fd;
}

static int start_parts(Manager *m)
{
	int r;

	m->public_fd = dir_ensure_at(m->runtime_fd, PUBLIC_DIR, 0755);
	r = m->public_fd;
	if (r >= 0)
		r = look_at_host(m);
	if (r >= 0)
		r = start_loop(m);
	if (r >= 0)
		r = config_new(m, &m->config);
	if (r >= 0)
		r = governor_new(policy_rules(m->policy), on_event, m, &m->governor);
	if (r >= 0)
		r = sampler_new(m, &m->sampler);
	if (r >= 0)
		r = tree_new(m, &m->tree);
	if (r >= 0)
		r = server_new(m, &m->server);
	return r < 0 ? log_error_errno(r, "Cannot start") : 0;
}

static int start_feature(Manager *m, const Feature *feature)
{
	void *state = calloc(1, max_u64(feature->state_size, 1));
	int r;

	if (!state)
		return -ENOMEM;
	m->features[m->n_features++] = (RunningFeature){ feature, state };
	r = feature->start ? feature->start(m, state) : 0;
	return r < 0 ? r : server_add_methods(m->server, feature->methods, state);
}

static int start_features(Manager *m, const Feature *const *features, size_t count)
{
	int r;

	m->features = calloc(count, sizeof(RunningFeature));
	if (!m->features)
		return log_error_errno(-ENOMEM, "Cannot start");
	for (size_t i = 0; i < count; i++) {
		r = start_feature(m, features[i]);
		if (r < 0)
			return log_error_errno(r, "Cannot start %s", features[i]->name);
	}
	r = tree_scan(m->tree);
	if (r < 0)
		return log_error_errno(r, "Cannot read the cgroup tree");
	FOREACH_ARRAY(running, m->features, m->n_features) {
		r = running->feature->restore ? running->feature->restore(m, running->state) : 0;
		if (r < 0)
			return log_error_errno(r, "Cannot restore %s", running->feature->name);
	}
	return 0;
}

int manager_new(const Options *options, int runtime_fd, const Feature *const *features,
		size_t n_features, Manager **ret)
{
	_cleanup_(manager_freep) Manager *m = malloc(sizeof(Manager));
	int r;

	if (!m)
		return log_error_errno(-ENOMEM, "Cannot start");
	*m = (Manager){
		.options = *options,
		.runtime_fd = runtime_fd,
		.public_fd = -1,
		.cgroup_fd = -1,
		.deadline = USEC_INFINITY,
	};
	r = start_parts(m);
	if (r >= 0)
		r = start_features(m, features, n_features);
	if (r >= 0)
		r = server_listen(m->server);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(m);
	return 0;
}

int manager_run(Manager *m)
{
	int r = sd_event_set_watchdog(m->event, true);

	if (r >= 0) {
		manager_decide(m);
		/* Loading BPF reads megabytes of the kernel's types. */
		own_memory_trim();
		sd_notify(false, "READY=1");
		r = sd_event_loop(m->event);
		sd_notify(false, "STOPPING=1");
	}
	return r < 0 ? log_error_errno(r, "The event loop failed") : 0;
}

void manager_free(Manager *m)
{
	if (!m)
		return;
	m->stopping = true;
	MANAGER_CALL(m, stopping);
	server_close_all(m->server);
	/* Taken off the list first, so that a stopped feature hears nothing more. */
	while (m->n_features > 0) {
		RunningFeature *running = &m->features[--m->n_features];

		if (running->feature->stop)
			running->feature->stop(m, running->state);
		free(running->state);
	}
	free(m->features);
	server_free(m->server);
	tree_free(m->tree);
	sampler_free(m->sampler);
	governor_free(m->governor);
	config_free(m->config);
	sd_bus_close_unref(m->bus);
	sd_event_source_disable_unref(m->decide_source);
	sd_event_source_disable_unref(m->deadline_source);
	sd_event_source_disable_unref(m->tick_source);
	sd_event_unref(m->event);
	closep(&m->public_fd);
	closep(&m->cgroup_fd);
	free(m);
}
