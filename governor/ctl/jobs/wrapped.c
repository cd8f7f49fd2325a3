/* Describing, following and judging a job. */
#include "ctl/jobs/wrapped.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/activity.h"
#include "host/own.h"

#define FIRST_MEASURE_USEC (20 * USEC_PER_MSEC)
#define OOM_SCORE_MAX 1000

static const char *title(const WrappedJob *job)
{
	return job->shown ? job->shown : job->name.label;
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

int wrapped_describe(const WrappedJob *job, const char *name, const char *outer)
{
	const JobOptions *options = job->options;
	/* Commands with one --name are one job, however they differ. Steps are still many. */
	bool has_digest = job->is_step || !options->name;
	const PermitJob facts = {
		.kind = job->is_step ? "step" : "command",
		.digest = has_digest && job->name.digest[0] ? job->name.digest : NULL,
		.pausable = job->measured && !options->no_pause,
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
		r = memgov_permit_set_name(job->permit, name);
	if (r >= 0)
		r = memgov_permit_set_outer(job->permit, outer);
	return r < 0 ? r : memgov_permit_set_flags(job->permit, flags);
}

int wrapped_describe_command(const WrappedJob *job)
{
	int r = wrapped_describe(job, job->options->name ?: job->name.label,
				 getenv(PERMIT_VARIABLE));

	if (r < 0)
		cli_error_errno(r, "cannot use that lane or name");
	return r;
}

void wrapped_begin(WrappedJob *job)
{
	job->meter = meter_begin(FIRST_MEASURE_USEC);
	job->size_bytes = memgov_permit_get_reserved_bytes(job->permit);
	job->oom_kills_before = own_oom_kills();
	job->paused_at = 0;
	job->first_to_go = false;
}

usec_t wrapped_due_at(const WrappedJob *job)
{
	return job->measured && memgov_permit_get_id(job->permit) ? job->meter.due_at
								  : USEC_INFINITY;
}

/*
 * The kernel kills the process with the most use + oom_score_adj * limit / 1000. With an adjustment
 * of 1000 * (1 - size / limit), that is the limit plus the job's excess over its size: more than
 * any job within its size can have, and the most for the job that is furthest over. Those within
 * their size are left alone, so that they never die in place of a process that memgov does not run.
 */
static void choose_loss(WrappedJob *job, const Family *family, size_t first)
{
	bool over = job->meter.latest.bytes > job->size_bytes + job->size_bytes / 8 + MIB;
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

static void follow_news(WrappedJob *job)
{
	PermitNews news = permit_get_news(job->permit, 0);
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

void wrapped_measure(WrappedJob *job, const Family *family, size_t first, usec_t cost_usec)
{
	meter_update(&job->meter, family, first, cost_usec);
	choose_loss(job, family, first);
	follow_news(job);
	permit_report(job->permit, job->meter.latest.bytes, job->pid);
}

void wrapped_measure_tree(WrappedJob *job)
{
	_cleanup_(family_done) Family family = { 0 };
	usec_t began = cpu_clock_now();

	family_read(&family, job->pid, NULL, NULL);
	wrapped_measure(job, &family, 0, cpu_clock_now() - began);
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

static JobResult judge(const WrappedJob *job, JobEnd end)
{
	PermitState state;

	if (end.interrupted)
		return JOB_INTERRUPTED;
	if (end.status == 0)
		return JOB_SUCCESS;
	state = permit_get_stop(job->permit);
	if (state == PERMIT_REQUEUED)
		return JOB_REQUEUED;
	if (state == PERMIT_KILLED)
		return JOB_KILLED;
	if (was_oom_killed(job, end.status))
		return JOB_OOM_KILLED;
	return end.status == STATUS_UNKNOWN ? JOB_SUCCESS : JOB_FAILED;
}

static bool will_repeat(const WrappedJob *job, JobResult result)
{
	if (job->is_step)
		return false;
	return result == JOB_REQUEUED ||
	       (job->retries > 0 && (result == JOB_OOM_KILLED || result == JOB_KILLED));
}

/* The kernel strikes between two readings, so its victim had more than was seen. */
static uint64_t next_size(const WrappedJob *job, JobResult result)
{
	if (result == JOB_REQUEUED)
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

static void tell_loss(const WrappedJob *job, JobResult result)
{
	const char *verb = result == JOB_OOM_KILLED ? "was OOM-killed" : "was stopped by memgovd";
	char facts[PATH_MAX + 256];
	OwnLimit limit;

	own_limit(&limit);
	snprintf(facts, sizeof(facts), "It had reached %s, with %s %s, under the limit of %s on %s",
		 format_size(job->peak_bytes).text, format_size(job->size_bytes).text,
		 job->stated ? "stated" : "reserved", format_size(limit.bytes).text, limit.name);
	if (will_repeat(job, result))
		cli_notice("%s %s; it will run again with %s reserved. %s.", title(job), verb,
			   format_size(next_size(job, result)).text, facts);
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

JobResult wrapped_end(WrappedJob *job, JobEnd end)
{
	static const char *const words[] = {
		[JOB_SUCCESS] = "success",    [JOB_FAILED] = "failed",
		[JOB_INTERRUPTED] = "killed", [JOB_OOM_KILLED] = "oom-killed",
		[JOB_KILLED] = "killed",      [JOB_REQUEUED] = "requeued",
	};
	JobResult result = judge(job, end);

	/* The kernel's high-water mark catches a spike just before the end. */
	job->peak_bytes = max_u64(meter_peak_bytes(&job->meter),
				  sub_sat(end.max_resident_bytes, job->meter.peak.mapped_bytes));
	permit_set_result(job->permit, words[result], job->measured ? job->peak_bytes : 0);
	if (result == JOB_OOM_KILLED || result == JOB_KILLED || result == JOB_REQUEUED)
		tell_loss(job, result);
	else if (job->measured && memgov_permit_get_id(job->permit))
		tell_excess(job);
	return result;
}

bool wrapped_repeat(WrappedJob *job, JobResult result)
{
	if (!will_repeat(job, result))
		return false;
	job->bytes = next_size(job, result);
	job->retries = sub_sat(job->retries, 1);
	/* Unlike a stated size, a learned one that is too large runs alone. */
	job->stated = false;
	job->measured = true;
	permit_keep_place(job->permit);
	return true;
}
