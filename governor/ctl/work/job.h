/*
 * One command, or one step of a build, from its request to its end: what the daemon is told of it,
 * and what its owner is told on standard error.
 */
#pragma once

#include "client/permit.h"
#include "ctl/work/job-name.h"
#include "ctl/work/meter.h"
#include "ctl/work/options.h"

typedef enum JobResult {
	JOB_SUCCESS,
	JOB_FAILED,
	JOB_INTERRUPTED, /* by its owner */
	JOB_OOM_KILLED,  /* by the kernel */
	JOB_KILLED,      /* by the daemon */
	JOB_REQUEUED,
} JobResult;

typedef struct Job {
	const JobOptions *options;
	memgov_permit *permit; /* not owned */
	JobName name;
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
} Job;

Job job_init(const JobOptions *options, memgov_permit *permit, char *const argv[]);
/* Prepares the permit's next request. outer is the id of a permit to borrow, or NULL. */
int job_describe(const Job *job, const char *name, const char *former_name, const char *outer);
/* The same for a whole command. Says why it fails. */
int job_describe_command(const Job *job, const char *program);

/* Just before its process starts, or as soon as that is seen. Then set job->pid. */
void job_begin(Job *job);
/* When job_measure() is due, or USEC_INFINITY. */
usec_t job_due_at(const Job *job);
/* Measures the family from the index first on, reports that, and acts on the daemon's news. */
void job_measure(Job *job, const Family *family, size_t first, usec_t cost_usec);
/* The same, for job->pid and all below it. */
void job_measure_tree(Job *job);

/* For a status that is not known. */
#define STATUS_UNKNOWN (-1)

typedef struct JobEnd {
	int status; /* as from wait() */
	bool interrupted;
	uint64_t max_resident_bytes; /* as from wait4(), or 0 */
} JobEnd;

/* Finds out how it ended, says so if that needs saying, and leaves it for the permit's release. */
JobResult job_end(Job *job, JobEnd end);
/* Whether it is to run again. If so, its next request asks for more, from its old place. */
bool job_repeat(Job *job, JobResult result);
