/*
 * One command, or one step of a build, from its request to its end: what the daemon is told of it,
 * and what its owner is told on standard error.
 */
#pragma once

#include "client/permit.h"
#include "ctl/jobs/child.h"
#include "ctl/jobs/command-name.h"
#include "ctl/jobs/job-options.h"
#include "ctl/jobs/meter.h"

typedef enum JobResult {
	JOB_SUCCESS,
	JOB_FAILED,
	JOB_INTERRUPTED,     /* by its owner */
	JOB_OOM_KILLED,      /* by the kernel */
	JOB_ENDED_BY_MEMGOV, /* for the same reason, before the kernel could */
	JOB_REQUEUED,
} JobResult;

typedef struct WrappedJob {
	const JobOptions *options;
	memgov_permit *permit; /* not owned */
	CommandName name;
	const char *shown; /* how messages call it, if not by its name */
	bool is_step;

	/* What the next request asks for. They differ from the options after a kill. */
	uint64_t bytes, retries;
	bool stated, measured;

	Child child; /* unless it is a step, which its build starts */
	pid_t pid;   /* its top process */
	Meter meter;
	uint64_t size_bytes, peak_bytes, oom_kills_before;
	usec_t began_at, paused_at, ended_at;
	bool first_to_go; /* it is over its size, and the OOM killer has been told so */
	JobResult result; /* once it has ended */
} WrappedJob;

WrappedJob wrapped_init(const JobOptions *options, memgov_permit *permit, char *const argv[]);
/* Prepares the permit's next request. lender is a permit to borrow, or NULL for the caller's. */
int wrapped_describe(const WrappedJob *job, const memgov_permit *lender);
/* The same for a whole command. Says why it fails. */
int wrapped_describe_command(const WrappedJob *job);

/* For a job that is this process's to start. The launch has the job's permit by default. */
int wrapped_start(WrappedJob *job, Children *children, Launch launch);
/* Follows that, after children_update(). Returns true once it has ended with all its processes. */
bool wrapped_follow(WrappedJob *job, Children *children);

/* For one that is not: as soon as its top process is seen. */
void wrapped_begin(WrappedJob *job, pid_t pid);
/* When it is next to be measured, or USEC_INFINITY. */
usec_t wrapped_due_at(const WrappedJob *job);
/* Measures job->pid and all below it, reports that, and acts on the daemon's news. */
void wrapped_measure(WrappedJob *job);
/* The same, for a family that took cost_usec to read, from the index first on. */
void wrapped_measure_family(WrappedJob *job, const Family *family, size_t first, usec_t cost_usec);

/* For a status that is not known. */
#define STATUS_UNKNOWN (-1)

/* Sets its result from a wait() status, says what needs saying, and prepares the release. */
void wrapped_end(WrappedJob *job, int status, bool interrupted);
/* Whether it is to run again. If so, its next request asks for more, from its old place. */
bool wrapped_repeat(WrappedJob *job);
/* The word that the daemon and the history have for it. */
const char *wrapped_result_name(JobResult result);
