/*
 * Tells each kill once: its victim, the limit that was hit, and who held the memory. The kernel's
 * come from one source, BPF if it loads and otherwise the counters, so none can be told twice.
 */
#include "daemon/observe/kills.h"

#include "base/text.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/observe/kill-counts.h"
#include "daemon/observe/viewer.h"
#include "daemon/sense/sampler.h"
#include "daemon/workloads/holder.h"

/* Processes of one cgroup that the counters show together are told one by one up to this many. */
#define COUNTED_TOLD_MAX 64

struct Kills {
	Manager *manager;
	VictimWatch *watch;
	int watch_error;
	sd_event_source *source;
	KillCounts counts;
	bool counting, check_wanted;
	LogLimit blame_limit;
};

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
	if (kill->n_pids > 1)
		fprintf(text, " and %zu more", kill->n_pids - 1);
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

static void word_kill(const Kill *kill, bool observed, FILE *text)
{
	if (!kill->by_memgov)
		fputs("The kernel killed ", text);
	else
		fputs(observed ? "memgov would have ended " : "memgov ended ", text);
	word_victim(kill, text);
	word_limit(kill, text);
	if (kill->by_memgov)
		fprintf(text, ". %s had grown to %s", kill->n_pids > 1 ? "They" : "It",
			format_size(kill->bytes).text);
	if (kill->growth_rate > 0)
		fprintf(text, ", by %s a second", format_size(kill->growth_rate).text);
}

/* The terminal's owner is told nothing of other people's work. */
static void announce(Manager *m, const Kill *kill, const Node *unit, Telling telling)
{
	char sentence[1024] = "", detail[1024], holders[768];
	FILE *text = fmemopen(sentence, sizeof(sentence) - 1, "w");

	blame_format(&kill->holders, holders, sizeof(holders));
	if (text) {
		word_kill(kill, telling.observed, text);
		fflush(text);
		text_escape_into(detail, sizeof(detail), sentence);
		if (telling.terminal_fd >= 0)
			dprintf(telling.terminal_fd, "\r\n%s.\r\n", detail);
		if (kill->spared)
			fprintf(text, "; %s held more, and was spared", kill->spared);
		else if (*holders)
			fprintf(text, "; the memory was held by %s", holders);
		fputc('.', text);
		fclose(text);
	}
	text_escape_into(detail, sizeof(detail), sentence);
	manager_announce(m, (Event){ .word = kill->by_memgov ? "kill" : "oom-kill",
				     .node = (Node *)unit,
				     .detail = detail,
				     .alarming = true,
				     .observed = telling.observed });
	if (!telling.observed)
		history_add_kill(m->history, kill);
}

static const char *find_spared(const Kill *kill, const Node *unit)
{
	const Blame *holders = &kill->holders;

	for (size_t i = 0; i < holders->count && holders->bytes[i] > kill->bytes; i++)
		if (!node_is_within(holders->nodes[i], unit) &&
		    !node_is_within(unit, holders->nodes[i]))
			return cgroup_name(cgroup_of(holders->nodes[i]));
	return NULL;
}

/* Fills in the rest. limit is NULL, and kill->path set, for a cgroup that died at its own. */
static void tell(Kills *kills, Kill *kill, const Node *limit, Telling telling)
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
	if (kill->by_memgov && !kill->spared)
		kill->spared = find_spared(kill, unit);
	announce(m, kill, unit, telling);
}

void kills_tell(Kills *kills, Kill *kill, const Node *limit, Telling telling)
{
	kill->owner = process_owner(kill->node, kill->owner);
	tell(kills, kill, limit, telling);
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

/* NULL in a cgroup namespace, where the daemon hears of kills that are none of its business. */
static const Node *find_node(const Manager *m, const Victim *victim)
{
	const Node *node = NULL;

	for (size_t i = 0; i < VICTIM_CGROUPS && !node; i++)
		node = map_get(&m->governor->nodes, victim->cgroups[i]);
	return node;
}

void kills_tell_victim(Kills *kills, const Victim *victim)
{
	const Governor *g = kills->manager->governor;
	char process[4 * sizeof(victim->name)];
	Kill kill = { .node = find_node(kills->manager, victim),
		      .process = process,
		      .pid = (pid_t)victim->family[0],
		      .owner = victim->uid };

	if (!kill.node)
		return;
	text_escape_into(process, sizeof(process), victim->name);
	for (const Node *node = kill.node; node && !kill.job; node = node->parent)
		kill.job = find_job(node, victim);
	if (victim->job) {
		kill.by_memgov = true;
		kill.pids = &kill.pid;
		kill.n_pids = 1;
		kill.bytes = victim->pages * (uint64_t)getpagesize();
	}
	kills_tell(kills, &kill,
		   victim->limit_cgroup ? map_get(&g->nodes, victim->limit_cgroup) : g->root,
		   (Telling){ .terminal_fd = -1 });
}

/* The guard tells of its own endings, which may take more processes than this one. */
static void on_victim(const Victim *victim, void *userdata)
{
	Kills *kills = userdata;
	Manager *m = kills->manager;

	if (victim->status == VICTIM_OF_OOM) {
		MANAGER_CALL(m, killed, victim);
		if (!victim->job)
			kills_tell_victim(kills, victim);
	} else if (find_node(m, victim)) {
		history_add_exit(m->history, find_node(m, victim), victim->status);
	}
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
		tell(userdata, &kill, counted->limit, (Telling){ .terminal_fd = -1 });
	}
}

static int on_ring(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	victim_watch_process(userdata);
	return 0;
}

static int start_watch(Kills *kills)
{
	int r = victim_watch_new(kills->manager->governor->root->id, on_victim, kills,
				 &kills->watch);

	if (r >= 0)
		r = sd_event_add_io(kills->manager->event, &kills->source,
				    victim_watch_fd(kills->watch), EPOLLIN, on_ring, kills->watch);
	/* Before the room that a kill makes is seen, and before a wrapper asks why its job died. */
	return r < 0 ? r : sd_event_source_set_priority(kills->source, PRIORITY_KILLS);
}

static int start(Manager *m, void *state)
{
	m->kills = state;
	m->kills->manager = m;
	return 0;
}

static int restore(Manager *m, void *state)
{
	Kills *kills = state;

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

VictimWatch *kills_watch(const Kills *kills)
{
	return kills->source ? kills->watch : NULL;
}

void kills_catch_up(Kills *kills)
{
	if (kills->source)
		victim_watch_process(kills->watch);
}

static void forgetting(Manager *m, void *state)
{
	kills_catch_up(state);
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
		report_add(
			notes,
			"OOM kills are told without their process, and a fast runaway is left to "
			"the kernel, since BPF cannot watch for them: %s.",
			strerror(-error));
}

const Feature feature_kills = {
	.name = "OOM kills",
	.state_size = sizeof(Kills),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = check,
	.file_changed = file_changed,
	.forgetting = forgetting,
	.report = report,
};
