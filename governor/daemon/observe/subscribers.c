/* Subscribe: changes as they happen. */
#include "base/clock.h"
#include "base/text.h"
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/history/history.h"
#include "daemon/names.h"
#include "daemon/observe/describe.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"

#define BEHIND_BYTES (256 * KIB)

typedef struct Subscriber {
	Connection *connection;
	char *path; /* by name, so that it follows a unit through a restart */
	bool permits;
	uint64_t n_dropped;
	List in_subscribers;
} Subscriber;

typedef struct News {
	const char *kind;
	char text[1024];
	const Node *node;
	const Limit *limit;
	const Job *job;
	bool observed;
} News;

static json_t *describe_news(const Governor *g, const News *news)
{
	char text[sizeof(news->text)];

	text_escape_into(text, sizeof(text), news->text);
	return json_pack("{s:I s:s s:s s:s* s:o* s:o* s:o* s:b}", "time_usec",
			 json_count(wall_clock_now()), "kind", news->kind, "text", text, "cgroup",
			 news->node ? news->node->path : NULL, "cgroup_id",
			 news->node ? json_integer(json_count(news->node->id)) : NULL, "limit",
			 news->limit ? limit_describe(news->limit) : NULL, "permit",
			 news->job ? job_describe(g, news->job) : NULL, "observed", news->observed);
}

static void send_news(const Subscriber *subscriber, const News *news)
{
	connection_notify(subscriber->connection,
			  describe_news(subscriber->connection->manager->governor, news));
}

/* False while it is too far behind. */
static bool catch_up(Subscriber *subscriber)
{
	News news = { .kind = "dropped" };

	if (stream_backlog(&subscriber->connection->stream) > BEHIND_BYTES)
		return false;
	if (subscriber->n_dropped > 0) {
		snprintf(news.text, sizeof(news.text), "%ju events were not read in time",
			 (uintmax_t)subscriber->n_dropped);
		send_news(subscriber, &news);
	}
	subscriber->n_dropped = 0;
	return true;
}

static bool is_at_or_below(const char *path, const char *top)
{
	const char *rest = startswith(path, top);

	return rest && (!*rest || *rest == '/' || !top[1]);
}

static void publish(List *subscribers, const News *news)
{
	LIST_FOREACH(Subscriber, s, subscribers, in_subscribers) {
		if ((news->job && !s->permits && !news->observed) ||
		    (news->node && !is_at_or_below(news->node->path, s->path) &&
		     !is_at_or_below(s->path, news->node->path)))
			continue;
		if (catch_up(s))
			send_news(s, news);
		else
			s->n_dropped++;
	}
}

static void word_limit(const Event *event, News *news)
{
	const Limit *limit = event->limit;

	if (event->kind == EVENT_GATE_CHANGED)
		news->kind = limit->gate.closed ? "closed" : "opened";
	else if (event->kind == EVENT_GATE_STUCK && limit->gate.stuck)
		news->kind = "stuck";
	else if (event->kind == EVENT_TRIM)
		news->kind = "trim";
	else if (event->kind == EVENT_LIMIT_ADDED || event->kind == EVENT_LIMIT_REMOVED)
		news->kind = event->kind == EVENT_LIMIT_ADDED ? "limit-added" : "limit-removed";
	snprintf(news->text, sizeof(news->text), "%s is at %s of %s", limit_name(limit).text,
		 format_size(limit->usage_bytes).text, format_size(limit->limit_bytes).text);
}

static void word_job(const Event *event, News *news)
{
	const Job *r = event->job;

	if (event->kind == EVENT_REQUESTED || event->kind == EVENT_GRANTED)
		news->kind = r->granted ? "granted" : "requested";
	else if (event->kind == EVENT_JOB_ENDED)
		news->kind = r->granted ? "released" : "cancelled";
	else if (event->kind == EVENT_WOULD_HOLD)
		news->kind = "hold";
	snprintf(news->text, sizeof(news->text), "%s, %s in the pool %s%s%s, asked for %s ago",
		 r->name ? r->name : "a permit", format_size(r->bytes).text, r->pool->name,
		 r->lane ? ", lane " : "", r->lane ? r->lane : "",
		 format_duration(event->time - r->arrived_at).text);
}

static void word_other(const Governor *g, const Event *event, News *news)
{
	const char *text = "";

	if (event->kind == EVENT_RULES_SET) {
		news->kind = "policy";
		text = "the policy has changed";
	} else if (event->kind == EVENT_BYPASS_SET) {
		news->kind = "bypass";
		text = g->bypass ? "on" : "off";
	} else if (event->kind == EVENT_WOULD_HOLD) {
		news->kind = "hold";
		text = "its gate is closed";
	} else if (event->kind == EVENT_DRAIN_BEGUN || event->kind == EVENT_RESUMED) {
		news->kind = event->kind == EVENT_RESUMED ? "resumed" : "draining";
		text = event->group->cordoned ? "it is cordoned" : "new work may start";
	} else if (event->kind == EVENT_DRAINED_CHANGED) {
		news->kind = event->group->drained ? "drained" : "undrained";
		text = event->group->drained ? "no work is left"
					     : group_undrained_reason(event->group);
	}
	snprintf(news->text, sizeof(news->text), "%s", text);
}

static void word_notice(const Event *event, News *news)
{
	*news = (News){ .kind = event->word, .node = event->node, .observed = event->observed };
	snprintf(news->text, sizeof(news->text), "%s", event->detail);
}

/* Jobs have rows of their own, and trims and limits come and go too often to be of use later. */
static bool is_worth_keeping(const Event *event)
{
	if (event->word)
		return !streq(event->word, "trim");
	switch (event->kind) {
	case EVENT_GATE_CHANGED:
	case EVENT_GATE_STUCK:
	case EVENT_WOULD_HOLD:
	case EVENT_RULES_SET:
	case EVENT_BYPASS_SET:
	case EVENT_DRAIN_BEGUN:
	case EVENT_RESUMED:
	case EVENT_DRAINED_CHANGED:
		return true;
	default:
		return false;
	}
}

static void on_event(Manager *m, void *state, const Event *event)
{
	bool keep = is_worth_keeping(event) && history_wants_event(m->history, event);
	News news;

	if ((list_is_empty(state) && !keep) || event->kind == EVENT_SAMPLED)
		return;
	if (!event->word && event->limit && event->limit->kind == LIMIT_CGROUP &&
	    cgroup_repeats_limit(cgroup_of(event->limit->node)))
		return;
	news = (News){ .node = event->node,
		       .limit = event->limit,
		       .job = event->job,
		       .observed = event->kind == EVENT_WOULD_HOLD };
	if (event->word)
		word_notice(event, &news);
	else if (event->job && !event->job->pool)
		return;
	else if (event->limit)
		word_limit(event, &news);
	else if (event->job)
		word_job(event, &news);
	else
		word_other(m->governor, event, &news);
	if (news.kind)
		publish(state, &news);
	if (news.kind && keep)
		history_add_event(m->history, describe_news(m->governor, &news));
}

static void tick(Manager *m, void *state)
{
	LIST_FOREACH(Subscriber, subscriber, (List *)state, in_subscribers)
		catch_up(subscriber);
}

static void unsubscribe(Connection *connection, void *userdata)
{
	Subscriber *subscriber = userdata;

	list_remove(&subscriber->in_subscribers);
	free(subscriber->path);
	free(subscriber);
}

static int method_subscribe(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_free_ Subscriber *subscriber = calloc(1, sizeof(Subscriber));
	const char *name = "/";
	const Cgroup *cgroup;

	if (!subscriber)
		return -ENOMEM;
	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(STRING, "cgroup", &name),
			      OPTIONAL(BOOL, "permits", &subscriber->permits)) ||
	    !connection_require_more(connection))
		return 0;
	cgroup = connection_resolve_cgroup(connection, name);
	if (!cgroup)
		return 0;
	subscriber->connection = connection;
	subscriber->path = strdup(cgroup->node->path);
	if (!subscriber->path)
		return -ENOMEM;
	list_append(state, &subscriber->in_subscribers);
	send_news(
		subscriber,
		&(News){ .kind = "subscribed", .text = "following changes", .node = cgroup->node });
	connection_defer(connection, unsubscribe, TAKE_PTR(subscriber));
	return 0;
}

const Feature feature_events = {
	.name = "events",
	.state_size = sizeof(List),
	.event = on_event,
	.tick = tick,
	.methods = (const Method[]){ { "io.memgov.Monitor.Subscribe", method_subscribe }, { 0 } },
};
