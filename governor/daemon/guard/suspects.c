/*
 * Follows a culprit's processes from one look to the next. Every figure is the kernel's: what a
 * caller has reported can choose its job, but none of another user's processes.
 */
#include <limits.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/guard/culprit.h"
#include "daemon/guard/exemption.h"
#include "daemon/observe/kills.h"
#include "host/activity.h"
#include "host/fields.h"
#include "host/footprint.h"
#include "host/freezer.h"
#include "host/process.h"

#define ANCESTORS_MAX 64

static pid_t top_of(const Manager *m, const Job *job)
{
	const Control *control = job->kind == JOB_CGROUP ? NULL : control_of(m->enforcer, job);

	return control ? control->top : 0;
}

pid_t culprit_top(const Culprit *c)
{
	return top_of(c->manager, c->job);
}

bool culprit_is_one_command(const Culprit *c)
{
	if (c->job->kind == JOB_CGROUP)
		return false;
	if (c->job->stopped == RESULT_REQUEUED)
		return true;
	RUNNING_FOREACH(job, c->job->node)
		if (job->outer == c->job && top_of(c->manager, job) > 0)
			return false;
	return true;
}

static Suspect *suspect_new(Culprit *c, const Process *process)
{
	Suspect *s = calloc(1, sizeof(Suspect));

	if (!s || map_put(&c->by_pid, (uint64_t)process->pid, s) < 0) {
		free(s);
		return NULL;
	}
	s->process = *process;
	s->own_before = s->mapped_before = s->written_before = BYTES_UNLIMITED;
	list_append(&c->suspects, &s->in_suspects);
	return s;
}

void culprit_drop(Culprit *c, Suspect *s)
{
	if (s->stopped && !s->ended)
		process_signal(&s->process, SIGCONT);
	if (s->has_allowance)
		victim_watch_forget(kills_watch(c->manager->kills), c->job->id, s->process.pid);
	map_remove(&c->by_pid, (uint64_t)s->process.pid);
	list_remove(&s->in_suspects);
	free(s);
}

static uint64_t number_in(const char *text, const char *key)
{
	uint64_t number;

	return field_get(text, key, &number) < 0 ? 0 : number;
}

static bool is_newborn(const Culprit *c, const Suspect *s)
{
	return c->last_look > 0 && s->process.started_ticks >= c->first_ticks;
}

/* A child has its parent's mark, and is to get back what its parent will. */
static void read_score(Culprit *c, Suspect *s, bool is_new)
{
	const Suspect *parent = suspect_parent(c, s);
	int score;

	if (process_read_oom_score(s->process.pid, &score) < 0)
		return;
	if (is_new && is_newborn(c, s) && c->mark.recorded) {
		s->marked = true;
		s->score = parent ? parent->score : (int)c->mark.before;
	}
	s->marked &= score == OOM_SCORE_FIRST;
	if (!s->marked)
		s->score = score;
	s->exempt = process_is_exempt(s->process.pid, score);
}

static void read_process(Culprit *c, const Process *process)
{
	Suspect *s = map_get(&c->by_pid, (uint64_t)process->pid);
	const char *caught;
	char status[4096];
	bool is_new;

	if (s && s->process.started_ticks != process->started_ticks)
		culprit_drop(c, TAKE_PTR(s));
	if ((s && (s->ended || s->present)) ||
	    !proc_read(process_living_thread(process), "status", status, sizeof(status)) ||
	    !field_find(status, "RssAnon"))
		return;
	is_new = !s;
	s = s ?: suspect_new(c, process);
	if (!s)
		return;
	/* exec() has given it other memory. */
	if (s->process.forked && !process->forked)
		s->own_before = 0;
	s->process = *process;
	s->present = true;
	s->uid = (uid_t)number_in(status, "Uid");
	s->own_bytes = KIB * (number_in(status, "RssAnon") + number_in(status, "VmSwap"));
	s->mapped_bytes = KIB * number_in(status, "RssShmem");
	caught = field_find(status, "SigCgt");
	s->catches_term = caught && (strtoull(caught, NULL, 16) & SIGNAL_BIT(SIGTERM));
	read_score(c, s, is_new);
}

static int read_pid(pid_t pid, void *userdata)
{
	Process process;

	if (process_read(pid, &process))
		read_process(userdata, &process);
	return 0;
}

static bool has_left_cgroup(pid_t pid, const void *userdata)
{
	const Cgroup *cgroup = userdata;
	const char *rest = NULL;
	char path[PATH_MAX];

	if (cgroup_path_of_pid(pid, path, sizeof(path)) >= 0)
		rest = startswith(path, cgroup->path);
	return !rest || (cgroup->depth > 0 && *rest && *rest != '/');
}

static void read_tree(Culprit *c, pid_t top)
{
	_cleanup_(family_done) Family family = { 0 };
	const Cgroup *cgroup = cgroup_of(c->job->node);

	if (top > 0 && !has_left_cgroup(top, cgroup))
		family_read(&family, top, has_left_cgroup, cgroup);
	FOREACH_ARRAY(process, family.processes, family.count)
		read_process(c, process);
}

/* A process whose parent has gone is still the command's. */
static void read_command(Culprit *c)
{
	read_tree(c, culprit_top(c));
	for (Suspect *s = LIST_FIRST_ITEM(&c->suspects, Suspect, in_suspects); s;
	     s = LIST_NEXT_ITEM(&c->suspects, s, Suspect, in_suspects))
		if (!s->present && !s->ended && process_is_alive(&s->process))
			read_tree(c, s->process.pid);
}

static int spare_pid(pid_t pid, void *userdata)
{
	Suspect *s = map_get(&((Culprit *)userdata)->by_pid, (uint64_t)pid);

	if (s)
		s->exempt = true;
	return 0;
}

static void spare_cgroups(Culprit *c)
{
	NODE_FOREACH(node, c->job->node)
		if (node->populated && cgroup_asks_to_be_spared(cgroup_of(node), culprit_limit(c)))
			cgroup_each_process_below(cgroup_of(node)->fd, spare_pid, c);
}

static void find_commands(Culprit *c)
{
	SUSPECT_FOREACH(s, c)
	s->command = NULL;
	RUNNING_FOREACH(job, c->job->node) {
		Suspect *top = map_get(&c->by_pid, (uint64_t)top_of(c->manager, job));

		if (top && job != c->job)
			top->command = job;
	}
	SUSPECT_FOREACH(s, c)
	{
		const Suspect *above = s;

		for (unsigned i = 0; above && !above->command && i < ANCESTORS_MAX; i++)
			above = suspect_parent(c, above);
		s->command = above ? above->command : NULL;
		s->honest = s->command && s->command->owned_bytes > 0 &&
			    s->command->used_bytes <= s->command->owned_bytes;
	}
}

/* What the cgroup has in tmpfs, with the part of that which has gone to swap. */
static uint64_t read_tmpfs_bytes(const Culprit *c)
{
	uint64_t own = 0, anonymous, shared, swapped = 0;
	int fd = cgroup_of(c->job->node)->fd;
	char text[8192];

	if (file_read_text_at(fd, "memory.stat", text, sizeof(text)) < 0)
		return 0;
	anonymous = number_in(text, "anon") + number_in(text, "swapcached");
	shared = number_in(text, "shmem");
	if (file_read_text_at(fd, "memory.swap.current", text, sizeof(text)) > 0)
		field_parse_number(text, &swapped);
	SUSPECT_FOREACH(s, c)
	own += s->own_bytes;
	return shared + sub_sat(swapped, sub_sat(own, anonymous));
}

/*
 * The kernel adds what a child wrote to its parent's count when that collects it. So a shell that
 * runs one short writer after another answers for them. But no single child makes its parent a
 * writer, so the largest such addition is left out.
 */
static void read_writing(Culprit *c, Suspect *s)
{
	Family alone = { .processes = &s->process, .count = 1 };
	Suspect *parent = suspect_parent(c, s);
	uint64_t bytes = footprint_written_bytes(&alone);

	if (s->runs_writers)
		s->collected_bytes = max_u64(s->collected_bytes,
					     sub_sat(bytes, s->written_bytes + s->collected_bytes));
	s->written_bytes = sub_sat(bytes, s->collected_bytes);
	if (s->writes_tmpfs || s->written_bytes == 0 || footprint_open_file_bytes(&alone, 0) == 0)
		return;
	s->writes_tmpfs = true;
	if (parent)
		parent->writes_tmpfs = parent->runs_writers = true;
}

static void account(Culprit *c, Suspect *s, uint64_t tmpfs_bytes)
{
	const Suspect *parent = s->process.forked ? suspect_parent(c, s) : NULL;
	uint64_t inherited = parent ? min_u64(parent->own_bytes, s->own_bytes) : 0, shared;

	/* What a process brings with it from another cgroup is still charged there. */
	if (s->own_before == BYTES_UNLIMITED && is_newborn(c, s)) {
		s->own_before = inherited;
		s->mapped_before = s->written_before = 0;
	} else if (s->own_before == BYTES_UNLIMITED) {
		s->own_before = s->own_bytes;
		s->mapped_before = s->mapped_bytes;
		s->written_before = s->written_bytes;
	}
	/* Touching pages of tmpfs, or writing to a socket, is no growth unless tmpfs has grown. */
	shared = sub_sat(s->mapped_bytes, s->mapped_before);
	if (s->writes_tmpfs)
		shared += sub_sat(s->written_bytes, s->written_before);
	shared = min_u64(shared, sub_sat(tmpfs_bytes, c->tmpfs_before));
	s->grown_bytes = sub_sat(s->own_bytes, s->own_before) + shared;
	if (s->writes_tmpfs)
		shared = max_u64(shared, min_u64(s->written_bytes, tmpfs_bytes));
	s->bytes = max_u64(s->own_bytes - inherited + shared, s->grown_bytes);
}

/* A clock that stands still while the job is paused. */
static usec_t running_usec(const Job *job)
{
	return sub_sat(job_is_paused(job) ? job->restrained_at : clock_now(), job->paused_usec);
}

static void account_all(Culprit *c)
{
	uint64_t tmpfs_bytes = read_tmpfs_bytes(c), grown = 0;

	if (c->last_look == 0)
		c->tmpfs_before = tmpfs_bytes;
	SUSPECT_FOREACH(s, c)
	if (!s->ended && tmpfs_bytes >= MIB)
		read_writing(c, s);
	SUSPECT_FOREACH(s, c)
	{
		if (!s->ended)
			account(c, s, tmpfs_bytes);
		grown += s->grown_bytes;
	}
	if (grown > c->grown_bytes)
		c->ran_at_growth = running_usec(c->job);
	c->grown_bytes = grown;
}

/* Whether whoever answers for a job or a cgroup could have ended the process. */
static bool is_within_reach(const Suspect *s, uid_t uid)
{
	return !s->exempt && (uid == s->uid || process_belongs_to(s->process.pid, uid));
}

static int judge(Culprit *c)
{
	_cleanup_free_ Suspect **all = calloc(c->by_pid.count + 1, sizeof(Suspect *));
	bool whole = culprit_is_one_command(c);
	size_t count = 0, n_exempt = 0;
	int r;

	if (!all)
		return -ENOMEM;
	SUSPECT_FOREACH(s, c)
	{
		all[count++] = s;
		n_exempt += s->exempt;
	}
	r = suspects_choose(all, count,
			    (Excess){ c->job->used_bytes, job_usual_bytes(c->job),
				      c->job->kind == JOB_CGROUP && !c->has_ended_some });
	if (!whole || r == -EPERM)
		return r;
	/* To run it again would run those twice. */
	if (n_exempt > 0 && (n_exempt == count || c->job->stopped == RESULT_REQUEUED))
		return -EPERM;
	SUSPECT_FOREACH(s, c)
	if (is_within_reach(s, c->job->user)) {
		s->verdict = VERDICT_CHOSEN;
		r = 0;
	}
	return r;
}

size_t culprit_look(Culprit *c)
{
	usec_t now = clock_now();
	size_t n_new = 0;

	if (c->last_look == 0) {
		c->first_look = now;
		c->ran_at_first = running_usec(c->job);
		c->first_ticks = process_ticks_now();
	}
	SUSPECT_FOREACH(s, c)
	s->present = false;
	if (c->job->kind == JOB_CGROUP)
		cgroup_each_process_below(cgroup_of(c->job->node)->fd, read_pid, c);
	else
		read_command(c);
	SUSPECT_FOREACH(s, c)
	{
		if (!s->present && !s->ended)
			culprit_drop(c, s);
		else
			n_new += s->own_before == BYTES_UNLIMITED;
	}
	spare_cgroups(c);
	find_commands(c);
	account_all(c);
	c->judgement = judge(c);
	c->last_look = clock_now();
	c->look_usec = c->last_look - now;
	return n_new;
}

void culprit_add_struck(Culprit *c, const Victim *victim)
{
	Process process = { .pid = (pid_t)victim->family[0], .parent = (pid_t)victim->family[1] };
	Suspect *s = map_get(&c->by_pid, (uint64_t)process.pid);
	uint64_t bytes = victim->pages * (uint64_t)getpagesize();

	if (!s) {
		process.started_ticks = process_ticks_now();
		process_read(process.pid, &process);
		s = suspect_new(c, &process);
		if (!s)
			return;
		s->own_before = 0;
	}
	snprintf(s->process.name, sizeof(s->process.name), "%s", victim->name);
	s->uid = victim->uid;
	s->grown_bytes += sub_sat(bytes, s->own_bytes);
	s->bytes = max_u64(s->bytes + sub_sat(bytes, s->own_bytes), s->grown_bytes);
	s->own_bytes = bytes;
	s->ended = c->struck = true;
	c->ran_at_growth = running_usec(c->job);
}

typedef struct Sweep {
	Culprit *culprit;
	uid_t uid;
} Sweep;

static int find_chosen(pid_t pid, void *userdata)
{
	const Suspect *s = map_get(&((Sweep *)userdata)->culprit->by_pid, (uint64_t)pid);

	return s && s->verdict == VERDICT_CHOSEN ? -EEXIST : 0;
}

static int choose_pid(pid_t pid, void *userdata)
{
	const Sweep *sweep = userdata;
	Suspect *s = map_get(&sweep->culprit->by_pid, (uint64_t)pid);

	if (s && is_within_reach(s, sweep->uid))
		s->verdict = VERDICT_CHOSEN;
	return 0;
}

bool culprit_choose_groups(Culprit *c)
{
	bool found = false;

	NODE_FOREACH(node, c->job->node) {
		const Cgroup *cgroup = cgroup_of(node);
		Sweep sweep = { c, cgroup_uid(cgroup) };
		char text[8];

		if (file_read_text_at(cgroup->fd, "memory.oom.group", text, sizeof(text)) > 0 &&
		    text[0] == '1' &&
		    (node == c->job->node ||
		     cgroup_each_process_below(cgroup->fd, find_chosen, &sweep) == -EEXIST)) {
			cgroup_each_process_below(cgroup->fd, choose_pid, &sweep);
			found = true;
		}
	}
	return found;
}
