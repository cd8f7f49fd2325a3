/*
 * The thread writes all that is queued in one transaction, answers one query, and starts again.
 * With nothing to do it sleeps until the hourly prune.
 */
#include "daemon/history/store/store.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/history/store/writes.h"

#define QUEUED_ROWS_MAX 16384
/* Each commit waits for the disk, so a burst of jobs is gathered into few. */
#define COMMIT_GAP_USEC (20 * USEC_PER_MSEC)
/* Levels change all day on a busy host, and losing a minute of them to a crash is no harm. */
#define LEVELS_GAP_USEC (60 * USEC_PER_SEC)
#define PRUNE_INTERVAL_USEC (3600 * USEC_PER_SEC)
#define ROWS_BETWEEN_PRUNES 50000
#define IDLE_USEC (5 * USEC_PER_SEC)
#define PATIENCE_USEC (5 * USEC_PER_SEC)

typedef struct Row {
	Write write;
	json_t *fields;
	List in_queue;
} Row;

struct HistoryStore {
	char *dir;
	usec_t max_age;
	uint64_t max_bytes;
	int answers_fd;
	pthread_t thread;

	pthread_mutex_t lock; /* never held across I/O */
	pthread_cond_t changed;
	List rows, queries, answers;
	size_t n_rows;
	StoreHealth health;
	bool started, stopping;
	bool urgent; /* a row that is no level is queued */

	/* The thread's */
	Database *db;
	usec_t prune_at, committed_at;
	size_t n_since_prune;
};

void query_free(Query *query)
{
	if (!query)
		return;
	json_decref(query->parameters);
	free(query->reply);
	free(query);
}

static void free_rows(List *rows)
{
	LIST_FOREACH(Row, row, rows, in_queue) {
		json_decref(row->fields);
		free(row);
	}
}

/* With the lock held. Returns false once the time has come. */
static bool wait_until(HistoryStore *store, usec_t deadline)
{
	struct timespec when = timespec_from_usec(deadline);

	return pthread_cond_timedwait(&store->changed, &store->lock, &when) == 0;
}

static int ensure_open(HistoryStore *store)
{
	if (store->db && database_has_moved(store->db))
		database_close(TAKE_PTR(store->db));
	return store->db ? 0 : database_open(store->dir, &store->db);
}

/* Damage shows only when a page is read. The work is then done once more, in a new file. */
static int with_database(HistoryStore *store, int (*work)(HistoryStore *store, void *userdata),
			 void *userdata)
{
	for (bool first = true;; first = false) {
		int r = ensure_open(store);

		if (r >= 0)
			r = work(store, userdata);
		if (r != -EUCLEAN || !first)
			return r;
		database_close(TAKE_PTR(store->db));
		r = database_set_aside(store->dir);
		if (r < 0)
			return r;
	}
}

static int prune_if_due(HistoryStore *store)
{
	uint64_t bytes;
	int r = database_size(store->db, &bytes);

	if (r < 0 || (bytes <= store->max_bytes && clock_now() < store->prune_at &&
		      store->n_since_prune < ROWS_BETWEEN_PRUNES))
		return r;
	store->n_since_prune = 0;
	return database_prune(store->db, sub_sat(wall_clock_now(), store->max_age),
			      store->max_bytes);
}

static int commit_rows(HistoryStore *store, void *userdata)
{
	int r = database_run(store->db, "BEGIN IMMEDIATE", NULL);

	LIST_FOREACH(Row, row, (List *)userdata, in_queue)
		if (r >= 0)
			r = row->write(store->db, row->fields);
	if (r >= 0)
		r = prune_if_due(store);
	if (r >= 0)
		r = database_run(store->db, "COMMIT", NULL);
	if (r < 0)
		database_run(store->db, "ROLLBACK", NULL);
	return r;
}

static int read_reply(HistoryStore *store, void *userdata)
{
	Query *query = userdata;
	FILE *reply;
	int r;

	free(TAKE_PTR(query->reply));
	reply = open_memstream(&query->reply, &query->reply_size);
	if (!reply)
		return -ENOMEM;
	r = query->read(store->db, query->parameters, reply);
	if (ferror(reply))
		r = -ENOMEM;
	return fclose(reply) != 0 || !query->reply ? -ENOMEM : r;
}

/* Each of these is called with the lock held, and lets go of it meanwhile. */

static void write_queued(HistoryStore *store)
{
	size_t count = store->n_rows;
	List rows = { 0 };
	int r;

	/* The new head takes the old one's place in the ring. */
	list_append(&store->rows, &rows);
	list_remove(&store->rows);
	store->n_rows = 0;
	store->urgent = false;
	pthread_mutex_unlock(&store->lock);

	store->n_since_prune += count;
	r = with_database(store, commit_rows, &rows);
	free_rows(&rows);
	store->committed_at = clock_now();
	if (store->committed_at >= store->prune_at)
		store->prune_at = store->committed_at + PRUNE_INTERVAL_USEC;

	pthread_mutex_lock(&store->lock);
	if (r < 0)
		store->health.dropped += count;
	/*
	 * That nothing could be written proves nothing about a disk that was full, and other rows
	 * prove nothing about a statement that was refused.
	 */
	if (r < 0 || (count > 0 && store->health.error != -EPROTO))
		store->health.error = r;
}

static void look_for_damaged_file(HistoryStore *store)
{
	bool found;

	pthread_mutex_unlock(&store->lock);
	found = database_has_damaged_file(store->dir);
	pthread_mutex_lock(&store->lock);
	store->health.set_aside = found;
}

static void answer(HistoryStore *store, Query *query)
{
	list_remove(&query->in_queue);
	pthread_mutex_unlock(&store->lock);
	query->result = with_database(store, read_reply, query);
	pthread_mutex_lock(&store->lock);
	look_for_damaged_file(store);
	list_append(&store->answers, &query->in_queue);
	eventfd_write(store->answers_fd, 1);
}

static bool is_wanted_now(const HistoryStore *store)
{
	return store->stopping || !list_is_empty(&store->queries);
}

static usec_t commit_due_at(const HistoryStore *store)
{
	if (store->n_rows == 0)
		return store->prune_at;
	return store->committed_at + (store->urgent ? COMMIT_GAP_USEC : LEVELS_GAP_USEC);
}

static void wait_for_work(HistoryStore *store)
{
	usec_t idle_at = clock_now() + IDLE_USEC;

	while (!is_wanted_now(store) && clock_now() < commit_due_at(store)) {
		if (wait_until(store, min_u64(idle_at, commit_due_at(store))) ||
		    clock_now() < idle_at)
			continue;
		pthread_mutex_unlock(&store->lock);
		if (store->db)
			database_release_memory(store->db);
		pthread_mutex_lock(&store->lock);
		/* An operator clears the warning by removing the file. */
		look_for_damaged_file(store);
		idle_at = store->health.set_aside ? clock_now() + IDLE_USEC : USEC_INFINITY;
	}
}

static void *serve(void *userdata)
{
	HistoryStore *store = userdata;

	pthread_mutex_lock(&store->lock);
	while (!store->stopping || store->n_rows > 0) {
		Query *query = LIST_FIRST_ITEM(&store->queries, Query, in_queue);

		if (store->n_rows > 0 || clock_now() >= store->prune_at) {
			write_queued(store);
			look_for_damaged_file(store);
		}
		if (query && !store->stopping)
			answer(store, query);
		if (!store->started) {
			store->started = true;
			pthread_cond_broadcast(&store->changed);
		}
		wait_for_work(store);
	}
	pthread_mutex_unlock(&store->lock);
	database_close(store->db);
	return NULL;
}

static void store_destroy(HistoryStore *store)
{
	LIST_FOREACH(Query, query, &store->queries, in_queue)
		query_free(query);
	LIST_FOREACH(Query, query, &store->answers, in_queue)
		query_free(query);
	closep(&store->answers_fd);
	free(store->dir);
	free(store);
}
DEFINE_CLEANUP(HistoryStore *, store_destroy)

static void init_monotonic(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

int store_new(const char *dir, usec_t max_age, uint64_t max_bytes, HistoryStore **ret)
{
	_cleanup_(store_destroyp) HistoryStore *store = malloc(sizeof(HistoryStore));
	usec_t deadline = clock_now() + PATIENCE_USEC;
	int r;

	if (!store)
		return -ENOMEM;
	*store = (HistoryStore){
		.max_age = max_age,
		.max_bytes = max_bytes,
		.answers_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	init_monotonic(&store->changed);
	if (store->answers_fd < 0)
		return negative_errno();
	store->dir = strdup(dir);
	if (!store->dir)
		return -ENOMEM;
	r = -pthread_create(&store->thread, NULL, serve, store);
	if (r < 0)
		return r;

	pthread_mutex_lock(&store->lock);
	while (!store->started && wait_until(store, deadline))
		;
	pthread_mutex_unlock(&store->lock);
	*ret = TAKE_PTR(store);
	return 0;
}

void store_free(HistoryStore *store)
{
	struct timespec deadline = timespec_from_usec(wall_clock_now() + PATIENCE_USEC);

	if (!store)
		return;
	pthread_mutex_lock(&store->lock);
	store->stopping = true;
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
	if (pthread_timedjoin_np(store->thread, NULL, &deadline) == 0)
		store_destroy(store);
}

void store_write(HistoryStore *store, Write write, json_t *fields)
{
	_cleanup_json_ json_t *owned = fields;
	_cleanup_free_ Row *row = owned ? calloc(1, sizeof(Row)) : NULL;
	bool urgent = write != write_level;

	if (!store)
		return;
	pthread_mutex_lock(&store->lock);
	if (!row || store->n_rows == QUEUED_ROWS_MAX) {
		store->health.dropped++;
	} else {
		*row = (Row){ .write = write, .fields = TAKE_PTR(owned) };
		list_append(&store->rows, &TAKE_PTR(row)->in_queue);
		if (store->n_rows++ == 0 || (urgent && !store->urgent))
			pthread_cond_broadcast(&store->changed);
		store->urgent |= urgent;
	}
	pthread_mutex_unlock(&store->lock);
}

void store_ask(HistoryStore *store, Query *query)
{
	pthread_mutex_lock(&store->lock);
	list_append(&store->queries, &query->in_queue);
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
}

int store_fd(const HistoryStore *store)
{
	return store->answers_fd;
}

Query *store_take_answer(HistoryStore *store)
{
	eventfd_t count;
	Query *query;

	pthread_mutex_lock(&store->lock);
	query = LIST_FIRST_ITEM(&store->answers, Query, in_queue);
	if (query)
		list_remove(&query->in_queue);
	else
		eventfd_read(store->answers_fd, &count);
	pthread_mutex_unlock(&store->lock);
	return query;
}

StoreHealth store_health(HistoryStore *store)
{
	StoreHealth health;

	pthread_mutex_lock(&store->lock);
	health = store->health;
	pthread_mutex_unlock(&store->lock);
	return health;
}
