/* An admission's job, and the record by which it outlives the daemon. */
#include "daemon/admit/admissions.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"
#include "daemon/record.h"
#include "daemon/sense/sampler.h"

#define POOL "job"
/* Above the numbers of permits. */
#define JOB_ID_BASE (UINT64_C(1) << 48)
/* A service is empty for a moment between two of its commands. */
#define EMPTY_TICKS_MAX 3

static void admission_free(Admission *a)
{
	map_remove(&a->admissions->by_cgroup, a->cgroup->id);
	list_remove(&a->in_all);
	list_remove(&a->in_decided);
	free(a);
}
DEFINE_CLEANUP(Admission *, admission_free)

static Admission *admission_alloc(Admissions *admissions, Cgroup *cgroup, const JobName *known_as)
{
	_cleanup_free_ Admission *a = malloc(sizeof(Admission));

	if (!a || map_put(&admissions->by_cgroup, cgroup->id, a) < 0)
		return NULL;
	*a = (Admission){ admissions, cgroup, .known_as = *known_as };
	list_append(&admissions->all, &a->in_all);
	return TAKE_PTR(a);
}

static JobSpec spec_of(Admission *a, Sizing sizing, uint64_t bytes)
{
	uid_t owner = cgroup_owner(a->cgroup->node);

	return (JobSpec){
		.id = JOB_ID_BASE + a->cgroup->id,
		.node = a->cgroup->node,
		.kind = JOB_CGROUP,
		.pool = POOL,
		.name = a->known_as.name,
		.digest = a->known_as.digest,
		/* Its own path may be new at each run. */
		.scope = a->cgroup->node->parent->path,
		.user = owner == OWNER_NONE ? 0 : owner,
		.sizing = sizing,
		.bytes = bytes,
		.userdata = a,
	};
}

static uint64_t stated_size(const Cgroup *cgroup, const Wish *wish)
{
	if (wish->bytes > 0)
		return wish->bytes;
	if (cgroup_is_pod(cgroup) && container_at(cgroup)->pod.size_bytes > 0)
		return container_at(cgroup)->pod.size_bytes;
	return cgroup->node->group->rules.size_bytes;
}

int admission_new(Admissions *admissions, Cgroup *cgroup, const Wish *wish, Admission **ret)
{
	_cleanup_(admission_freep) Admission *a = NULL;
	uint64_t bytes, own_limit;
	JobName known_as;
	JobSpec spec;
	int r;

	/* Its limit was written a moment ago, and inotify may have yet to say so. */
	cgroup_refresh_settings(cgroup);
	own_limit = min_u64(cgroup->settings.max_bytes, cgroup->settings.high_bytes);
	known_as = wish->known_as ? *wish->known_as : cgroup_job_name(cgroup, wish->program);
	a = admission_alloc(admissions, cgroup, &known_as);
	if (!a)
		return -ENOMEM;

	bytes = min_u64(stated_size(cgroup, wish), cgroup->settings.max_bytes);
	spec = spec_of(a, bytes > 0 ? SIZING_STATED : SIZING_LEARNED, bytes);
	spec.first_bytes = own_limit == BYTES_UNLIMITED ? 0 : own_limit;
	spec.place = wish->place;
	r = governor_add_job(admissions->manager->governor, &spec, clock_now(), &a->job);
	if (r >= 0)
		*ret = TAKE_PTR(a);
	return r;
}

void admission_end(Admission *a)
{
	governor_end_job(a->admissions->manager->governor, a->job, NULL, clock_now());
}

void admission_record(const Admission *a)
{
	const Job *job = a->job;
	int r = record_write(
		a->admissions->records_fd, format_u64(a->cgroup->id).text,
		json_pack("{s:s s:s s:b s:I s:I}", "name", a->known_as.name, "digest",
			  a->known_as.digest, "learn", job->sizing == SIZING_LEARNED, "bytes",
			  (json_int_t)job->bytes, "granted_at",
			  (json_int_t)(job->granted ? job->granted_at : job->arrived_at)));

	if (r < 0)
		log_limited(r, "Cannot record the permit of %s", a->cgroup->node->path);
}

static int count_as_running(Admissions *admissions, Cgroup *cgroup, const JobName *known_as,
			    Sizing sizing, uint64_t bytes, usec_t since)
{
	_cleanup_(admission_freep) Admission *a = admission_alloc(admissions, cgroup, known_as);
	JobSpec spec;
	int r;

	if (!a)
		return -ENOMEM;
	spec = spec_of(a, sizing, bytes);
	r = governor_restore_job(admissions->manager->governor, &spec, false, since, clock_now(),
				 &a->job);
	if (r >= 0)
		admission_record(TAKE_PTR(a));
	return r;
}

static void announce(const Admission *a, const char *why)
{
	manager_announce(a->admissions->manager,
			 (Event){ .word = "let-in", .node = a->cgroup->node, .detail = why });
}

void admission_waive(Admission *a, const char *why)
{
	Admission former = *a;
	Sizing sizing = a->job->sizing;
	uint64_t bytes = a->job->bytes;

	announce(a, why);
	admission_end(a);
	count_as_running(former.admissions, former.cgroup, &former.known_as, sizing, bytes,
			 clock_now());
}

typedef struct AdmissionRecord {
	JobName known_as;
	Sizing sizing;
	uint64_t bytes;
	usec_t since; /* its grant, or for one that is held its arrival */
} AdmissionRecord;

static int parse_record(json_t *record, AdmissionRecord *ret)
{
	json_int_t bytes, since;
	const char *name, *digest;
	int learn;

	if (json_unpack(record, "{s:s s:s s:b s:I s:I}", "name", &name, "digest", &digest, "learn",
			&learn, "bytes", &bytes, "granted_at", &since) < 0)
		return -EBADMSG;
	snprintf(ret->known_as.name, sizeof(ret->known_as.name), "%s", name);
	snprintf(ret->known_as.digest, sizeof(ret->known_as.digest), "%s", digest);
	ret->sizing = learn ? SIZING_LEARNED : SIZING_STATED;
	ret->bytes = (uint64_t)bytes;
	ret->since = (usec_t)since;
	return 0;
}

int admission_take_over(Admissions *admissions, Cgroup *cgroup, Admission **ret)
{
	_cleanup_json_ json_t *record = NULL;
	AdmissionRecord held;
	int r = record_read(admissions->records_fd, format_u64(cgroup->id).text, &record);

	if (r >= 0)
		r = parse_record(record, &held);
	if (r < 0)
		return r;
	return admission_new(admissions, cgroup,
			     &(Wish){ .known_as = &held.known_as,
				      .bytes = held.sizing == SIZING_STATED ? held.bytes : 0,
				      .place = held.since },
			     ret);
}

static int restore_one(const char *file, json_t *record, void *userdata)
{
	Admissions *admissions = userdata;
	Cgroup *cgroup = tree_find_record_name(admissions->manager, file);
	AdmissionRecord ran;

	if (!cgroup || !cgroup->node->parent || parse_record(record, &ran) < 0) {
		record_remove(admissions->records_fd, file);
		return 0;
	}
	if (admission_at(admissions, cgroup))
		return 0;
	cgroup_sample(cgroup, clock_now());
	return count_as_running(admissions, cgroup, &ran.known_as, ran.sizing, ran.bytes,
				ran.since);
}

int admissions_restore(Admissions *admissions)
{
	return records_each(admissions->records_fd, restore_one, admissions);
}

void admissions_event(Admissions *admissions, const Event *event)
{
	Admission *a = event->job && event->job->kind == JOB_CGROUP ? event->job->userdata : NULL;

	if (!a)
		return;
	if (event->kind == EVENT_GRANTED || event->kind == EVENT_REFUSED) {
		a->refusal = event->error;
		list_append(&admissions->decided, &a->in_decided);
	} else if (event->kind == EVENT_JOB_ENDED) {
		record_remove(admissions->records_fd, format_u64(a->cgroup->id).text);
		admission_free(a);
	}
}

void admissions_act(Admissions *admissions)
{
	for (Admission *a; (a = LIST_FIRST_ITEM(&admissions->decided, Admission, in_decided));) {
		list_remove(&a->in_decided);
		if (a->job->granted) {
			admission_record(a);
		} else {
			announce(a, "its size can never fit, so it does not wait");
			admission_end(a);
		}
	}
}

void admissions_tick(Admissions *admissions)
{
	LIST_FOREACH(Admission, a, &admissions->all, in_all) {
		a->n_empty_ticks = a->cgroup->node->populated ? 0 : a->n_empty_ticks + 1;
		if (a->n_empty_ticks >= EMPTY_TICKS_MAX)
			admission_end(a);
	}
}

void admissions_done(Admissions *admissions)
{
	LIST_FOREACH(Admission, a, &admissions->all, in_all)
		admission_free(a);
	map_clear(&admissions->by_cgroup);
	closep(&admissions->records_fd);
}
