/*
 * Tells each OOM kill once: its victim, the limit that was hit, and who held the memory. Kills come
 * from one source, BPF if it loads and otherwise the counters, so none can be told twice.
 */
#include "base/text.h"
#include "daemon/features.h"
#include "daemon/history/history.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/observe/kill-counts.h"
#include "daemon/observe/viewer.h"
#include "daemon/sampler.h"
#include "daemon/workloads/permit.h"
#include "host/victims.h"

/* Processes of one cgroup that the counters show together are told one by one up to this many. */
#define COUNTED_TOLD_MAX 64

typedef struct Kills {
	Manager *manager;
	VictimWatch *watch;
	int watch_error;
	sd_event_source *source;
	KillCounts counts;
	bool counting, check_wanted;
	LogLimit blame_limit;
} Kills;

static void find_holders(Kills *kills, Kill *kill, const Node *unit, const Node *limit)
{
	/* The victim's memory is being freed, so its last sample is truer than a new one. */
	uint64_t bytes = unit->sample.usage_bytes;

	if (!limit || !limit->limit || !log_limit_allows(&kills->blame_limit))
		return;
	kill->holders = blame_find(limit->limit);
	if (unit->parent && streq(kill->path, unit->path))
		blame_include(&kill->holders, unit, bytes);
}

static void word_victim(const Kill *kill, FILE *text)
{
	if (kill->process)
		fprintf(text, "process %d (%s)", kill->pid, kill->process);
	else
		fputs("a process", text);
	if (kill->job && kill->job->name)
		fprintf(text, " of the job %s", kill->job->name);
	if (!streq(kill->path, "/"))
		fprintf(text, " in %s", kill->name);
}

static void word_limit(const Kill *kill, FILE *text)
{
	Formatted size = format_size(kill->limit_bytes);

	if (kill->limit_bytes == 0)
		fputs(" at the limit of a cgroup that has since gone", text);
	else if (streq(kill->limit_path, "/"))
		fprintf(text, " when the host's %s ran out", size.text);
	else if (streq(kill->limit_path, kill->path))
		fprintf(text, " at its own limit of %s", size.text);
	else
		fprintf(text, " at the %s limit of %s", size.text, kill->limit_path);
}

static void announce(Manager *m, const Kill *kill, const Node *unit)
{
	char sentence[1024] = "", detail[1024], holders[768];
	FILE *text = fmemopen(sentence, sizeof(sentence) - 1, "w");

	blame_format(&kill->holders, holders, sizeof(holders));
	if (text) {
		fputs("The kernel killed ", text);
		word_victim(kill, text);
		word_limit(kill, text);
		fprintf(text, "%s%s.", *holders ? "; the memory was held by " : "", holders);
		fclose(text);
	}
	text_escape_into(detail, sizeof(detail), sentence);
	manager_announce(m, (Event){ .word = "oom-kill",
				     .node = (Node *)unit,
				     .detail = detail,
				     .alarming = true });
	history_add_kill(m->history, kill);
}

/* Fills in the rest. limit is NULL, and kill->path set, for a cgroup that died at its own. */
static void tell(Kills *kills, Kill *kill, const Node *limit)
{
	Manager *m = kills->manager;
	const Node *unit = history_unit_around(m->history, kill->node);

	if (!kill->path || unit != kill->node)
		kill->path = unit->path;
	kill->name = kill->path;
	if (container_at(cgroup_of(unit)))
		kill->name = cgroup_name(cgroup_of(unit));
	else if (strchr(strrchr(kill->path, '/'), '.'))
		kill->name = strrchr(kill->path, '/') + 1;
	kill->limit_path = kill->path;
	if (limit) {
		kill->limit_bytes = limit->parent ? cgroup_of(limit)->settings.max_bytes
						  : limit->sample.limit_bytes;
		/* A runtime puts a container's limit on a cgroup inside it. */
		if (!container_at(cgroup_of(unit)) || !node_is_within(limit, unit))
			kill->limit_path = limit->path;
	}
	find_holders(kills, kill, unit, limit);
	announce(m, kill, unit);
}

/* The job whose process is nearest above the victim. The steps of a build share the build's. */
static const Job *find_job(const Node *node, const Victim *victim)
{
	const Job *found = NULL;

	for (size_t i = 0; i < VICTIM_FAMILY && victim->family[i] && !found; i++)
		LIST_FOREACH(Job, job, &node->jobs, in_node)
			if (job->granted && job_pid(job) == (pid_t)victim->family[i] &&
			    (!found || job->used_bytes > found->used_bytes))
				found = job;
	return found;
}

static void on_victim(const Victim *victim, void *userdata)
{
	Kills *kills = userdata;
	Manager *m = kills->manager;
	const Node *root = m->governor->root, *limit = root;
	char process[4 * sizeof(victim->name)];
	Kill kill = { .process = process, .pid = (pid_t)victim->family[0] };

	text_escape_into(process, sizeof(process), victim->name);
	for (size_t i = 0; i < VICTIM_CGROUPS && !kill.node; i++)
		kill.node = map_get(&m->governor->nodes, victim->cgroups[i]);
	/* In a cgroup namespace, the daemon hears of kills that are none of its business. */
	if (!kill.node)
		return;
	if (victim->status != VICTIM_OF_OOM) {
		history_add_exit(m->history, kill.node, victim->status);
		return;
	}
	if (victim->limit_cgroup)
		limit = map_get(&m->governor->nodes, victim->limit_cgroup);
	for (const Node *node = kill.node; node && !kill.job; node = node->parent)
		kill.job = find_job(node, victim);
	kill.owner = process_owner(kill.node, victim->uid);
	tell(kills, &kill, limit);
}

/* Counters name no process, so the job is known only if it is alone in its cgroup. */
static const Job *find_only_job(const Node *node)
{
	const Job *found = NULL;

	LIST_FOREACH(Job, job, &node->jobs, in_node) {
		if (!job->granted || job->kind == JOB_CGROUP)
			continue;
		if (found)
			return NULL;
		found = job;
	}
	return node->parent ? found : NULL;
}

static void on_counted(const CountedKill *counted, void *userdata)
{
	for (uint64_t i = 0; i < min_u64(counted->count, COUNTED_TOLD_MAX); i++) {
		Kill kill = { .node = counted->node,
			      .path = counted->gone_path,
			      .job = counted->gone_path ? NULL : find_only_job(counted->node),
			      .limit_bytes = counted->gone_max_bytes };

		kill.owner = kill.job ? job_owner(kill.job) : cgroup_owner(kill.node);
		tell(userdata, &kill, counted->limit);
	}
}

static int on_ring(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	victim_watch_process(userdata);
	return 0;
}

static int start_watch(Kills *kills)
{
	int r = victim_watch_new(on_victim, kills, &kills->watch);

	if (r >= 0)
		r = sd_event_add_io(kills->manager->event, &kills->source,
				    victim_watch_fd(kills->watch), EPOLLIN, on_ring, kills->watch);
	/* After the gates, and before the victim's wrapper gives its permit back. */
	return r < 0 ? r : sd_event_source_set_priority(kills->source, PRIORITY_CONTROL + 1);
}

static int restore(Manager *m, void *state)
{
	Kills *kills = state;

	kills->manager = m;
	kills->counts = (KillCounts){ .manager = m, .handler = on_counted, .userdata = kills };
	if (streq(sampler_sensing(m->sampler), "bpf"))
		kills->watch_error = start_watch(kills);
	kills->counting = !kills->source;
	if (kills->counting)
		kill_counts_start(&kills->counts);
	return 0;
}

static void stop(Manager *m, void *state)
{
	Kills *kills = state;

	sd_event_source_disable_unref(kills->source);
	victim_watch_free(kills->watch);
	kill_counts_clear(&kills->counts);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Kills *kills = state;

	if (kills->counting)
		kill_counts_event(&kills->counts, event);
}

static void check(Manager *m, void *state)
{
	Kills *kills = state;

	kills->check_wanted = false;
	if (kills->counting)
		kill_counts_check(&kills->counts);
}

/* At once, while the victim's cgroup is still there. */
static void file_changed(Manager *m, void *state, Cgroup *cgroup, const char *file)
{
	Kills *kills = state;

	if (kills->counting && file && streq(file, "memory.events")) {
		kills->check_wanted = true;
		manager_decide_later(m);
	}
}

static void forgetting(Manager *m, void *state)
{
	const Kills *kills = state;

	if (kills->source)
		victim_watch_process(kills->watch);
}

static void act(Manager *m, void *state)
{
	if (((Kills *)state)->check_wanted)
		check(m, state);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	int error = ((const Kills *)state)->watch_error;

	if (error < 0)
		report_add(notes,
			   "OOM kills are told without their process, since BPF cannot watch "
			   "them: %s.",
			   strerror(-error));
}

const Feature feature_kills = {
	.name = "OOM kills",
	.state_size = sizeof(Kills),
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = check,
	.file_changed = file_changed,
	.forgetting = forgetting,
	.report = report,
};
