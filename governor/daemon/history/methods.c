/* The methods that are about the past: runs, kills, the report, events and sizes. */
#include "daemon/features.h"
#include "daemon/history/history.h"
#include "daemon/history/query/reads.h"
#include "daemon/history/query/report-reply.h"
#include "daemon/observe/viewer.h"
#include "wire/protocol.h"

#define REPORT_ENTRIES_MAX 10000
#define REPORT_ENTRIES_FOR_USERS_MAX 1000

typedef struct Question {
	uint64_t since, until, count, pid;
	const char *subject;
	bool series;
} Question;

#define QUESTION_DEFAULT ((Question){ .until = INT64_MAX, .count = VIEW_PAGE_MAX })
#define QUESTION_PARAMETERS(q)                                                                     \
	OPTIONAL(NUMBER, "since_usec", &(q).since), OPTIONAL(NUMBER, "until_usec", &(q).until),    \
		OPTIONAL(STRING, "subject", &(q).subject)

/* As filter.h has them. */
static json_t *filter_to_json(const Manager *m, const Viewer *viewer, const Question *q)
{
	const char *subject = q->subject, *at = subject ? strchr(subject, '@') : NULL;
	const Limit *host = m->governor->root->limit;
	char template[LABEL_MAX + 1] = "", glob[LABEL_MAX + 2];

	if (at && *subject != '/' && (!at[1] || streq(at, "@.service"))) {
		snprintf(template, sizeof(template), "%.*s", (int)(at + 1 - subject), subject);
		snprintf(glob, sizeof(glob), "%s*", template);
		subject = glob;
	}
	if (subject && startswith(subject, "/sys/fs/cgroup/"))
		subject += strlen("/sys/fs/cgroup");
	return json_pack("{s:s* s:I s:I s:I s:s* s:b s:b s:o? s:s? s:I s:I}", "template",
			 *template ? template : NULL, "since", json_count(q->since), "until",
			 json_count(q->until), "count", json_count(q->count), "subject", subject,
			 "series", q->series, "all", viewer->all, "uid",
			 viewer->uid == OWNER_NONE ? NULL : json_integer(viewer->uid), "top",
			 *viewer->top ? viewer->top : NULL, "pid", json_count(q->pid), "host_bytes",
			 json_count(host ? host->limit_bytes : BYTES_UNLIMITED));
}

static int ask(Connection *connection, Read read, const Question *q)
{
	Viewer viewer;

	if (q->subject && (!*q->subject || strlen(q->subject) >= PATH_MAX))
		return connection_invalid_parameter(connection, "subject");
	if (!viewer_admit(connection, &viewer))
		return 0;
	return history_ask(connection->manager->history, connection, read,
			   filter_to_json(connection->manager, &viewer, q));
}

static int ask_for_page(Connection *connection, Read read, json_t *parameters)
{
	Question q = QUESTION_DEFAULT;

	if (!CONNECTION_PARSE(connection, parameters, QUESTION_PARAMETERS(q),
			      OPTIONAL(NUMBER, "count", &q.count)))
		return 0;
	if (q.count > VIEW_PAGE_MAX)
		return connection_invalid_parameter(connection, "count");
	return ask(connection, read, &q);
}

static int method_list_runs(Connection *connection, void *state, json_t *parameters)
{
	return ask_for_page(connection, read_runs, parameters);
}

static int method_list_events(Connection *connection, void *state, json_t *parameters)
{
	return ask_for_page(connection, read_events, parameters);
}

static int method_list_kills(Connection *connection, void *state, json_t *parameters)
{
	Question q = QUESTION_DEFAULT;

	if (!CONNECTION_PARSE(connection, parameters, QUESTION_PARAMETERS(q),
			      OPTIONAL(NUMBER, "pid", &q.pid)))
		return 0;
	return ask(connection, read_kills, &q);
}

static int method_get_report(Connection *connection, void *state, json_t *parameters)
{
	Question q = QUESTION_DEFAULT;

	if (!CONNECTION_PARSE(connection, parameters, QUESTION_PARAMETERS(q),
			      OPTIONAL(BOOL, "series", &q.series)))
		return 0;
	q.count = connection->admin ? REPORT_ENTRIES_MAX : REPORT_ENTRIES_FOR_USERS_MAX;
	return ask(connection, read_report, &q);
}

static int append_size(const LearnedSize *size, void *userdata)
{
	json_t *entry = json_pack("{s:I s:s s:s? s:s s:I s:I}", "typical_bytes",
				  json_count(size->typical_bytes), "name", size->name, "digest",
				  size->digest, "group", size->group, "peak_bytes",
				  json_count(size->peak_bytes), "runs", json_count(size->n_runs));

	return json_array_append_new(userdata, entry) < 0 ? -ENOMEM : 0;
}

static int method_list_sizes(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *sizes = json_array(), *filter = NULL;
	Manager *m = connection->manager;
	Viewer viewer;
	int r;

	if (!connection_parse(connection, parameters, NULL, 0) ||
	    !viewer_admit(connection, &viewer))
		return 0;
	r = governor_sizes_each(m->governor, append_size, sizes);
	if (r < 0)
		return r;
	if (viewer.all)
		return connection_reply(connection, json_pack("{s:O}", "sizes", sizes));
	filter = filter_to_json(m, &viewer, &QUESTION_DEFAULT);
	if (json_object_set_new(filter, "sizes", TAKE_PTR(sizes)) < 0)
		return -ENOMEM;
	return history_ask(m->history, connection, read_own_sizes, TAKE_PTR(filter));
}

typedef struct Forgetting {
	const Viewer *viewer;
	const char *name, *group;
	json_t *groups;
} Forgetting;

static int collect_group(const LearnedSize *size, void *userdata)
{
	const Forgetting *f = userdata;

	if (!streq(size->name, f->name) || (f->group && !streq(size->group, f->group)) ||
	    !viewer_owns_path(f->viewer, size->group))
		return 0;
	return json_object_set_new(f->groups, size->group, json_true()) < 0 ? -ENOMEM : 0;
}

static int method_forget_sizes(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *groups = json_object();
	Governor *g = connection->manager->governor;
	const char *group;
	size_t count = 0;
	json_t *unused;
	Viewer viewer;
	Forgetting f = { .viewer = &viewer, .name = "", .groups = groups };
	int r;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "name", &f.name),
			      OPTIONAL(STRING, "group", &f.group)) ||
	    !viewer_admit(connection, &viewer))
		return 0;
	r = governor_sizes_each(g, collect_group, &f);
	if (r < 0)
		return r;
	json_object_foreach(groups, group, unused)
		count += governor_sizes_forget(g, group, f.name);
	/* Waiters of that name now reserve something else. */
	manager_decide_later(connection->manager);
	return connection_reply(connection, json_pack("{s:I}", "forgotten", json_count(count)));
}

const Feature feature_past = {
	.name = "views of the past",
	.methods =
		(const Method[]){
			{ "io.memgov.ListRuns", method_list_runs },
			{ "io.memgov.Monitor.ListRuns", method_list_runs },
			{ "io.memgov.ListKills", method_list_kills },
			{ "io.memgov.Monitor.ListKills", method_list_kills },
			{ "io.memgov.GetReport", method_get_report },
			{ "io.memgov.Monitor.GetReport", method_get_report },
			{ "io.memgov.ListSizes", method_list_sizes },
			{ "io.memgov.Monitor.ListSizes", method_list_sizes },
			{ "io.memgov.ForgetSizes", method_forget_sizes },
			{ "io.memgov.Monitor.ForgetSizes", method_forget_sizes },
			{ "io.memgov.Monitor.ListEvents", method_list_events },
			{ 0 },
		},
};
