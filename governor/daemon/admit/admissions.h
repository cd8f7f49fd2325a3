/*
 * An admission makes one job of a whole cgroup: a service, a scope, a container or a pod. While the
 * job waits, either its first process waits of its own accord (caller.c), or it is held still
 * (arrival.c). Whatever fails, the work is let go, though not for a restart of the daemon.
 */
#pragma once

#include "daemon/admit/naming.h"

typedef struct Admissions {
	Manager *manager;
	int records_fd;
	Map by_cgroup; /* of Admission, by id */
	List all;
	List decided; /* those that have just been granted or refused */
} Admissions;

typedef struct Admission {
	Admissions *admissions;
	Cgroup *cgroup;
	Job *job;
	JobName known_as;
	bool arrived; /* it waits by policy, whether or not a caller does */
	int refusal;
	unsigned n_empty_ticks;
	List in_all, in_decided;
} Admission;

/* What is asked for. All of it may be left zero. */
typedef struct Wish {
	const Program *program;  /* the first that runs in the cgroup */
	const JobName *known_as; /* in place of what that suggests */
	uint64_t bytes;
	usec_t place;
} Wish;

static inline Admission *admission_at(const Admissions *admissions, const Cgroup *cgroup)
{
	return map_get(&admissions->by_cgroup, cgroup->id);
}

static inline bool admission_waits(const Admission *admission)
{
	return admission && !admission->job->granted && admission->refusal == 0;
}

/* Queues the job. Fails as governor_add_job() does. */
int admission_new(Admissions *admissions, Cgroup *cgroup, const Wish *wish, Admission **ret);
/* Ends its job, which frees it. */
void admission_end(Admission *admission);
/* Counts a waiting job as running, since it cannot be kept waiting. May free it. */
void admission_waive(Admission *admission, const char *why);
/* From now on, a later daemon counts it as running, unless it finds it held still. */
void admission_record(const Admission *admission);

/* Queues again a job that an earlier daemon was holding, in its old place. */
int admission_take_over(Admissions *admissions, Cgroup *cgroup, Admission **ret);

/* Counts all others that are on record as running. */
int admissions_restore(Admissions *admissions);
void admissions_event(Admissions *admissions, const Event *event);
void admissions_act(Admissions *admissions);
void admissions_tick(Admissions *admissions);
/* Leaves the records to the next daemon. */
void admissions_done(Admissions *admissions);
