/* Every metric. Names and labels are a public interface: see docs/monitoring.md. */
#include "daemon/observe/series.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/sense/sampler.h"

/* A longer path is cut. cgroup_id still tells its series apart. */
#define LABEL_VALUE_MAX 512

typedef struct Label {
	const char *name, *value;
} Label;

#define LABELS(...) ((const Label[]){ __VA_ARGS__, { NULL, NULL } })

/* Microseconds as seconds, or parts per million as a ratio, without trailing zeros. */
static Formatted format_millionths(uint64_t value)
{
	Formatted out;
	int end = snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%06" PRIu64, value / 1000000,
			   value % 1000000);

	while (out.text[end - 1] == '0')
		end--;
	out.text[out.text[end - 1] == '.' ? end - 1 : end] = '\0';
	return out;
}

static void write_label(FILE *out, const char *name, const char *value, bool *first)
{
	char printable[LABEL_VALUE_MAX + 1];

	text_escape_into(printable, sizeof(printable), value);
	fprintf(out, "%c%s=\"", *first ? '{' : ',', name);
	for (const char *c = printable; *c; c++) {
		if (*c == '"' || *c == '\\')
			putc_unlocked('\\', out);
		putc_unlocked(*c, out);
	}
	putc_unlocked('"', out);
	*first = false;
}

/* One line: the subject's own labels, then labels, which may be NULL. */
static void write_line(const Subject *s, const char *suffix, const Label *labels, Formatted value)
{
	const Node *node = s->limit ? s->limit->node : s->group ? s->group->node : NULL;
	bool first = true;

	fprintf(s->out, "%s%s", s->metric->name, suffix);
	if (s->pool)
		write_label(s->out, "pool", s->pool->name, &first);
	if (node) {
		write_label(s->out, "cgroup", node->path, &first);
		write_label(s->out, "cgroup_id", format_u64(node->id).text, &first);
		if (cgroup_name(cgroup_of(node)) != node->path)
			write_label(s->out, "name", cgroup_name(cgroup_of(node)), &first);
	}
	if (s->limit)
		write_label(s->out, "kind", limit_kind_name(s->limit->kind), &first);
	for (; labels && labels->name; labels++)
		write_label(s->out, labels->name, labels->value, &first);
	fprintf(s->out, "%s %s\n", first ? "" : "}", value.text);
}

/* Defines write_NAME(), for a metric that is one expression of the subject s. */
#define DEFINE_PLAIN(name, format, expression)                                                     \
	static void write_##name(const Subject *s)                                                 \
	{                                                                                          \
		write_line(s, "", NULL, format_##format(expression));                              \
	}

/* The daemon */

DEFINE_PLAIN(bypass, u64, s->manager->governor->bypass)
DEFINE_PLAIN(cgroups, u64, s->manager->governor->nodes.count)
DEFINE_PLAIN(omitted, u64, s->n_omitted)
DEFINE_PLAIN(log_dropped, u64, log_dropped())

static void write_info(const Subject *s)
{
	write_line(s, "",
		   LABELS({ "version", MEMGOV_VERSION },
			  { "sensing", sampler_sensing(s->manager->sampler) }),
		   format_u64(1));
}

static void write_degraded(const Subject *s)
{
	json_t *notes = NULL, *degraded = NULL;
	bool failed = manager_report(s->manager, &notes, &degraded) < 0;

	write_line(s, "", NULL, format_u64(failed || json_array_size(degraded) > 0));
	json_decref(notes);
	json_decref(degraded);
}

static void write_action_counts(const Subject *s, bool observed)
{
	const ActionCount *counts =
		s->group ? counters_of_cgroup(s->counters, s->group->node)->actions
			 : s->counters->actions;

	for (size_t i = 0; counts && i < s->counters->n_kinds; i++) {
		const char *kind = s->counters->kinds[i];
		uint64_t count = observed ? counts[i].observed : counts[i].done;

		/* Real holding shows in the gates and the waits, and is no action. */
		if (count > 0 || (!s->group && (observed || !streq(kind, "hold"))))
			write_line(s, "", LABELS({ "action", kind }), format_u64(count));
	}
}

static void write_actions(const Subject *s)
{
	write_action_counts(s, false);
}

static void write_would_have(const Subject *s)
{
	write_action_counts(s, true);
}

/* Pools */

DEFINE_PLAIN(pool_granted, u64, s->pool->n_granted)
DEFINE_PLAIN(pool_waiting, u64, s->pool->n_waiting)
DEFINE_PLAIN(abandoned, u64, counters_of_pool(s->counters, s->pool)->abandoned)

static void write_pool_max(const Subject *s)
{
	if (s->pool->max != COUNT_UNLIMITED)
		write_line(s, "", NULL, format_u64(s->pool->max));
}

static void write_waits(const Subject *s)
{
	const PoolCounters *pool = counters_of_pool(s->counters, s->pool);
	uint64_t total = 0;

	for (size_t i = 0; i < WAIT_BUCKETS; i++) {
		Formatted bound = format_millionths(wait_bucket_bounds[i]);

		total += pool->buckets[i];
		write_line(s, "_bucket", LABELS({ "le", bound.text }), format_u64(total));
	}
	write_line(s, "_bucket", LABELS({ "le", "+Inf" }), format_u64(pool->grants));
	write_line(s, "_sum", NULL, format_millionths(pool->waited));
	write_line(s, "_count", NULL, format_u64(pool->grants));
}

static void write_oldest_wait(const Subject *s)
{
	if (s->pool->n_waiting == 0)
		return;
	LIST_FOREACH(Job, job, &s->manager->governor->jobs, in_governor)
		if (job->pool == s->pool && !job->granted) {
			write_line(s, "",
				   LABELS({ "cgroup", job->node->group->node->path },
					  { "lane", job->lane ?: "" }),
				   format_millionths(sub_sat(clock_now(), job->arrived_at)));
			return;
		}
}

/* Limits */

DEFINE_PLAIN(closed, u64, s->limit->gate.closed)
DEFINE_PLAIN(stuck, u64, s->limit->gate.stuck)
DEFINE_PLAIN(gate_waiting, u64, s->limit->gate.closed ? s->limit->node->n_waiting_below : 0)
DEFINE_PLAIN(limit, u64, s->limit->limit_bytes)
DEFINE_PLAIN(usage, u64, s->limit->usage_bytes)
DEFINE_PLAIN(throttle, u64, s->limit->throttle_bytes)
DEFINE_PLAIN(resume, u64, s->limit->resume_bytes)
DEFINE_PLAIN(unused, u64, s->limit->node->below.unused_bytes)
DEFINE_PLAIN(ratio, millionths,
	     mul_div(s->limit->usage_bytes, PPM_WHOLE, max_u64(s->limit->limit_bytes, 1)))

static void write_closings(const Subject *s)
{
	const CgroupCounters *cgroup = counters_of_cgroup(s->counters, s->limit->node);

	write_line(s, "", NULL,
		   format_u64(s->limit->kind == LIMIT_HEAP ? cgroup->heap_closings
							   : cgroup->closings));
}

static void write_stall(const Subject *s)
{
	if (s->limit->kind != LIMIT_HEAP)
		write_line(s, "", NULL, format_millionths(s->limit->stall_ppm));
}

static void write_oom_kills(const Subject *s)
{
	if (s->limit->kind != LIMIT_HEAP)
		write_line(s, "", NULL, format_u64(cgroup_of(s->limit->node)->oom_kills));
}

static void write_allocation(const Subject *s)
{
	const Cgroup *cgroup = cgroup_of(s->limit ? s->limit->node : s->group->node);

	if (cgroup->wire && !(s->limit && s->limit->kind == LIMIT_HEAP))
		write_line(s, "", NULL, format_u64(cgroup->allocation_rate));
}

/* Groups */

DEFINE_PLAIN(held, u64, s->group->node->held)
DEFINE_PLAIN(granted, u64, s->group->n_granted)
DEFINE_PLAIN(waiting, u64, s->group->n_waiting)
DEFINE_PLAIN(reserved, u64, s->group->reserved_bytes)
DEFINE_PLAIN(grants, u64, counters_of_cgroup(s->counters, s->group->node)->grants)
DEFINE_PLAIN(waited, millionths, counters_of_cgroup(s->counters, s->group->node)->waited)
DEFINE_PLAIN(cordoned, u64, s->group->cordoned)
DEFINE_PLAIN(drained, u64, !cgroup_undrained_reason(cgroup_of(s->group->node)))

#define GAUGE(scope, name, write, help)                                                            \
	{                                                                                          \
		SCOPE_##scope, "memgov_" name, "gauge", help, write_##write                        \
	}
#define COUNTER(scope, name, write, help)                                                          \
	{                                                                                          \
		SCOPE_##scope, "memgov_" name "_total", "counter", help, write_##write             \
	}

const Metric metric_catalogue[] = {
	GAUGE(DAEMON, "info", info, "Always 1. Names the release and how memory is sensed."),
	GAUGE(DAEMON, "degraded", degraded, "1 if something is wrong; memgovctl health says what."),
	GAUGE(DAEMON, "bypass", bypass, "1 while the off switch is on."),
	GAUGE(DAEMON, "cgroups", cgroups, "Cgroups followed."),
	GAUGE(DAEMON, "omitted_cgroups", omitted, "Limits and groups left out of this scrape."),
	COUNTER(DAEMON, "dropped_log_messages", log_dropped, "Messages that the log did not take."),
	COUNTER(DAEMON, "actions", actions, "What the daemon did or noticed."),
	COUNTER(DAEMON, "would_have", would_have, "What it would have done but for Observe=."),

	GAUGE(POOL, "pool_max_permits", pool_max, "The pool's Max=; absent if unlimited."),
	GAUGE(POOL, "pool_granted_permits", pool_granted, "Permits held."),
	GAUGE(POOL, "pool_waiting_requests", pool_waiting, "Requests waiting."),
	GAUGE(POOL, "pool_oldest_wait_seconds", oldest_wait, "Age of the oldest waiting request."),
	COUNTER(POOL, "pool_abandoned_requests", abandoned, "Requests that ended with no grant."),
	{ SCOPE_POOL, "memgov_pool_wait_seconds", "histogram", "Time from request to grant.",
	  write_waits },

	GAUGE(LIMIT, "gate_closed", closed, "1 while the gate is closed."),
	GAUGE(LIMIT, "gate_stuck", stuck, "1 once closed for StuckAfter= without progress."),
	GAUGE(LIMIT, "gate_waiting_requests", gate_waiting, "Requests waiting behind the gate."),
	COUNTER(LIMIT, "gate_closings", closings, "Times that the gate closed."),
	GAUGE(LIMIT, "limit_bytes", limit, "Size of the limit."),
	GAUGE(LIMIT, "limit_usage_bytes", usage, "Memory that reclaim cannot take back."),
	GAUGE(LIMIT, "limit_usage_ratio", ratio, "Usage as a share of the limit."),
	GAUGE(LIMIT, "limit_throttle_bytes", throttle, "Usage at which the gate closes."),
	GAUGE(LIMIT, "limit_resume_bytes", resume, "Usage at which the gate opens."),
	GAUGE(LIMIT, "limit_reserved_bytes", unused, "Reserved by permits and not yet used."),
	GAUGE(LIMIT, "limit_stall_ratio", stall, "Share of recent time stalled on memory."),
	GAUGE(LIMIT, "limit_allocation_bytes_per_second", allocation, "Gross charges, from BPF."),
	COUNTER(LIMIT, "limit_oom_kills", oom_kills, "Processes that the kernel killed below it."),

	GAUGE(GROUP, "group_held", held, "1 while the group's workloads see a closed gate."),
	GAUGE(GROUP, "group_granted_permits", granted, "Permits held."),
	GAUGE(GROUP, "group_waiting_requests", waiting, "Requests waiting."),
	GAUGE(GROUP, "group_reserved_bytes", reserved, "Reserved by the permits held."),
	GAUGE(GROUP, "group_allocation_bytes_per_second", allocation, "Gross charges, from BPF."),
	COUNTER(GROUP, "group_grants", grants, "Permits granted."),
	COUNTER(GROUP, "group_wait_seconds", waited, "Time that those permits were waited for."),
	COUNTER(GROUP, "group_actions", actions, "What the daemon did to the group or noticed."),
	COUNTER(GROUP, "group_would_have", would_have, "What it would have done but for Observe=."),
	GAUGE(GROUP, "group_cordoned", cordoned, "1 from drain until resume."),
	GAUGE(GROUP, "drained", drained, "1 if the group had no work left when this was written."),
	{ 0 },
};
