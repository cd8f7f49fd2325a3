/* Describing, following and judging a job. */
#include "ctl/jobs/wrapped.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/activity.h"
#include "host/own.h"

#define FIRST_MEASURE_USEC (20 * USEC_PER_MSEC)
#define LAST_NEWS_USEC (500 * USEC_PER_MSEC)
#define OOM_SCORE_MAX 1000

static const char *title(const WrappedJob *job)
{
	return job->shown ? job->shown : job->name.label;
}

static bool is_pausable(const WrappedJob *job)
{
	return job->measured && !job->options->no_pause;
}

WrappedJob wrapped_init(const JobOptions *options, memgov_permit *permit, char *const argv[])
{
	bool fills_ceiling =
		options->limit_bytes > 0 && options->bytes > options->limit_bytes / 4 * 3;

	return (WrappedJob){
		.options = options,
		.permit = permit,
		.name = command_name_of(argv),
		.bytes = options->bytes,
		.retries = options->retries,
		/* Close to its own ceiling a stated size is refused, and a learned one runs alone.
		 */
		.stated = options->stated && !fills_ceiling,
		.measured = !options->no_learn,
	};
}

/* A --name stands for a whole command, however that differs. A build's steps are still many. */
static int set_name(const WrappedJob *job)
{
	const char *key = job->options->name;
	char name[256];

	if (!key || !job->is_step)
		return memgov_permit_set_name(job->permit, key ?: job->name.label);
	snprintf(name, sizeof(name), "%.128s: %s", key, job->name.label);
	return memgov_permit_set_name(job->permit, name);
}

int wrapped_describe(const WrappedJob *job, const memgov_permit *lender)
{
	const char *outer = lender ? memgov_permit_get_id(lender) : NULL;
	const JobOptions *options = job->options;
	bool has_digest = job->is_step || !options->name;
	const PermitJob facts = {
		.kind = job->is_step ? "step" : "command",
		.digest = has_digest && job->name.digest[0] ? job->name.digest : NULL,
		.pausable = is_pausable(job),
		.repeatable = job->retries > 0,
	};
	unsigned flags = options->catch_up ? MEMGOV_PERMIT_CATCH_UP : 0;
	int r = permit_set_job(job->permit, &facts);

	if (job->measured && !job->stated)
		flags |= MEMGOV_PERMIT_LEARN;
	permit_unset_bytes(job->permit);
	if (r >= 0 && (job->stated || job->bytes > 0))
		r = memgov_permit_set_bytes(job->permit, job->bytes);
	if (r >= 0)
		r = memgov_permit_set_lane(job->permit, options->lane);
	if (r >= 0)
		r = set_name(job);
	if (r >= 0)
		r = memgov_permit_set_outer(job->permit, outer ?: getenv(PERMIT_VARIABLE));
	return r < 0 ? r : memgov_permit_set_flags(job->permit, flags);
}

int wrapped_describe_command(const WrappedJob *job)
{
	int r = wrapped_describe(job, NULL);

	if (r < 0)
		cli_error_errno(r, "cannot use that lane or name");
	return r;
}

static void reset(WrappedJob *job)
{
	job->meter = meter_begin(FIRST_MEASURE_USEC);
	job->size_bytes = memgov_permit_get_reserved_bytes(job->permit);
	job->oom_kills_before = own_oom_kills();
	job->began_at = clock_now();
	job->paused_at = job->ended_at = 0;
	job->first_to_go = false;
}

/* At once, since the daemon can neither pause nor end a job whose processes it does not know. */
static void announce(WrappedJob *job, pid_t pid)
{
	job->pid = pid;
	if (is_pausable(job))
		permit_report(job->permit, 0, pid);
}

void wrapped_begin(WrappedJob *job, pid_t pid)
{
	reset(job);
	announce(job, pid);
}

int wrapped_start(WrappedJob *job, Children *children, Launch launch)
{
	int r;

	reset(job);
	launch.permit = launch.permit ?: job->permit;
	r = child_start(&job->child, children, &launch);
	if (r < 0)
		return r;
	/* The daemon hears of a list's keeper only once the job is measured, so it can be reused.
	 */
	announce(job, children->as_one ? job->child.pid : job->child.keeper.pid);
	job->pid = job->child.keeper.pid;
	return 0;
}

usec_t wrapped_due_at(const WrappedJob *job)
{
	if (!job->measured || job->ended_at || !memgov_permit_get_id(job->permit))
		return USEC_INFINITY;
	return job->meter.due_at;
}

/*
 * This is for a job that the daemon does not follow, as with --no-pause or while that is away.
 *
 * The kernel kills the process with the most use + oom_score_adj * limit / 1000. With an adjustment
 * of 1000 * (1 - size / limit), that is the limit plus the job's excess over its size: more than
 * any job within its size can have, and the most for the job that is furthest over. Those within
 * their size are left alone, so that they never die in place of a process that memgov does not run.
 */
static void mark(WrappedJob *job, const Family *family, size_t first, bool followed)
{
	bool over =
		!followed && job->meter.latest.bytes > job->size_bytes + job->size_bytes / 8 + MIB;
	OwnLimit limit;
	int usual, score, now;

	if (over == job->first_to_go)
		return;
	job->first_to_go = over;
	/* Someone has said that it is never to be killed. */
	if (process_read_oom_score(getpid(), &usual) < 0 || usual == -OOM_SCORE_MAX)
		return;
	own_limit(&limit);
	score = usual +
		(int)mul_div(sub_sat(limit.bytes, job->size_bytes), OOM_SCORE_MAX, limit.bytes);
	if (score > OOM_SCORE_MAX)
		score = OOM_SCORE_MAX;
	/* A process that has chosen a score of its own keeps it. */
	for (size_t i = first; i < family->count; i++)
		if (process_read_oom_score(family->processes[i].pid, &now) >= 0 &&
		    now == (over ? usual : score))
			process_write_oom_score(family->processes[i].pid, over ? score : usual);
}

static void tell_of_pause(WrappedJob *job, PermitNews news)
{
	bool paused = news.state == PERMIT_PAUSED || news.state == PERMIT_PARKED;

	if (job->options->patience.quiet)
		return;
	if (paused && !job->paused_at) {
		job->paused_at = clock_now();
		cli_notice("%s is paused: %s", title(job), memgov_permit_get_reason(job->permit));
	} else if (news.state == PERMIT_RUNNING && job->paused_at) {
		cli_notice("%s is resumed after %s", title(job),
			   format_duration(clock_now() - job->paused_at).text);
		job->paused_at = 0;
	}
}

void wrapped_measure_family(WrappedJob *job, const Family *family, size_t first, usec_t cost_usec)
{
	PermitNews news;

	meter_update(&job->meter, family, first, cost_usec);
	news = permit_get_news(job->permit, 0);
	mark(job, family, first, news.followed);
	tell_of_pause(job, news);
	permit_report(job->permit, job->meter.latest.bytes, job->pid);
	job->child.keeper_is_known = true;
}

void wrapped_measure(WrappedJob *job)
{
	_cleanup_(family_done) Family family = { 0 };
	usec_t began = cpu_clock_now();
	size_t first = 0;

	if (job->child.pid)
		first = child_read_family(&job->child, &family, NULL, NULL);
	else
		family_read(&family, job->pid, NULL, NULL);
	wrapped_measure_family(job, &family, first, cpu_clock_now() - began);
}

/* The count is the whole cgroup's, so the job must also have ended as a victim does. */
static bool was_oom_killed(const WrappedJob *job, int status)
{
	bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
					  : WEXITSTATUS(status) == 128 + SIGKILL;
	bool may_have_lost_a_child = job->meter.peak.n_processes > 1;

	return (status == STATUS_UNKNOWN || killed || may_have_lost_a_child) &&
	       own_oom_kills() > job->oom_kills_before;
}

static JobResult judge(WrappedJob *job, int status, bool interrupted)
{
	PermitState state;

	if (interrupted)
		return JOB_INTERRUPTED;
	/*
	 * If its BPF program has struck, the daemon knows that by the time it answers. A script can
	 * exit with 0 in the moment between the end of its child and its own.
	 */
	if (status != 0 || job->meter.peak.n_processes > 1) {
		PermitNews news =
			permit_exchange_news(job->permit, job->meter.latest.bytes, LAST_NEWS_USEC);

		job->peak_bytes = max_u64(job->peak_bytes, news.peak_bytes);
	}
	state = permit_get_stop(job->permit);
	if (state == PERMIT_REQUEUED)
		return JOB_REQUEUED;
	if (state == PERMIT_KILLED)
		return JOB_ENDED_BY_MEMGOV;
	if (status != 0 && was_oom_killed(job, status))
		return JOB_OOM_KILLED;
	return status == 0 || status == STATUS_UNKNOWN ? JOB_SUCCESS : JOB_FAILED;
}

static bool is_lost(const WrappedJob *job)
{
	return job->result == JOB_OOM_KILLED || job->result == JOB_ENDED_BY_MEMGOV ||
	       job->result == JOB_REQUEUED;
}

static bool will_repeat(const WrappedJob *job)
{
	return !job->is_step && is_lost(job) && (job->retries > 0 || job->result == JOB_REQUEUED);
}

/* A kill comes between two readings, so its victim had more than was seen. */
static uint64_t next_size(const WrappedJob *job)
{
	if (job->result == JOB_REQUEUED)
		return max_u64(job->peak_bytes + job->peak_bytes / 4, job->size_bytes);
	return 2 * max_u64(job->peak_bytes, job->size_bytes);
}

static const char *advice(const WrappedJob *job, const OwnLimit *limit)
{
	if (job->peak_bytes > limit->bytes - limit->bytes / 8)
		return "It needs a higher limit";
	if (job->stated && job->peak_bytes > job->size_bytes)
		return "Raise --memory, or leave it out to have the size learned";
	if (job->is_step)
		return "Run the build again: more will be reserved for that step";
	return "Run it again, or give --retry-oom if it is safe to repeat";
}

static void tell_loss(const WrappedJob *job)
{
	const char *verb =
		job->result == JOB_REQUEUED ? "was stopped to make room" : "was OOM-killed";
	char facts[PATH_MAX + 256];
	OwnLimit limit;

	own_limit(&limit);
	snprintf(facts, sizeof(facts), "%s ended it at %s, with %s %s, under the limit of %s on %s",
		 job->result == JOB_OOM_KILLED ? "The kernel" : "memgovd",
		 format_size(job->peak_bytes).text, format_size(job->size_bytes).text,
		 job->stated ? "stated" : "reserved", format_size(limit.bytes).text, limit.name);
	if (will_repeat(job))
		cli_notice("%s %s; it will run again with %s reserved. %s.", title(job), verb,
			   format_size(next_size(job)).text, facts);
	else
		cli_notice("%s %s. %s. %s.", title(job), verb, facts, advice(job, &limit));
}

static void tell_excess(const WrappedJob *job)
{
	/* One --memory is for all of a list's jobs or a build's steps, so say only what is news. */
	static uint64_t told_bytes;
	uint64_t known = max_u64(job->size_bytes, told_bytes);

	if (!job->stated || job->peak_bytes < known + known / 2 ||
	    job->peak_bytes < known + 16 * MIB)
		return;
	told_bytes = job->peak_bytes;
	cli_notice("%s used %s, well past its stated %s. Raise --memory, or leave it out to have "
		   "the size learned.",
		   title(job), format_size(job->peak_bytes).text,
		   format_size(job->size_bytes).text);
}

const char *wrapped_result_name(JobResult result)
{
	static const char *const names[] = {
		[JOB_SUCCESS] = "success",
		[JOB_FAILED] = "failed",
		[JOB_INTERRUPTED] = "killed",
		[JOB_OOM_KILLED] = "oom-killed",
		[JOB_ENDED_BY_MEMGOV] = "oom-killed",
		[JOB_REQUEUED] = "requeued",
	};

	return names[result];
}

void wrapped_end(WrappedJob *job, int status, bool interrupted)
{
	/* The kernel's high-water mark catches a spike just before the end. */
	job->peak_bytes =
		max_u64(meter_peak_bytes(&job->meter),
			sub_sat(job->child.max_resident_bytes, job->meter.peak.mapped_bytes));
	job->ended_at = clock_now();
	job->result = judge(job, status, interrupted);
	permit_set_result(job->permit, wrapped_result_name(job->result),
			  job->measured ? job->peak_bytes : 0);
	if (is_lost(job))
		tell_loss(job);
	else if (job->measured && memgov_permit_get_id(job->permit))
		tell_excess(job);
	/* What is left of it would hold the memory that is short, and meet its own next run. */
	job->child.ends_whole |= is_lost(job);
	if (is_lost(job) && status == 0)
		job->child.status = W_EXITCODE(0, SIGKILL);
}

bool wrapped_follow(WrappedJob *job, Children *children)
{
	Child *child = &job->child;

	if (!child->exited) {
		if (clock_now() >= wrapped_due_at(job))
			wrapped_measure(job);
		return false;
	}
	if (!job->ended_at) {
		/* What it has just written to tmpfs is still there. */
		if (job->measured && own_shared_bytes() > job->meter.shared_bytes + MIB)
			wrapped_measure(job);
		wrapped_end(job, child->status, child->interrupted);
	}
	return child_finish(child, children);
}

bool wrapped_repeat(WrappedJob *job)
{
	if (!will_repeat(job))
		return false;
	job->bytes = next_size(job);
	job->retries = sub_sat(job->retries, 1);
	/* Unlike a stated size, a learned one that is too large runs alone. */
	job->stated = false;
	job->measured = true;
	permit_keep_place(job->permit);
	return true;
}
