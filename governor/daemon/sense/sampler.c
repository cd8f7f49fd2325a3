/*
 * After each sample a limit gets a budget: the bytes that may be charged before its gate could
 * close. With the tripwire, a limit that nothing is charged to costs no reads at all. Without it,
 * the same room sets how soon to poll.
 */
#include "daemon/sense/sampler.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/log.h"
#include "daemon/sense/quota.h"
#include "daemon/sense/reading.h"
#include "daemon/sense/swap.h"
#include "host/writes.h"

/* Near a threshold the budget stops shrinking here, four of the kernel's batches of 64 pages. */
#define BUDGET_FLOOR_BYTES MIB
#define BUDGET_FLOOR_MAX_BYTES (64 * MIB)
/* No more than this many wake-ups in this time. */
#define TRIP_BURST 20
#define TRIP_INTERVAL_USEC (10 * USEC_PER_MSEC)

/* A poll must come before growth at this rate, or at four times the rate seen, uses up the room. */
#define POLL_ASSUMED_RATE (4 * GIB)
#define POLL_MIN_USEC (20 * USEC_PER_MSEC)

#define FRESH_USEC (100 * USEC_PER_MSEC)
#define STALE_USEC (5 * USEC_PER_SEC)
#define RETRY_USEC USEC_PER_SEC
#define REFRESH_BUDGET_USEC (50 * USEC_PER_MSEC)
#define THOROUGH_BUDGET_USEC (500 * USEC_PER_MSEC)
#define PROBES_KEPT_MAX 2048
#define SWEEP_TICKS 120
/* The tick reads the host if that is due within this time, which saves a wake-up. */
#define HOST_SLACK_USEC (100 * USEC_PER_MSEC)

struct Sampler {
	Manager *manager;
	Tripwire *tripwire;
	int tripwire_error;
	sd_event_source *source;
	Host host;
	uint64_t dropped;
	size_t n_probes_kept;
	List checks; /* of Cgroup: those that the next tick looks at */
	size_t n_ticks;
	uint64_t swap_free_bytes; /* by which every limit has been checked */
	usec_t ticked_at;
};

static uint64_t charged(const Cgroup *cgroup)
{
	return cgroup->wire ? wire_charged(cgroup->wire) : 0;
}

static uint64_t budget(const Cgroup *cgroup)
{
	const Limit *limit = cgroup->node->limit;
	uint64_t bytes = cgroup->extra_budget_bytes;

	if (limit && !limit->gate.closed)
		bytes = min_u64(bytes, sub_sat(limit->throttle_bytes, limit->usage_bytes));
	if (cgroup->wire && cgroup->peak_mark_bytes)
		bytes = min_u64(bytes,
				sub_sat(cgroup->peak_mark_bytes, cgroup->node->sample.usage_bytes));
	return max_u64(bytes, max_u64(cgroup->budget_floor_bytes, BUDGET_FLOOR_BYTES));
}

static usec_t interval(const Cgroup *cgroup)
{
	const Node *node = cgroup->node;
	usec_t usec = min_u64(node_sample_interval(node), cgroup->extra_interval);
	uint64_t room = budget(cgroup);

	/* Charges to the root cgroup itself pass no hook, nor does the end of rereading. */
	if (node->limit &&
	    (cgroup->active || !cgroup->wire || !node->parent || node->sample.reread_bytes > 0))
		usec = min_u64(usec, node->group->rules.gate.check_interval);
	if (!cgroup->wire && node->populated && room != BYTES_UNLIMITED) {
		uint64_t rate = max_u64(4 * cgroup->growth_rate, POLL_ASSUMED_RATE);

		usec = min_u64(usec, max_u64(mul_div(room, USEC_PER_SEC, rate), POLL_MIN_USEC));
	}
	return node->sample_failed ? min_u64(usec, RETRY_USEC) : usec;
}

/* Reading the limits of a tenant that has very many comes out of its time. */
static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	Cgroup *cgroup = userdata, *tenant = cgroup->counted_in;
	usec_t now = clock_now();

	if (!tenant || tenant->quota.n_cgroups <= TENANT_CGROUPS_MIN) {
		cgroup_sample(cgroup, now);
	} else if (tenant_has_time(tenant, now)) {
		usec_t started = tenant_start_work();

		cgroup_sample(cgroup, now);
		tenant_end_work(tenant, started);
	} else {
		/* Spread out, so that each gets a turn. */
		manager_set_timer(cgroup->manager, &cgroup->timer,
				  now + RETRY_USEC + now % 997 * USEC_PER_MSEC, on_timer, cgroup);
	}
	return 0;
}

void cgroup_check_soon(Cgroup *cgroup)
{
	if (!list_is_linked(&cgroup->in_checks))
		list_append(&cgroup->manager->sampler->checks, &cgroup->in_checks);
}

static void schedule(Cgroup *cgroup)
{
	usec_t usec = interval(cgroup), when = add_sat(cgroup->read_at, usec);

	if (cgroup->wire)
		wire_arm(cgroup->wire, add_sat(cgroup->charged_at_sample, budget(cgroup)));
	/* The tick stands in for a timer that cannot be made. */
	cgroup->due_at = when;
	if (cgroup->depth == 0 && usec >= USEC_PER_SEC)
		when = add_sat(when, HOST_SLACK_USEC);
	if (manager_set_timer(cgroup->manager, &cgroup->timer, when, on_timer, cgroup) < 0)
		cgroup_check_soon(cgroup);
}

/* Reading through open files is several times cheaper, but descriptors are finite. */
static void keep_or_close_probe(Cgroup *cgroup)
{
	Sampler *sampler = cgroup->manager->sampler;
	bool wanted = cgroup->node->limit || cgroup->extra_budget_bytes != BYTES_UNLIMITED;

	sampler->n_probes_kept -= cgroup->keeps_probe;
	cgroup->keeps_probe =
		wanted && sampler->n_probes_kept <
				  min_u64(PROBES_KEPT_MAX, cgroup->manager->descriptors_max / 16);
	sampler->n_probes_kept += cgroup->keeps_probe;
	if (!cgroup->keeps_probe)
		probe_close(&cgroup->probe);
}

/*
 * A file streamed near a threshold spends budget after budget and adds nothing. Each such wake-up
 * doubles the floor, up to half the room between the threshold and the limit; growth resets it.
 */
static void adapt_floor(Cgroup *cgroup, uint64_t charged_bytes, uint64_t grown_bytes)
{
	const Limit *limit = cgroup->node->limit;
	uint64_t most = BUDGET_FLOOR_MAX_BYTES;

	if (charged_bytes < BUDGET_FLOOR_BYTES / 2)
		return;
	if (limit)
		most = min_u64(most, sub_sat(limit->limit_bytes, limit->throttle_bytes) / 2);
	cgroup->budget_floor_bytes =
		grown_bytes >= charged_bytes / 4
			? 0
			: min_u64(2 * max_u64(cgroup->budget_floor_bytes, BUDGET_FLOOR_BYTES),
				  most);
}

void cgroup_sample(Cgroup *cgroup, usec_t now)
{
	Manager *m = cgroup->manager;
	Node *node = cgroup->node;
	const Sample before = node->sample;
	const bool first = !node->sampled_at;
	/* Taken before the files, so that a charge in between counts against the next budget. */
	uint64_t count = charged(cgroup), grown;
	Sample sample;
	int r;

	cgroup->outdated = false;
	r = cgroup_read(cgroup, &m->sampler->host, now, &sample);
	if (r >= 0) {
		MANAGER_CALL(m, adjust_sample, cgroup, &sample);
		governor_sample(m->governor, node, &sample, now);
	} else {
		governor_sample(m->governor, node, NULL, now);
		if (!cgroup_is_gone(r))
			log_limited(r, "Cannot measure %s", cgroup->path);
	}

	grown = first ? 0 : sub_sat(node->sample.usage_bytes, before.usage_bytes);
	if (now > cgroup->read_at)
		cgroup->growth_rate = mul_div(grown, USEC_PER_SEC, now - cgroup->read_at);
	adapt_floor(cgroup, count - cgroup->charged_at_sample, grown);
	cgroup->active = count != cgroup->charged_at_sample;
	cgroup->charged_at_sample = count;
	cgroup->read_at = now;
	keep_or_close_probe(cgroup);
	schedule(cgroup);
}

static void add_wire(Cgroup *cgroup)
{
	Tripwire *tripwire = cgroup->manager->sampler->tripwire;
	int r;

	if (!tripwire || cgroup->wire)
		return;
	r = tripwire_add(tripwire, cgroup->id, &cgroup->wire);
	if (r < 0)
		log_limited(r, "Polling %s, since the tripwire cannot watch it", cgroup->path);
}

void cgroup_start_sampling(Cgroup *cgroup)
{
	/* If this fails, the tree's first look at the cgroup tries again. */
	if (cgroup->manager->has_memory_controller)
		memory_read_settings(cgroup->fd, &cgroup->settings);
	add_wire(cgroup);
	cgroup->events_changed = true;
	cgroup_check_soon(cgroup);
	cgroup_sample(cgroup, clock_now());
}

int cgroup_refresh_settings(Cgroup *cgroup)
{
	const MemorySettings *s = &cgroup->settings;
	uint64_t swap_max_before = s->swap_max_bytes;
	int r;

	if (!cgroup->manager->has_memory_controller)
		return 0;
	r = memory_read_settings(cgroup->fd, &cgroup->settings);
	if (r < 0)
		return r;
	if (s->present)
		add_wire(cgroup);
	if (s->swap_max_bytes != swap_max_before) {
		swap_cap_changed(cgroup);
		cgroup->manager->sampler->swap_free_bytes = 0;
	}
	if (cgroup->node->sampled_at || cgroup->node->limit || s->protected_bytes > 0 ||
	    memory_limit(s) != BYTES_UNLIMITED) {
		cgroup->events_changed = true;
		cgroup_sample(cgroup, clock_now());
	}
	return 0;
}

void cgroup_stop_sampling(Cgroup *cgroup)
{
	Sampler *sampler = cgroup->manager->sampler;

	if (cgroup->wire)
		tripwire_remove(sampler->tripwire, cgroup->id, cgroup->wire);
	sampler->n_probes_kept -= cgroup->keeps_probe;
	list_remove(&cgroup->in_checks);
	probe_close(&cgroup->probe);
	sd_event_source_disable_unref(cgroup->timer);
}

void cgroup_set_extra_watch(Cgroup *cgroup, uint64_t budget_bytes, usec_t interval_usec)
{
	cgroup->extra_budget_bytes = budget_bytes;
	cgroup->extra_interval = interval_usec;
	schedule(cgroup);
}

void cgroup_refresh_path(Cgroup *cgroup)
{
	usec_t now = clock_now();

	for (const Node *node = cgroup->node; node; node = node->parent)
		if (node->limit && now - cgroup_of(node)->read_at > FRESH_USEC)
			cgroup_sample(cgroup_of(node), now);
}

/* The stalest go first, so that calls that each run out of time still reach every limit. */
static void refresh_within(Sampler *sampler, usec_t budget_usec)
{
	static const usec_t ages[] = { STALE_USEC, FRESH_USEC };
	usec_t start = clock_now(), now = start;

	FOREACH_ARRAY(age, ages, ELEMENTSOF(ages))
		MAP_FOREACH(Node, node, &sampler->manager->governor->nodes) {
			Cgroup *cgroup = cgroup_of(node);

			if (now - start > budget_usec)
				return;
			if (!node->limit || sub_sat(start, cgroup->read_at) <= *age)
				continue;
			cgroup_sample(cgroup, now);
			if (sampler->tripwire)
				tripwire_process(sampler->tripwire);
			now = clock_now();
		}
}

void sampler_refresh(Sampler *sampler)
{
	refresh_within(sampler, REFRESH_BUDGET_USEC);
}

void sampler_refresh_thoroughly(Sampler *sampler)
{
	refresh_within(sampler, THOROUGH_BUDGET_USEC);
}

/* The host announces no events, but has none of its own while much is free. */
static bool may_have_events(const Cgroup *cgroup)
{
	const Sample *sample = &cgroup->node->sample;

	if (cgroup->depth == 0)
		return cgroup->events_changed ||
		       sample->current_bytes > sample->limit_bytes - sample->limit_bytes / 8;
	/* A limit that is not judged, such as a clamp, still causes stall. */
	return cgroup->events_changed && memory_limit(&cgroup->settings) != BYTES_UNLIMITED;
}

/* Whether the limit's usage may have changed in a way that no wire or timer would report. */
static bool needs_reading(Cgroup *cgroup, usec_t now)
{
	Host *host = &cgroup->manager->sampler->host;
	bool killed = may_have_events(cgroup) && cgroup_read_events(cgroup, host, now);

	if (!cgroup->node->limit)
		return false;
	return killed || (cgroup->outdated && host->swap_free_bytes > 0) ||
	       cgroup->node->sample.swappable_bytes > host->swap_free_bytes ||
	       (cgroup->depth == 0 && cgroup->due_at <= now + HOST_SLACK_USEC);
}

/*
 * Usage changes with no charge when memory is freed, which shows in memory.current, and when cache
 * is locked, which matters only if there is enough of it to close the gate.
 */
static bool may_have_drifted(const Cgroup *cgroup)
{
	const Node *node = cgroup->node;
	uint64_t before = node->sample.current_bytes, bytes;

	if (!node->limit || !cgroup->wire || cgroup->depth == 0 || before < MIB)
		return false;
	return before >= node->limit->throttle_bytes ||
	       cgroup_read_current(cgroup->fd, &bytes) < 0 || bytes + MIB < before;
}

static void check(Sampler *sampler, Cgroup *cgroup, bool trips_lost, usec_t now)
{
	uint64_t count = charged(cgroup), fresh = count - cgroup->charged_at_tick;

	if (cgroup->checked_at == now)
		return;
	cgroup->checked_at = now;
	cgroup->allocation_rate =
		mul_div(fresh, USEC_PER_SEC, max_u64(now - sampler->ticked_at, 1));
	cgroup->charged_at_tick = count;
	if (fresh == 0 && cgroup->depth > 0)
		list_remove(&cgroup->in_checks);
	if (needs_reading(cgroup, now) ||
	    (cgroup->read_at && cgroup->due_at <= now && !cgroup->timer)) {
		cgroup_sample(cgroup, clock_now());
	} else if (count != cgroup->charged_at_sample &&
		   ((cgroup->node->limit && !cgroup->active) || trips_lost)) {
		/* This also sets a wire again whose trip was lost. */
		cgroup->active = true;
		schedule(cgroup);
	}
}

static void on_charged(uint64_t cgroup_id, void *userdata)
{
	Cgroup *cgroup = tree_find_id(userdata, cgroup_id);

	if (cgroup)
		cgroup_check_soon(cgroup);
}

/* A cgroup in which nothing happens is looked at only when this comes round. */
static void sweep(Sampler *sampler, const Map *nodes)
{
	size_t turn = sampler->n_ticks++ % SWEEP_TICKS;
	size_t position = nodes->capacity * turn / SWEEP_TICKS;
	size_t end = nodes->capacity * (turn + 1) / SWEEP_TICKS;

	for (const Node *node; (node = map_next(nodes, &position)) && position <= end;)
		if (may_have_drifted(cgroup_of(node)))
			cgroup_sample(cgroup_of(node), clock_now());
}

void sampler_tick(Sampler *sampler)
{
	const Map *nodes = &sampler->manager->governor->nodes;
	uint64_t dropped = sampler->tripwire ? tripwire_dropped(sampler->tripwire) : 0;
	bool trips_lost = dropped != sampler->dropped;
	usec_t now = clock_now();

	if (sampler->tripwire)
		tripwire_each_charged(sampler->tripwire, on_charged);
	LIST_FOREACH(Cgroup, cgroup, &sampler->checks, in_checks)
		check(sampler, cgroup, trips_lost, now);
	if (trips_lost || sampler->swap_free_bytes != sampler->host.swap_free_bytes) {
		sampler->swap_free_bytes = sampler->host.swap_free_bytes;
		MAP_FOREACH(Node, node, nodes)
			check(sampler, cgroup_of(node), trips_lost, now);
	}
	sweep(sampler, nodes);
	sampler->ticked_at = now;
	sampler->dropped = dropped;
}

void sampler_event(Sampler *sampler, const Event *event)
{
	switch (event->kind) {
	case EVENT_NODE_REMOVED:
		/* It may have had a kill that only the host's count still shows. */
		cgroup_of(sampler->manager->governor->root)->events_changed = true;
		break;
	case EVENT_SAMPLE_PACE:
	case EVENT_NODE_POPULATED:
	case EVENT_GATE_CHANGED:
	case EVENT_LIMIT_ADDED:
		schedule(cgroup_of(event->node));
		break;
	default:
		break;
	}
}

void sampler_reschedule(Sampler *sampler)
{
	MAP_FOREACH(Node, node, &sampler->manager->governor->nodes)
		if (node->limit)
			schedule(cgroup_of(node));
}

static void on_trip(uint64_t cgroup_id, void *userdata)
{
	Cgroup *cgroup = tree_find_id(userdata, cgroup_id);

	if (cgroup)
		cgroup_sample(cgroup, clock_now());
}

static int on_ring(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	tripwire_process(userdata);
	return 0;
}

_printf_(2, 0) static int print_libbpf(enum libbpf_print_level level, const char *format,
				       va_list arguments)
{
	/* Without privileges, failing is expected and one line says enough. */
	return level == LIBBPF_WARN && geteuid() == 0 ? vfprintf(stderr, format, arguments) : 0;
}

static int start_tripwire(Sampler *sampler)
{
	_cleanup_(tripwire_freep) Tripwire *tripwire = NULL;
	Manager *m = sampler->manager;
	int r;

	libbpf_set_print(print_libbpf);
	r = tripwire_new(m->cgroup_fd, on_trip, m, &tripwire);
	if (r >= 0)
		r = sd_event_add_io(m->event, &sampler->source, tripwire_fd(tripwire), EPOLLIN,
				    on_ring, tripwire);
	if (r >= 0)
		r = sd_event_source_set_priority(sampler->source, PRIORITY_SENSE);
	if (r >= 0)
		r = sd_event_source_set_ratelimit(sampler->source, TRIP_INTERVAL_USEC, TRIP_BURST);
	if (r < 0) {
		sampler->source = sd_event_source_disable_unref(sampler->source);
		return r;
	}
	sampler->tripwire = TAKE_PTR(tripwire);
	return 0;
}

int sampler_new(Manager *m, Sampler **ret)
{
	Sampler *sampler = calloc(1, sizeof(Sampler));

	if (!sampler)
		return -ENOMEM;
	sampler->manager = m;
	sampler->host.probe = PROBE_CLOSED;
	sampler->ticked_at = clock_now();
	if (m->has_memory_controller && !m->options.no_bpf)
		sampler->tripwire_error = start_tripwire(sampler);
	*ret = sampler;
	return 0;
}

void sampler_free(Sampler *sampler)
{
	if (!sampler)
		return;
	sd_event_source_disable_unref(sampler->source);
	tripwire_free(sampler->tripwire);
	probe_close(&sampler->host.probe);
	free(sampler);
}

const char *sampler_sensing(const Sampler *sampler)
{
	return sampler->tripwire                         ? "bpf"
	       : sampler->manager->has_memory_controller ? "poll"
							 : "host";
}

void sampler_report(const Sampler *sampler, json_t *notes, json_t *degraded)
{
	const Manager *m = sampler->manager;
	size_t n_failed = 0;

	if (!m->has_memory_controller)
		report_add(notes, "There is no cgroup v2 memory controller, so only the host's "
				  "memory and reported heaps are limits.");
	else if (m->options.no_bpf)
		report_add(notes, "Polling, since --no-bpf was given.");
	else if (sampler->tripwire_error == -ENODATA)
		report_add(notes, "Polling, since the BPF tripwire missed a trial allocation.");
	else if (!sampler->tripwire)
		report_add(notes, "Polling, since the BPF tripwire could not be loaded: %s.",
			   strerror(-sampler->tripwire_error));
	else if (tripwire_hook(sampler->tripwire) == HOOK_ALLOCATION)
		report_add(notes, "The tripwire counts page allocations, since its hook on charges "
				  "could not be shown to work here.");
	if (cgroup_is_namespace_root(cgroup_of(m->governor->root)))
		report_add(notes, "In a cgroup namespace: / is its root and has its limit, within "
				  "the host's memory. Limits above it are not seen.");
	if (sampler->dropped > 0)
		report_add(notes, "The tripwire's ring had no room for %ju wake-ups.",
			   (uintmax_t)sampler->dropped);

	LIST_FOREACH(Limit, limit, &m->governor->limits, in_governor)
		n_failed += limit->kind != LIMIT_HEAP && limit->node->sample_failed;
	if (n_failed > 0)
		report_add(degraded, "%zu limits cannot be measured.", n_failed);
}
