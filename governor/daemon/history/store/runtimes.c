/* A runtime is known by its program, or by a thread of its own where another program embeds it. */
#include "daemon/history/store/runtimes.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/file.h"
#include "daemon/history/store/writes.h"
#include "host/family.h"

/* A runtime starts its own threads before any of the application's. */
#define THREADS_MAX 32
#define WORDS_BYTES_MAX (64 * KIB)

typedef struct Runtime {
	const char *name;
	const char *thread; /* the start of its name, or NULL */
	/* Patterns: its program, and an argument and a variable that give the size of its heap. */
	const char *program, *argument, *variable;
} Runtime;

/* Where a job has several, the first counts, since it gives its heap the smallest share. */
static const Runtime runtimes[] = {
	{ "java", "VM Thread", "*/java", "-X@(mx|X:MaxHeapSize=)*",
	  "@(JAVA_TOOL|JDK_JAVA|_JAVA)_OPTIONS=*-Xmx*" },
	{ "node", NULL, "*/node?(js)", "--max?old?space?size=*",
	  "NODE_OPTIONS=*--max?old?space?size=*" },
	{ "dotnet", ".NET ", "*/dotnet", NULL, "@(DOTNET|COMPlus)_GCHeapHardLimit=*" },
};

typedef struct Sighting {
	const Runtime *unbounded; /* one that has not been told the size of its heap */
	bool any;
} Sighting;

static const Runtime *find_by_program(pid_t pid)
{
	char link[32], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, program, sizeof(program) - 1) < 0)
		return NULL;
	FOREACH_ARRAY(runtime, runtimes, ELEMENTSOF(runtimes))
		if (fnmatch(runtime->program, program, FNM_EXTMATCH) == 0)
			return runtime;
	return NULL;
}

static const Runtime *find_by_thread(pid_t pid)
{
	_cleanup_(closedirp) DIR *tasks = NULL;
	char path[NAME_MAX + sizeof("/comm")], name[32];
	const struct dirent *task;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	tasks = opendir(path);
	for (unsigned i = 0; tasks && i < THREADS_MAX && (task = readdir(tasks)); i++) {
		snprintf(path, sizeof(path), "%s/comm", task->d_name);
		if (file_read_text_at(dirfd(tasks), path, name, sizeof(name)) < 0)
			continue;
		FOREACH_ARRAY(runtime, runtimes, ELEMENTSOF(runtimes))
			if (runtime->thread && startswith(name, runtime->thread))
				return runtime;
	}
	return NULL;
}

static bool has_word(pid_t pid, const char *file, const char *pattern)
{
	_cleanup_free_ char *text = calloc(1, WORDS_BYTES_MAX);

	if (!pattern || !text || !proc_read(pid, file, text, WORDS_BYTES_MAX))
		return false;
	for (size_t i = 0; i < WORDS_BYTES_MAX; i += strlen(text + i) + 1)
		if (text[i] && fnmatch(pattern, text + i, FNM_EXTMATCH) == 0)
			return true;
	return false;
}

static void look_at(pid_t pid, Sighting *sighting)
{
	const Runtime *runtime = find_by_program(pid) ?: find_by_thread(pid);

	if (!runtime)
		return;
	sighting->any = true;
	if (has_word(pid, "cmdline", runtime->argument) ||
	    has_word(pid, "environ", runtime->variable))
		return;
	if (!sighting->unbounded || runtime < sighting->unbounded)
		sighting->unbounded = runtime;
}

static bool is_full(pid_t pid, const void *family)
{
	return ((const Family *)family)->count >= RUNTIME_PROCESSES_MAX;
}

int write_runtime(Database *db, json_t *fields)
{
	const json_t *pids = json_object_get(fields, "pids");
	_cleanup_(family_done) Family family = { 0 };
	Sighting sighting = { 0 };

	if (!pids)
		family_read(&family, (pid_t)field_u64(fields, "top"), is_full, &family);
	for (size_t i = 0; i < family.count; i++)
		look_at(family.processes[i].pid, &sighting);
	for (size_t i = 0; i < json_array_size(pids); i++)
		look_at((pid_t)json_integer_value(json_array_get(pids, i)), &sighting);
	if (!sighting.any)
		return 0;
	if (sighting.unbounded &&
	    json_object_set_new(fields, "runtime", json_string(sighting.unbounded->name)) < 0)
		return -ENOMEM;
	return write_job_runtime(db, fields);
}
