/* Writing the log of a list, and reading it back. */
#include "ctl/lists/joblog.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "ctl/lists/lines.h"
#include "wire/stream.h"

#define ENTRY_START "{\"version\":"

/* JSON has no way to carry bytes that are not UTF-8, so a line with such bytes is escaped. */
static json_t *line_to_json(const char *line)
{
	json_t *string = json_string(line);
	_cleanup_free_ char *escaped = string ? NULL : text_escape(line);

	return string ?: json_string(escaped);
}

static int compare_hashes(const void *a, const void *b)
{
	const Success *first = a, *second = b;

	return (first->hash > second->hash) - (first->hash < second->hash);
}

static void merge_equal(Joblog *log)
{
	Success *all = log->successes;
	size_t count = 0;

	if (!all)
		return;
	qsort(all, log->n_successes, sizeof(Success), compare_hashes);
	for (size_t i = 0; i < log->n_successes; i++)
		if (count > 0 && all[count - 1].hash == all[i].hash)
			all[count - 1].count++;
		else
			all[count++] = all[i];
	log->n_successes = count;
}

static int add_success(Joblog *log, const char *line)
{
	size_t count = log->n_successes;

	/* It is full whenever the count is a power of two. */
	if ((count & (count - 1)) == 0) {
		Success *larger = reallocarray(log->successes, 2 * count + 1, sizeof(Success));

		if (!larger)
			return -ENOMEM;
		log->successes = larger;
	}
	log->successes[log->n_successes++] = (Success){ hash_string(line), 1 };
	return 0;
}

/* Returns what is wrong with it, or NULL. */
static const char *load_entry(Joblog *log, const char *text, bool resume)
{
	_cleanup_json_ json_t *entry = json_loads(text, 0, NULL);
	const char *line, *result;
	json_int_t version = 0;

	if (json_unpack(entry, "{s:I}", "version", &version) == 0 && version > JOBLOG_VERSION)
		return "it is from a later release of memgov";
	if (version < 1 || json_unpack(entry, "{s:s s:s}", "line", &line, "result", &result) < 0)
		return "this is no line of a job log";
	if (resume && streq(result, "success") && add_success(log, line) < 0)
		return strerror(ENOMEM);
	return NULL;
}

/* A crash can leave half an entry at the end, or zeros in its place. */
static bool is_torn(const char *text, size_t length)
{
	return text[length - 1] != '\n' &&
	       strncmp(text, ENTRY_START, min_u64(strlen(text), strlen(ENTRY_START))) == 0;
}

/* Returns how much of the file is sound. */
static off_t load(Joblog *log, FILE *file, bool resume)
{
	_cleanup_free_ char *text = NULL;
	size_t capacity = 0, number = 0;
	off_t sound = 0;

	for (ssize_t length; (length = getline(&text, &capacity, file)) > 0; sound += length) {
		const char *entry = startswith(text, BYTE_ORDER_MARK) ?: text, *fault = NULL;

		number++;
		if (!*text || entry[strspn(entry, " \t\r\n")])
			fault = load_entry(log, entry, resume);
		if (fault && is_torn(text, (size_t)length))
			break;
		if (fault) {
			cli_error("%s:%zu: %s; the file is left as it is", log->path, number,
				  fault);
			return -EBADMSG;
		}
	}
	merge_equal(log);
	return ferror(file) ? -EIO : sound;
}

static int take_over(Joblog *log, bool resume)
{
	_cleanup_(fclosep) FILE *file = fopen(log->path, "re");
	off_t length;
	char last;

	if (!file || (flock(log->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK))
		return negative_errno();
	length = load(log, file, resume);
	if (length < 0)
		return (int)length;
	if (ftruncate(log->fd, resume ? length : 0) < 0)
		return negative_errno();
	if (pread(fileno(file), &last, 1, length - 1) == 1 && last != '\n' &&
	    write(log->fd, "\n", 1) < 0)
		return negative_errno();
	return 0;
}

int joblog_open(Joblog *log, bool resume)
{
	struct stat status;
	int r = 0;

	if (!log->path)
		return 0;
	log->fd = open(log->path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
	if (log->fd < 0 || fstat(log->fd, &status) < 0)
		r = negative_errno();
	else if (S_ISREG(status.st_mode))
		r = take_over(log, resume);
	else if (resume)
		r = -ESPIPE;
	if (r == -EWOULDBLOCK)
		cli_error("%s is the log of a list that is still running", log->path);
	else if (r == -ESPIPE)
		cli_error("--resume: %s is not a regular file", log->path);
	else if (r < 0 && r != -EBADMSG)
		cli_error_errno(r, "cannot use %s", log->path);
	return r;
}

void joblog_close(Joblog *log)
{
	closep(&log->fd);
	free(TAKE_PTR(log->successes));
}

bool joblog_skips(Joblog *log, const char *line)
{
	_cleanup_json_ json_t *string = log->successes ? line_to_json(line) : NULL;
	Success *found;

	if (!string)
		return false;
	found = bsearch(&(Success){ .hash = hash_string(json_string_value(string)) },
			log->successes, log->n_successes, sizeof(Success), compare_hashes);
	if (!found || found->count == 0)
		return false;
	found->count--;
	return true;
}

int joblog_add(Joblog *log, const char *line, const WrappedJob *job)
{
	_cleanup_json_ json_t *entry = NULL;
	_cleanup_free_ char *text = NULL;
	int status = job->child.status;

	if (!log->path)
		return 0;
	entry = json_pack("{s:i s:o s:s s:i s:I s:I s:I}", "version", JOBLOG_VERSION, "line",
			  line_to_json(line), "result", wrapped_result_name(job->result),
			  WIFSIGNALED(status) ? "signal" : "status",
			  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
			  "started_usec", (json_int_t)wall_clock_at(job->began_at), "run_usec",
			  (json_int_t)(job->ended_at - job->began_at), "peak_bytes",
			  (json_int_t)job->peak_bytes);
	text = json_dumps(entry, JSON_COMPACT);
	if (text && dprintf(log->fd, "%s\n", text) >= 0)
		return 0;
	cli_error_errno(errno, "cannot write to %s", log->path);
	return -EIO;
}
