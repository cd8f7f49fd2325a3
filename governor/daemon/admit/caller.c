/* A caller hears the reason again and again, so that it can tell a long wait from a hung daemon. */
#include "daemon/admit/caller.h"

#include "base/clock.h"
#include "core/explain.h"
#include "daemon/enforce/undo.h"
#include "daemon/names.h"
#include "daemon/sense/sampler.h"
#include "daemon/workloads/places.h"
#include "wire/protocol.h"

/*
 * Nothing restrains a job that waits, since it is taken to be still. So a cgroup may wait only
 * while it takes no more than this, which is plenty for a shell and memgovctl.
 */
#define STILL_BYTES (16 * MIB)

typedef struct Caller {
	Callers *callers;
	Connection *connection;
	uint64_t cgroup_id;
	uint64_t asked_with_bytes; /* what its cgroup held then */
	usec_t told_at;            /* 0: not yet */
	List in_callers;
} Caller;

static Admission *admission_of(const Caller *caller)
{
	return map_get(&caller->callers->admissions->by_cgroup, caller->cgroup_id);
}

static void caller_free(Caller *caller)
{
	list_remove(&caller->in_callers);
	free(caller);
}

static void on_cancel(Connection *connection, void *userdata)
{
	Caller *caller = userdata;
	Admission *admission = admission_of(caller);
	const Callers *callers = caller->callers;

	caller_free(caller);
	if (connection->manager->stopping || !admission_waits(admission) || admission->arrived)
		return;
	LIST_FOREACH(Caller, other, &callers->waiting, in_callers)
		if (other->cgroup_id == admission->cgroup->id)
			return;
	admission_end(admission);
}

/* What the caller is a part of, which is not always its very cgroup. */
static Cgroup *whole_of(Cgroup *cgroup)
{
	const Cgroup *container = cgroup_container(cgroup);

	if (container)
		return cgroup_of(container->node);
	/* Where systemd runs the helper commands of a service that is delegated. */
	if (endswith(cgroup->path, "/.control"))
		return cgroup_of(cgroup->node->parent);
	return cgroup;
}

static int refuse(Connection *connection, int error, const Cgroup *cgroup)
{
	if (error == -EFBIG)
		return connection_refuse(connection, "TooLarge", "the size of %s can never fit",
					 cgroup->node->path);
	if (error == -EALREADY)
		return connection_refuse(connection, "AlreadyRunning", "%s is at work already",
					 cgroup->node->path);
	if (error == -EMFILE)
		return connection_refuse(connection, "LimitExceeded", "A group may have %d jobs.",
					 GROUP_JOBS_MAX);
	return error;
}

int callers_add(Callers *callers, Connection *connection, json_t *parameters)
{
	Cgroup *cgroup = whole_of(connection->cgroup);
	Admission *admission = admission_at(callers->admissions, cgroup);
	_cleanup_free_ Caller *caller = malloc(sizeof(Caller));
	Wish wish = { 0 };
	int r = 0;

	if (!caller)
		return -ENOMEM;
	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(NUMBER, "bytes", &wish.bytes),
			      OPTIONAL(NUMBER, "place", &wish.place)))
		return 0;
	if (!cgroup->node->parent)
		return connection_refuse(connection, "NoCgroup",
					 "the caller is in the root cgroup, which never ends");
	cgroup_sample(cgroup, clock_now());
	wish.place = place_check(cgroup, 0, wish.place);
	if (!admission && cgroup->node->job && cgroup->node->sample.usage_bytes > STILL_BYTES)
		r = -EALREADY;
	else if (!admission)
		r = admission_new(callers->admissions, cgroup, &wish, &admission);
	if (r < 0)
		return refuse(connection, r, cgroup);

	*caller = (Caller){ .callers = callers,
			    .connection = connection,
			    .cgroup_id = cgroup->id,
			    .asked_with_bytes = cgroup->node->sample.usage_bytes };
	list_append(&callers->waiting, &caller->in_callers);
	callers->have_news = true;
	connection_defer(connection, on_cancel, TAKE_PTR(caller));
	manager_decide_later(connection->manager);
	return 0;
}

static void tell_reason(Caller *caller, const Job *job)
{
	Explanation why;

	job_explain(caller->connection->manager->governor, job, &why);
	connection_notify(caller->connection, json_pack("{s:s s:I}", "waiting", why.text, "place",
							json_count(job->arrived_at)));
	caller->told_at = clock_now();
}

static void tell_outcome(Caller *caller, const Admission *admission)
{
	Connection *connection = caller->connection;

	caller_free(caller);
	if (admission && admission->job->granted)
		connection_reply(connection, json_pack("{s:I}", "reserved_bytes",
						       json_count(admission->job->bytes)));
	else
		connection_refuse(connection, "TooLarge", "its size can no longer fit");
}

/* Reads the cgroup only if it may have grown. */
static bool has_gone_ahead(const Caller *caller, const Admission *admission)
{
	Cgroup *cgroup = admission->cgroup;
	usec_t now = clock_now();

	if (cgroup->wire ? wire_charged(cgroup->wire) != cgroup->charged_at_sample
			 : now - cgroup->read_at >= USEC_PER_SEC)
		cgroup_sample(cgroup, now);
	return cgroup->node->sample.usage_bytes > caller->asked_with_bytes + STILL_BYTES;
}

static void turn_away(Caller *caller, Admission *admission)
{
	refuse(caller->connection, -EALREADY, admission->cgroup);
	caller_free(caller);
	admission_end(admission);
}

void callers_leave(const Callers *callers, int undo_fd)
{
	LIST_FOREACH(Caller, caller, &callers->waiting, in_callers) {
		const Admission *admission = admission_of(caller);
		Change empty;

		/* No freezer has the number 0, so there is nothing to thaw. */
		if (admission_waits(admission) && !admission->arrived)
			change_make(&empty, undo_fd, admission->cgroup,
				    (Change){ .kind = CHANGE_PAUSE, .job = admission->job });
	}
}

void callers_event(Callers *callers, const Event *event)
{
	if (event->kind == EVENT_SAMPLED && event->node->n_waiting_below > 0)
		callers->have_news = true;
	if (event->kind == EVENT_GRANTED || event->kind == EVENT_JOB_ENDED)
		callers->have_news |= event->job->kind == JOB_CGROUP;
}

void callers_act(Callers *callers)
{
	if (!callers->have_news)
		return;
	callers->have_news = false;
	LIST_FOREACH(Caller, caller, &callers->waiting, in_callers) {
		Admission *admission = admission_of(caller);

		/* It is about to be cancelled. */
		if (caller->connection->closing)
			continue;
		if (!admission_waits(admission))
			tell_outcome(caller, admission);
		else if (!admission->arrived && has_gone_ahead(caller, admission))
			turn_away(caller, admission);
		else if (caller->told_at == 0)
			tell_reason(caller, admission->job);
	}
}

void callers_tick(Callers *callers)
{
	usec_t now = clock_now();

	callers->have_news = true;
	LIST_FOREACH(Caller, caller, &callers->waiting, in_callers)
		if (admission_waits(admission_of(caller)) &&
		    now - caller->told_at >= ADMIT_REPEAT_USEC - USEC_PER_SEC)
			tell_reason(caller, admission_of(caller)->job);
}
