/*
 * Keeps learned sizes across reboots: a line that gives the format's version, then one line of JSON
 * for each job. A damaged line costs only that job. A thread writes, since a disk can stall.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/serve/connection.h"

#define STORE "sizes.jsonl"
#define STORE_VERSION 1
#define STORE_BYTES_MAX (64 * MIB)
#define SAVE_INTERVAL_USEC (10 * USEC_PER_SEC)

typedef struct Store {
	int dir_fd;
	int error; /* why sizes are not being kept */
	uint64_t saved_generation;
	usec_t saved_at;

	/* The writer has these while it runs. */
	bool writing;
	pthread_t writer;
	char *text;
	size_t size;
	int result;
} Store;

static int print_size(const LearnedSize *size, void *userdata)
{
	_cleanup_json_ json_t *line = json_pack(
		"{s:s s:s s:s* s:I s:I s:I}", "group", size->group, "name", size->name, "digest",
		size->digest, "typical_bytes", json_count(size->typical_bytes), "peak_bytes",
		json_count(size->peak_bytes), "runs", json_count(size->n_runs));

	return json_dumpf(line, userdata, JSON_COMPACT) < 0 || fputc('\n', userdata) < 0 ? -ENOMEM
											 : 0;
}

static void *write_store(void *userdata)
{
	Store *store = userdata;

	store->result = file_replace_at(store->dir_fd, STORE, store->text, store->size, 0600);
	return NULL;
}

static void begin_saving(Manager *m, Store *store)
{
	FILE *text = open_memstream(&store->text, &store->size);
	int r = -ENOMEM;

	if (text) {
		fprintf(text, "{\"version\":%d}\n", STORE_VERSION);
		r = governor_sizes_each(m->governor, print_size, text);
		if (fclose(text) != 0)
			r = -ENOMEM;
	}
	if (r >= 0)
		r = -pthread_create(&store->writer, NULL, write_store, store);
	store->writing = r >= 0;
	store->saved_at = clock_now();
	if (r < 0)
		free(TAKE_PTR(store->text));
	else
		store->saved_generation = governor_sizes_generation(m->governor);
}

static void finish_saving(Store *store, bool wait)
{
	if (!store->writing || (wait ? pthread_join : pthread_tryjoin_np)(store->writer, NULL) != 0)
		return;
	store->writing = false;
	free(TAKE_PTR(store->text));
	store->error = store->result;
	if (store->error < 0)
		store->saved_generation = 0;
}

static bool needs_saving(const Manager *m, const Store *store)
{
	return store->dir_fd >= 0 && !store->writing &&
	       store->saved_generation != governor_sizes_generation(m->governor);
}

static void tick(Manager *m, void *state)
{
	Store *store = state;

	finish_saving(store, false);
	if (needs_saving(m, store) &&
	    (!store->saved_at || clock_now() - store->saved_at >= SAVE_INTERVAL_USEC))
		begin_saving(m, store);
}

static int load_line(Manager *m, const char *text)
{
	_cleanup_json_ json_t *line = NULL;
	json_int_t version, peak, runs, typical = 0;
	LearnedSize size = { 0 };
	char name[LABEL_MAX + 1];
	const char *tool;

	if (message_parse(text, strlen(text), &line) < 0)
		return -EBADMSG;
	if (json_unpack(line, "{s:I}", "version", &version) == 0)
		return version > STORE_VERSION ? -EPROTONOSUPPORT : 0;
	if (json_unpack(line, "{s?s s?I s:s s:s s:I s:I}", "digest", &size.digest, "typical_bytes",
			&typical, "group", &size.group, "name", &size.name, "peak_bytes", &peak,
			"runs", &runs) < 0 ||
	    peak < 0 || runs < 0 || !text_is_printable(size.group) || !text_is_printable(size.name))
		return -EBADMSG;
	if (typical < 0 || (size.digest && !text_is_printable(size.digest)))
		return -EBADMSG;
	/* The first release's name for the steps of a build. */
	tool = startswith(size.name, "jobserver:");
	if (tool) {
		snprintf(name, sizeof(name), "%.200s (step)", tool);
		size.name = name;
	}
	size.typical_bytes = (uint64_t)typical;
	size.peak_bytes = (uint64_t)peak;
	size.n_runs = (uint32_t)min_u64((uint64_t)runs, INT32_MAX);
	return governor_sizes_load(m->governor, &size);
}

static int load(Manager *m, const Store *store)
{
	_cleanup_free_ char *text = NULL;
	size_t size, n_damaged = 0;
	int r = file_read_at(store->dir_fd, STORE, STORE_BYTES_MAX, &text, &size);

	if (r < 0 && r != -ENOENT)
		log_warning_errno(r, "Cannot read the learned sizes");
	for (char *line = text, *end; r >= 0 && line < text + size; line = end + 1) {
		end = strchrnul(line, '\n');
		*end = '\0';
		r = end == line ? 0 : load_line(m, line);
		n_damaged += r == -EBADMSG;
		if (r == -EBADMSG)
			r = 0;
	}
	if (n_damaged > 0)
		log_warning("Skipped %zu damaged lines of %s/" STORE, n_damaged,
			    m->options.state_dir);
	return r == -EPROTONOSUPPORT ? r : 0;
}

static int start(Manager *m, void *state)
{
	Store *store = state;

	mkdir(m->options.state_dir, 0700);
	store->dir_fd = open(m->options.state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	store->error = store->dir_fd < 0 ? negative_errno() : load(m, store);
	/* What a later release wrote is left as it is. */
	if (store->error < 0)
		closep(&store->dir_fd);
	return 0;
}

static void stop(Manager *m, void *state)
{
	Store *store = state;

	finish_saving(store, true);
	if (needs_saving(m, store))
		begin_saving(m, store);
	finish_saving(store, true);
	closep(&store->dir_fd);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	int error = ((const Store *)state)->error;

	if (error < 0)
		report_add(notes, "Learned sizes are not kept in %s: %s.", m->options.state_dir,
			   error == -EPROTONOSUPPORT ? "a later release wrote them"
						     : strerror(-error));
}

const Feature feature_sizes = {
	.name = "learned sizes",
	.state_size = sizeof(Store),
	.start = start,
	.stop = stop,
	.tick = tick,
	.report = report,
};
