/* memgovd: the command line, and what the process sets up once for itself. */
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "daemon/enforce/hand-over.h"
#include "daemon/enforce/undo.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/manager.h"
#include "daemon/own-memory.h"
#include "wire/protocol.h"

#define EXIT_USAGE 2
#define STATE_DIR_DEFAULT "/var/lib/memgov"
#define HISTORY_AGE_DEFAULT (USEC_PER_SEC * 86400 * 90)
#define HISTORY_BYTES_DEFAULT (256 * MIB)
#define HISTORY_BYTES_MIN (256 * KIB)
#define CONFIG_DIRS_MAX 16
#define LOCK_ATTEMPTS 20
#define LOCK_RETRY_USEC 25000
#define THREAD_STACK_BYTES (256 * KIB)

/* Slots come first, so that a gate closes before anything is said about it. */
static const Feature *const features[] = {
	&feature_slots,         &feature_names,   &feature_places, &feature_admit,
	&feature_active_cache,  &feature_permits, &feature_watch,  &feature_heaps,
	&feature_participants,  &feature_drain,   &feature_turns,  &feature_guard,
	&feature_enforce,       &feature_reclaim, &feature_plans,  &feature_trim,
	&feature_sizes,         &feature_config,  &feature_status, &feature_journal,
	&feature_introspection, &feature_why,     &feature_events, &feature_metrics,
	&feature_recorder,      &feature_history, &feature_past,   &feature_kills,
	&feature_leaks,         &feature_reserve,
};

typedef struct Arguments {
	Options options;
	const char *config_dirs[CONFIG_DIRS_MAX + 1];
	bool undo, undo_later;
} Arguments;

static const char help[] =
	"Usage: memgovd [OPTION...]\n\n"
	"The memory governor. It stays in the foreground.\n\n"
	"  --config DIR        read policy from DIR instead of the standard directories;\n"
	"                      may be repeated, and a later one takes precedence\n"
	"  --runtime-dir DIR   sockets, slots and records (" RUNTIME_DIR_DEFAULT ")\n"
	"  --state-dir DIR     learned job sizes and the history (" STATE_DIR_DEFAULT ")\n"
	"  --history-age TIME  how long the history is kept (90d)\n"
	"  --history-size SIZE how large it may get (256M); 0 keeps none\n"
	"  --no-bpf            poll instead of loading the tripwire\n"
	"  --reload-on-change  reload whenever the policy files change\n"
	"  --undo              lift what a dead daemon left held, paused or clamped, and exit\n"
	"  --undo-later        the same once standard input ends and about 9 s have passed,\n"
	"                      unless another daemon has taken over by then\n"
	"  --help, --version\n\n"
	"Example, without root or systemd:\n"
	"  export MEMGOV_RUNTIME_DIR=$XDG_RUNTIME_DIR/memgov\n"
	"  memgovd --state-dir ~/.cache/memgov &\n"
	"  memgovctl status\n";

static int parse_history_bound(int option, const char *text, Options *o)
{
	if (option == 'A' && (parse_duration(text, &o->history_age) < 0 || o->history_age == 0))
		return log_error_errno(-EINVAL, "--history-age takes a time such as 30d, not '%s'",
				       text);
	if (option == 'S' && (parse_size(text, &o->history_bytes) < 0 ||
			      (o->history_bytes > 0 && o->history_bytes < HISTORY_BYTES_MIN)))
		return log_error_errno(-EINVAL, "--history-size takes 0 or at least 256K, not '%s'",
				       text);
	return 0;
}

/* Returns 1 to go on, 0 if there is nothing left to do, or -EINVAL. */
static int parse_arguments(int argc, char *argv[], Arguments *a)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "runtime-dir", required_argument, NULL, 'r' },
		{ "state-dir", required_argument, NULL, 's' },
		{ "history-age", required_argument, NULL, 'A' },
		{ "history-size", required_argument, NULL, 'S' },
		{ "no-bpf", no_argument, NULL, 'n' },
		{ "reload-on-change", no_argument, NULL, 'w' },
		{ "undo", no_argument, NULL, 'u' },
		{ "undo-later", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	size_t n_dirs = 0;

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		switch (option) {
		case 'c':
			if (n_dirs == CONFIG_DIRS_MAX)
				return log_error_errno(-E2BIG, "Cannot use --config %s", optarg);
			a->config_dirs[n_dirs++] = optarg;
			a->options.config_dirs = a->config_dirs;
			break;
		case 'r':
			a->options.runtime_dir = optarg;
			break;
		case 's':
			a->options.state_dir = optarg;
			break;
		case 'A':
		case 'S':
			if (parse_history_bound(option, optarg, &a->options) < 0)
				return -EINVAL;
			break;
		case 'n':
			a->options.no_bpf = true;
			break;
		case 'w':
			a->options.reload_on_change = true;
			break;
		case 'u':
			a->undo = true;
			break;
		case 'l':
			a->undo = a->undo_later = true;
			break;
		case 'h':
			fputs(help, stdout);
			return 0;
		case 'V':
			puts("memgovd " MEMGOV_VERSION);
			return 0;
		default:
			return -EINVAL;
		}
	}
	return optind < argc ? log_error_errno(-EINVAL, "Cannot use '%s'", argv[optind]) : 1;
}

/* Before any thread starts, so that each inherits the signal mask and a small stack. */
static void prepare_process(void)
{
	pthread_attr_t attributes;
	struct rlimit limit;
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGTERM);
	sigaddset(&mask, SIGINT);
	sigaddset(&mask, SIGHUP);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(022);

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}

	/* An 8 MiB stack or an arena of its own could cost each thread a huge page. */
	mallopt(M_ARENA_MAX, 1);
	if (pthread_attr_init(&attributes) == 0) {
		pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
		pthread_setattr_default_np(&attributes);
		pthread_attr_destroy(&attributes);
	}
}

/* An undo holds it only for a moment. */
static int take_lock(int fd)
{
	int r = flock(fd, LOCK_EX | LOCK_NB);

	for (int i = 0; r < 0 && errno == EWOULDBLOCK && i < LOCK_ATTEMPTS; i++) {
		usleep(LOCK_RETRY_USEC);
		r = flock(fd, LOCK_EX | LOCK_NB);
	}
	return r;
}

/* The lock is a file of its own, since anyone could lock a directory that they can read. */
static int open_runtime_dir(const char *path, int *ret_lock_fd)
{
	_cleanup_close_ int fd = -1, lock_fd = -1;

	if (mkdir(path, 0755) == 0 || errno == EEXIST)
		fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	lock_fd = fd < 0 ? negative_errno() : file_ensure_at(fd, LOCK_FILE, 0600);
	if (lock_fd < 0)
		return log_error_errno(lock_fd, "Cannot use the runtime directory %s%s", path,
				       lock_fd == -EACCES ? " (see --runtime-dir)" : "");
	if (take_lock(lock_fd) < 0)
		return log_error_errno(errno == EWOULDBLOCK ? -EBUSY : negative_errno(),
				       "Another memgovd is using %s", path);
	*ret_lock_fd = TAKE_FD(lock_fd);
	return TAKE_FD(fd);
}

/* It leaves its changes to cgroups in force, and on record. */
static int serve(const Options *options, int runtime_fd)
{
	_cleanup_(manager_freep) Manager *m = NULL;
	int r;

	own_memory_lock();
	r = manager_new(options, runtime_fd, features, ELEMENTSOF(features), &m);
	return r < 0 ? r : manager_run(m);
}

static int run(const Arguments *a)
{
	_cleanup_close_ int lock_fd = -1;
	_cleanup_close_ int runtime_fd = open_runtime_dir(a->options.runtime_dir, &lock_fd);
	int r;

	if (runtime_fd < 0)
		return runtime_fd;
	if (a->undo)
		return undo_is_due(runtime_fd) && hand_over_begin(a->options.runtime_dir)
			       ? 0
			       : undo_everything(runtime_fd);
	r = serve(&a->options, runtime_fd);
	if (!hand_over_is_arranged() && undo_everything(runtime_fd) >= 0)
		hand_over_accept(runtime_fd);
	return r;
}

int main(int argc, char *argv[])
{
	Arguments arguments = {
		.options.runtime_dir = runtime_dir_from_environment(),
		.options.state_dir = STATE_DIR_DEFAULT,
		.options.history_age = HISTORY_AGE_DEFAULT,
		.options.history_bytes = HISTORY_BYTES_DEFAULT,
	};
	int r = parse_arguments(argc, argv, &arguments);

	if (r <= 0)
		return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
	if (arguments.undo_later && hand_over_await(arguments.options.runtime_dir))
		return EXIT_SUCCESS;
	prepare_process();
	log_open();
	r = run(&arguments);
	log_close();
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
