/*
 * One command, or one step of a build, from its request to its end: what the daemon is told of it,
 * and what its owner is told on standard error.
 */
#pragma once

#include "client/permit.h"
#include "ctl/jobs/command-name.h"
#include "ctl/jobs/job-options.h"
#include "ctl/jobs/meter.h"

typedef enum JobResult {
	JOB_SUCCESS,
	JOB_FAILED,
	JOB_INTERRUPTED, /* by its owner */
	JOB_OOM_KILLED,  /* by the kernel */
	JOB_KILLED,      /* by the daemon */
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

	pid_t pid; /* its top process */
	Meter meter;
	uint64_t size_bytes, peak_bytes, oom_kills_before;
	usec_t paused_at;
	bool first_to_go; /* it is over its size, and the OOM killer has been told so */
} WrappedJob;

WrappedJob wrapped_init(const JobOptions *options, memgov_permit *permit, char *const argv[]);
/* Prepares the permit's next request. outer is the id of a permit to borrow, or NULL. */
int wrapped_describe(const WrappedJob *job, const char *name, const char *outer);
/* The same for a whole command. Says why it fails. */
int wrapped_describe_command(const WrappedJob *job);

/* Just before its process starts, or as soon as that is seen. Then set job->pid. */
void wrapped_begin(WrappedJob *job);
/* When wrapped_measure() is due, or USEC_INFINITY. */
usec_t wrapped_due_at(const WrappedJob *job);
/* Measures the family from the index first on, reports that, and acts on the daemon's news. */
void wrapped_measure(WrappedJob *job, const Family *family, size_t first, usec_t cost_usec);
/* The same, for job->pid and all below it. */
void wrapped_measure_tree(WrappedJob *job);

/* For a status that is not known. */
#define STATUS_UNKNOWN (-1)

typedef struct JobEnd {
	int status; /* as from wait() */
	bool interrupted;
	uint64_t max_resident_bytes; /* as from wait4(), or 0 */
} JobEnd;

/* Finds out how it ended, says so if that needs saying, and leaves it for the permit's release. */
JobResult wrapped_end(WrappedJob *job, JobEnd end);
/* Whether it is to run again. If so, its next request asks for more, from its old place. */
bool wrapped_repeat(WrappedJob *job, JobResult result);
