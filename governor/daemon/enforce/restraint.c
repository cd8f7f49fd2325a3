/* Pausing, clamping and killing one workload, and noticing when someone else steps in. */
#include "daemon/enforce/restraint.h"

#include <stdarg.h>

#include "base/clock.h"
#include "core/explain.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"
#include "daemon/sampler.h"

/* Below memory.current the write itself would reclaim, and block. This covers one huge page. */
#define CLAMP_MARGIN_BYTES (2 * MIB)
/* A throttled task sleeps on after a clamp ends, for up to MEMCG_MAX_HIGH_DELAY_JIFFIES. */
#define CLAMP_LINGERS_USEC (2100 * USEC_PER_MSEC)

_printf_(4, 5) static void announce(const Workload *w, const char *kind, bool alarming,
				    const char *format, ...)
{
	char detail[768];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	manager_announce(w->cgroup->manager, (Event){ .word = kind,
						      .node = w->cgroup->node,
						      .detail = detail,
						      .alarming = alarming,
						      .observed = w->observed });
}

static const Entry *strongest_entry(const Workload *w)
{
	const Entry *strongest = NULL;

	LIST_FOREACH(Entry, entry, &w->entries, in_workload)
		if (!strongest || entry->contender.restraint > strongest->contender.restraint ||
		    (entry->contender.restraint == strongest->contender.restraint &&
		     entry->contender.stuck))
			strongest = entry;
	return strongest;
}

static void explain(const Entry *entry, char *text, size_t size)
{
	/* Not node->limit, which is NULL from the moment that the limit is lifted. */
	const Limit *limit = &entry->arena->cgroup->node->own_limit;
	const Contender *c = &entry->contender;

	snprintf(text, size, "it has grown to %s, and %s is at %s of %s%s",
		 format_size(c->facts.usage_bytes).text, limit_name(limit).text,
		 format_size(limit->usage_bytes).text, format_size(limit->limit_bytes).text,
		 c->denial == DENIAL_ROOM ? ", with the rest kept for others to finish" : "");
}

static bool is_clamped(const Workload *w)
{
	return w->change.recorded && w->change.knob == KNOB_HIGH;
}

static void count_clamp(const Workload *w, int delta)
{
	usec_t until = clock_now() + CLAMP_LINGERS_USEC;

	for (const Node *node = w->cgroup->node; node; node = node->parent) {
		cgroup_of(node)->n_clamps += delta;
		cgroup_of(node)->stall_is_ours = true;
		cgroup_of(node)->own_stall_until = until;
	}
}

void cgroup_hide_own_effects(Cgroup *cgroup, Sample *sample)
{
	const Workload *w = cgroup->workload;

	if (w && is_clamped(w) && cgroup->settings.high_bytes == w->change.after)
		sample->limit_bytes = min_u64(cgroup->settings.max_bytes, w->change.before);
	/* PSI cannot tell a clamp's stall from any other, here or in any ancestor. */
	if (cgroup->stall_is_ours) {
		cgroup->own_stall_usec =
			sub_sat(sample->stall_usec, cgroup->node->sample.stall_usec);
		cgroup->stall_is_ours =
			cgroup->n_clamps > 0 || clock_now() < cgroup->own_stall_until;
	}
	sample->stall_usec = sub_sat(sample->stall_usec, cgroup->own_stall_usec);
}

void workload_forget_change(Workload *w)
{
	if (is_clamped(w))
		count_clamp(w, -1);
	change_forget(&w->change, w->enforcer->records_fd, w->cgroup);
}

static void note_own_write(Workload *w, Knob knob)
{
	w->n_own_writes += knob == KNOB_FREEZE;
	w->wrote_at = clock_now();
	/* Now, or a sample before inotify's news would take a lifted clamp for a limit. */
	if (knob == KNOB_HIGH && !w->cgroup->manager->stopping)
		cgroup_refresh_settings(w->cgroup);
}

static int lift(Workload *w)
{
	bool clamped = is_clamped(w);
	int r = change_undo(&w->change, w->enforcer->records_fd, w->cgroup);

	if (r >= 0 && clamped)
		count_clamp(w, -1);
	if (r > 0)
		note_own_write(w, w->change.knob);
	return r;
}

/* -EALREADY if someone else has done as much, and then it is theirs to undo. */
static int impose(Workload *w, const Contender *verdict)
{
	Knob knob = verdict->restraint == RESTRAINT_PAUSE ? KNOB_FREEZE : KNOB_HIGH;
	uint64_t before, after = 1, page = (uint64_t)getpagesize();
	int r = knob_read(w->cgroup->fd, knob, &before);

	if (r >= 0 && knob == KNOB_HIGH) {
		r = cgroup_read_current(w->cgroup->fd, &after);
		after = max_u64(after + CLAMP_MARGIN_BYTES, verdict->clamp_floor_bytes) / page *
			page;
	}
	if (r < 0)
		return r;
	if (knob == KNOB_FREEZE ? before != 0 : before <= after)
		return -EALREADY;
	r = change_make(&w->change, w->enforcer->records_fd, w->cgroup, knob, before, after);
	if (is_clamped(w)) {
		count_clamp(w, 1);
		workload_ask_about_oomd(w);
	}
	if (w->change.recorded)
		note_own_write(w, knob);
	return r;
}

static void note_failure(Workload *w, int error, const char *what)
{
	backoff_fail(&w->backoff, error, &w->enforcer->random_state, clock_now());
	if (error != -EALREADY && !cgroup_is_gone(error))
		announce(w, "failure", true, "cannot %s it: %s", what, strerror(-error));
}

static void announce_release(const Workload *w, Restraint was)
{
	bool expired = false;

	LIST_FOREACH(Entry, entry, &w->entries, in_workload)
		expired |= entry->contender.expired;
	announce(w, was == RESTRAINT_PAUSE ? "thaw" : "unclamp", expired, "after %s%s",
		 format_duration(clock_now() - w->restrained_at).text,
		 expired ? ", which is all that MaxPause= allows" : "");
}

static void change_restraint(Workload *w, const Entry *entry, Restraint wanted, bool observed)
{
	const char *kind = wanted == RESTRAINT_PAUSE ? "pause" : "clamp";
	Restraint was = w->restraint;
	char reason[512];
	int r = lift(w);

	if (r < 0) {
		log_limited(r, "Cannot release %s, and will try again", w->cgroup->path);
		return;
	}
	w->restraint = RESTRAINT_NONE;
	if (wanted != RESTRAINT_NONE && !observed)
		r = impose(w, &entry->contender);
	if (was != RESTRAINT_NONE)
		announce_release(w, was);
	w->observed = observed;
	if (r < 0) {
		lift(w);
		note_failure(w, r, kind);
	} else if (wanted != RESTRAINT_NONE) {
		w->restraint = wanted;
		w->restrained_at = clock_now();
		w->backoff = (Backoff){ 0 };
		explain(entry, reason, sizeof(reason));
		announce(w, kind, false, "%s", reason);
	}
}

void workload_apply(Workload *w)
{
	const Entry *entry = strongest_entry(w);
	bool observed = w->cgroup->node->group->rules.gate.observe,
	     stuck = entry && entry->contender.stuck;
	Restraint wanted = entry ? entry->contender.restraint : RESTRAINT_NONE;
	char reason[512];

	if (wanted != RESTRAINT_NONE &&
	    (clock_now() < w->left_alone_until || !backoff_allows(&w->backoff, clock_now())))
		wanted = RESTRAINT_NONE;
	if (wanted != w->restraint || observed != w->observed ||
	    w->change.recorded != (wanted != RESTRAINT_NONE && !observed))
		change_restraint(w, entry, wanted, observed);
	if (stuck && !w->stuck) {
		explain(entry, reason, sizeof(reason));
		announce(w, "stuck", true, "%s, and nothing is freeing any", reason);
	}
	w->stuck = stuck;
	if (w->restraint != RESTRAINT_NONE || w->change.recorded)
		list_append(&w->enforcer->restrained, &w->in_restrained);
	else
		list_remove(&w->in_restrained);
}

void workload_leave_alone(Workload *w, usec_t duration, const char *why)
{
	w->left_alone_until = clock_now() + duration;
	announce(w, "yield", false, "%s", why);
	workload_apply(w);
	LIST_FOREACH(Entry, entry, &w->entries, in_workload)
		arena_invalidate(w->enforcer, entry->arena);
}

void workload_file_changed(Workload *w, const char *file)
{
	bool is_ours = file && streq(file, knob_file(KNOB_FREEZE)) && w->n_own_writes > 0;
	Change change = w->change;
	uint64_t value;

	w->n_own_writes -= is_ours;
	if (!change.recorded || (file && !streq(file, knob_file(change.knob))) ||
	    knob_read(w->cgroup->fd, change.knob, &value) < 0)
		return;
	/* Someone who freezes what is frozen already means it to stay so. */
	if (value == change.after && (change.knob == KNOB_HIGH || is_ours || !file))
		return;
	workload_forget_change(w);
	w->restraint = RESTRAINT_NONE;
	if (change.knob == KNOB_HIGH && value == change.before) {
		announce(w, "overwritten", false, "memory.high was put back, as by daemon-reload");
		workload_apply(w);
	} else {
		workload_leave_alone(w, w->cgroup->node->group->rules.max_pause,
				     change.knob == KNOB_HIGH
					     ? "someone else has set memory.high"
					     : "someone else has set cgroup.freeze");
	}
}

void workload_kill(Workload *w, const Entry *entry)
{
	char reason[512];
	int r;

	w->observed = w->cgroup->node->group->rules.gate.observe;
	r = w->observed ? 0 : cgroup_kill(w->cgroup->fd);
	explain(entry, reason, sizeof(reason));
	if (r < 0)
		note_failure(w, r, "kill");
	else
		announce(w, "kill", true, "%s, and nothing else has freed any", reason);
}

bool enforce_describe(const Cgroup *cgroup, RestraintInfo *ret)
{
	for (const Node *node = cgroup->node; node; node = node->parent) {
		const Workload *w = cgroup_of(node)->workload;
		const Entry *entry =
			w && w->restraint != RESTRAINT_NONE ? strongest_entry(w) : NULL;

		if (!entry)
			continue;
		*ret = (RestraintInfo){
			.kind = w->restraint == RESTRAINT_PAUSE ? "paused" : "clamped",
			.observed = w->observed,
			.stuck = w->stuck,
			.workload = node,
			.limit = entry->arena->cgroup->node,
			.since = w->restrained_at,
		};
		explain(entry, ret->reason, sizeof(ret->reason));
		return true;
	}
	return false;
}
