/* The metrics feature: counts events, and serves scrapes over Varlink and, if asked to, HTTP. */
#include "base/clock.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/observe/http.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"

#define READERS_MAX 8
/* How soon to look again at a reader that has not taken the last piece. */
#define READER_RETRY_USEC (10 * USEC_PER_MSEC)

typedef struct Metrics {
	Counters counters;
	unsigned n_readers;

	bool rules_changed;
	char *address; /* where the endpoint should be, or NULL */
	HttpEndpoint *endpoint;
	int listen_error;
} Metrics;

/* A call of GetMetrics. */
typedef struct Reader {
	Metrics *metrics;
	Connection *connection;
	Scrape *scrape;
	sd_event_source *timer;
} Reader;

static void reader_free(Connection *connection, void *userdata)
{
	Reader *reader = userdata;

	reader->metrics->n_readers--;
	sd_event_source_disable_unref(reader->timer);
	scrape_free(reader->scrape);
	free(reader);
}

/* Sends one piece for each turn of the loop, and none while the last is still queued. */
static int reader_continue(sd_event_source *source, uint64_t usec, void *userdata)
{
	Reader *reader = userdata;
	Connection *connection = reader->connection;
	bool behind = stream_backlog(&connection->stream) > 0;
	const char *text = "";
	ssize_t r = behind ? 1 : scrape_next(reader->scrape, &text);

	if (r > 0 && !behind)
		connection_notify(connection, json_pack("{ss}", "text", text));
	if (r > 0) {
		r = manager_set_timer(connection->manager, &reader->timer,
				      clock_now() + (behind ? READER_RETRY_USEC : 0),
				      reader_continue, reader);
		if (r >= 0)
			return 0;
	}
	reader_free(connection, reader);
	if (r < 0)
		return connection_fail(connection, (int)r);
	return connection_reply(connection, json_pack("{ss}", "text", ""));
}

static int method_get_metrics(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_(scrape_freep) Scrape *scrape = NULL;
	Metrics *metrics = state;
	Reader *reader;
	int r;

	if (!connection_parse(connection, parameters, NULL, 0) ||
	    !connection_require_more(connection))
		return 0;
	if (metrics->n_readers >= READERS_MAX)
		return connection_refuse(connection, "LimitExceeded",
					 "%d others are reading the metrics already", READERS_MAX);
	r = scrape_new(connection->manager, &metrics->counters, &scrape);
	if (r < 0)
		return r;
	reader = malloc(sizeof(*reader));
	if (!reader)
		return -ENOMEM;
	*reader = (Reader){ .metrics = metrics,
			    .connection = connection,
			    .scrape = TAKE_PTR(scrape) };
	metrics->n_readers++;
	connection_defer(connection, reader_free, reader);
	return reader_continue(NULL, 0, reader);
}

/* Tried again every second, since the port may be taken or the address not yet configured. */
static void start_listening(Manager *m, Metrics *metrics)
{
	int r = endpoint_new(m, &metrics->counters, metrics->address, &metrics->endpoint);

	if (r >= 0)
		log_info("Serving metrics over HTTP, as MetricsListen=%s.", metrics->address);
	else if (r != metrics->listen_error)
		log_warning_errno(r, "Cannot listen on MetricsListen=%s", metrics->address);
	metrics->listen_error = r;
}

static void follow_rules(Manager *m, Metrics *metrics)
{
	const char *address = m->governor->rules->metrics_listen;

	counters_prune(&metrics->counters, m->governor);
	if (!streq(address ?: "", metrics->address ?: "")) {
		endpoint_free(TAKE_PTR(metrics->endpoint));
		free(metrics->address);
		metrics->address = address ? strdup(address) : NULL;
		metrics->listen_error = 0;
	}
	metrics->rules_changed = address && !metrics->address;
	if (metrics->address && !metrics->endpoint)
		start_listening(m, metrics);
}

static int metrics_start(Manager *m, void *state)
{
	Metrics *metrics = state;

	counters_init(&metrics->counters);
	return 0;
}

static int metrics_restore(Manager *m, void *state)
{
	follow_rules(m, state);
	return 0;
}

static void metrics_stop(Manager *m, void *state)
{
	Metrics *metrics = state;

	endpoint_free(TAKE_PTR(metrics->endpoint));
	free(TAKE_PTR(metrics->address));
	counters_clear(&metrics->counters);
}

static void metrics_event(Manager *m, void *state, const Event *event)
{
	Metrics *metrics = state;

	if (event->kind == EVENT_RULES_SET)
		metrics->rules_changed = true;
	counters_event(&metrics->counters, event);
}

static void metrics_act(Manager *m, void *state)
{
	Metrics *metrics = state;

	if (metrics->rules_changed && !(metrics->endpoint && endpoint_is_busy(metrics->endpoint)))
		follow_rules(m, metrics);
}

static void metrics_tick(Manager *m, void *state)
{
	Metrics *metrics = state;

	if (metrics->endpoint)
		endpoint_tick(metrics->endpoint);
	else if (metrics->address)
		start_listening(m, metrics);
}

static void metrics_report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	const Metrics *metrics = state;

	if (metrics->listen_error < 0)
		report_add(degraded, "Cannot listen on MetricsListen=%s: %s.", metrics->address,
			   strerror(-metrics->listen_error));
}

const Feature feature_metrics = {
	.name = "metrics",
	.state_size = sizeof(Metrics),
	.start = metrics_start,
	.restore = metrics_restore,
	.stop = metrics_stop,
	.event = metrics_event,
	.act = metrics_act,
	.tick = metrics_tick,
	.report = metrics_report,
	.methods =
		(const Method[]){ { "io.memgov.Monitor.GetMetrics", method_get_metrics }, { 0 } },
};
