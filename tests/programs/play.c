/* A workload for tests and benchmarks that knows nothing of memgov, and does what it is told. */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/random.h"
#include "base/units.h"

#define PAGE_BYTES 4096
#define HUGE_PAGE_BYTES (2 * MIB)
#define SPACE_BYTES (16 * GIB)
#define SLICE_USEC (50 * USEC_PER_MSEC)
#define EXIT_USAGE 2

static const char usage[] =
	"usage: play STEP...\n"
	"Prints \"done .\" after the last step.\n"
	"  take MIB        touch this much more memory\n"
	"  populate MIB    the same in one system call\n"
	"  give MIB        free the latest\n"
	"  to KIB RATE     take or give until it holds this; KiB a second, or 0 for full speed\n"
	"  as KIND         what it takes from now on is huge, locked, memfd or sysv\n"
	"  fork N          N children each play the rest, and it waits for them\n"
	"  detach          the same for one that leaves its parent and its session\n"
	"  rewrite         write to each page once\n"
	"  creep MIB TIME  take this much, resting after each MiB\n"
	"  rest TIME       sleep; time spent paused does not count\n"
	"  work TIME       write to its pages at random, for as much CPU time\n"
	"  serve MIB TIME  take and give, ten times a second; print the worst gap in ms\n"
	"  ready           tell systemd\n"
	"  trap            from now on, print \"signal N\" on HUP, and on TERM also exit\n"
	"  lock FILE       hold it until the end\n"
	"  send FIFO, receive FIFO  pass one byte, once both are there;\n"
	"                  a receive fails if it is interrupted\n"
	"  say TEXT";

static char *space;
static size_t held;
static const char *kind = "";
static int parent_fd = -1;

static int finish(void)
{
	bool told = parent_fd >= 0 ? write(parent_fd, "", 1) == 1 : puts("done .") >= 0;

	return told ? EXIT_SUCCESS : EXIT_FAILURE;
}

static uint64_t count_argument(const char *text, uint64_t unit)
{
	uint64_t count;

	if (!text || parse_u64(text, &count) < 0 || count > SPACE_BYTES / unit)
		errx(EXIT_USAGE, "%s", usage);
	return count * unit;
}

static uint64_t mib_argument(const char *text)
{
	return count_argument(text, MIB);
}

static usec_t time_argument(const char *text)
{
	usec_t usec;

	if (!text || parse_duration(text, &usec) < 0)
		errx(EXIT_USAGE, "%s", usage);
	return usec;
}

static void map_at(size_t offset, size_t bytes, int flags)
{
	if (mmap(space + offset, bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED | flags, -1,
		 0) == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	madvise(space + offset, bytes, streq(kind, "huge") ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

static void map_more(size_t bytes, int flags)
{
	void *at = space + held;

	if (streq(kind, "memfd")) {
		int fd = memfd_create("play", MFD_CLOEXEC);

		if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0 ||
		    mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != at)
			err(EXIT_FAILURE, "memfd");
		close(fd);
	} else if (streq(kind, "sysv")) {
		int id = shmget(IPC_PRIVATE, bytes, 0600);

		if (id < 0 || shmat(id, at, SHM_REMAP) != at || shmctl(id, IPC_RMID, NULL) < 0)
			err(EXIT_FAILURE, "shmget");
	} else {
		map_at(held, bytes, flags);
	}
	if (streq(kind, "locked") && mlock(at, bytes) < 0)
		err(EXIT_FAILURE, "mlock");
}

static void touch(size_t from, size_t bytes)
{
	for (size_t at = from; at < from + bytes; at += PAGE_BYTES)
		*(volatile size_t *)(void *)(space + at) = at + 1;
}

static void take(size_t bytes, int flags)
{
	map_more(bytes, flags);
	touch(held, bytes);
	held += bytes;
}

static void give(size_t bytes)
{
	held -= min_u64(bytes, held);
	map_at(held, bytes, 0);
}

static void rest(usec_t duration)
{
	while (duration > 0) {
		usec_t start = clock_now();

		usleep((useconds_t)min_u64(duration, SLICE_USEC));
		duration = sub_sat(duration, min_u64(clock_now() - start, 2 * SLICE_USEC));
	}
}

static void go_to(size_t bytes, uint64_t rate)
{
	bytes -= bytes % PAGE_BYTES;
	if (bytes < held)
		give(held - bytes);
	else if (bytes > held)
		map_more(bytes - held, 0);
	while (held < bytes) {
		size_t step = min_u64(bytes - held, MIB);
		usec_t start = clock_now();

		touch(held, step);
		held += step;
		if (rate > 0)
			rest(sub_sat(start + step * USEC_PER_SEC / rate, clock_now()));
	}
}

/* Returns only in the children. Each writes to the pipe as it ends, if it has played every step. */
static void hand_to_children(uint64_t count, bool detached)
{
	int ends[2];
	char byte;

	if (pipe(ends) < 0)
		err(EXIT_FAILURE, "pipe");
	for (uint64_t i = 0; i < count; i++) {
		pid_t child = fork();

		if (child < 0)
			err(EXIT_FAILURE, "fork");
		if (child == 0) {
			if (detached && (fork() != 0 || setsid() < 0))
				_exit(EXIT_SUCCESS);
			parent_fd = ends[1];
			return;
		}
	}
	close(ends[1]);
	while (wait(NULL) > 0)
		continue;
	while (read(ends[0], &byte, 1) == 1)
		count--;
	if (count > 0)
		errx(EXIT_FAILURE, "a child was lost");
	exit(finish());
}

/* A batch that had to wait for swap counts for no more than one that did not. */
static void work(usec_t duration)
{
	uint64_t seed = (uint64_t)getpid();

	while (duration > 0) {
		usec_t start = clock_now();

		for (int i = 0; i < 1024 && held > 0; i++)
			((volatile char *)space)[random_between(&seed, 0, held - 1)]++;
		duration = sub_sat(duration, min_u64(clock_now() - start + 1, 5 * USEC_PER_MSEC));
	}
}

static void serve(size_t bytes, usec_t duration)
{
	usec_t worst = 0;

	for (usec_t last = clock_now(), end = last + duration; last < end;) {
		take(bytes, 0);
		usleep(SLICE_USEC);
		give(bytes);
		usleep(SLICE_USEC);
		worst = max_u64(worst, clock_now() - last);
		last = clock_now();
	}
	printf("gap %ju\n", (uintmax_t)(worst / USEC_PER_MSEC));
}

static void on_signal(int number)
{
	const char *text = number == SIGHUP ? "signal 1\n" : "signal 15\n";

	if (write(STDOUT_FILENO, text, strlen(text)) < 0 || number == SIGTERM)
		_exit(EXIT_SUCCESS);
}

static int open_argument(const char *path, int flags)
{
	int fd = path ? open(path, flags | O_CLOEXEC, 0600) : -1;

	if (fd < 0)
		err(EXIT_FAILURE, "open");
	return fd;
}

static void receive(int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poller = epoll_create1(EPOLL_CLOEXEC);
	char byte;

	if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) < 0 ||
	    epoll_wait(poller, &event, 1, -1) < 0 || read(fd, &byte, 1) < 0)
		err(EXIT_FAILURE, "receive");
}

/* Each returns how many words the step has, or 0 if it is not one of its own. */
static int play_memory(char **words)
{
	if (streq(words[0], "take") || streq(words[0], "populate")) {
		take(mib_argument(words[1]), streq(words[0], "take") ? 0 : MAP_POPULATE);
	} else if (streq(words[0], "give")) {
		give(mib_argument(words[1]));
	} else if (streq(words[0], "to")) {
		uint64_t bytes = count_argument(words[1], KIB);

		go_to(bytes, count_argument(words[2], KIB));
		return 3;
	} else if (streq(words[0], "as") && words[1]) {
		kind = words[1];
	} else if (streq(words[0], "rewrite")) {
		touch(0, held);
		return 1;
	} else if (streq(words[0], "work")) {
		work(time_argument(words[1]));
	} else if (streq(words[0], "creep")) {
		for (uint64_t left = mib_argument(words[1]); left > 0; left -= MIB) {
			take(MIB, 0);
			rest(time_argument(words[2]));
		}
		return 3;
	} else if (streq(words[0], "serve")) {
		uint64_t bytes = mib_argument(words[1]);

		serve(bytes, time_argument(words[2]));
		return 3;
	} else {
		return 0;
	}
	return 2;
}

static int play_other(char **words)
{
	if (streq(words[0], "ready")) {
		sd_notify(false, "READY=1");
		return 1;
	}
	if (streq(words[0], "trap")) {
		signal(SIGHUP, on_signal);
		signal(SIGTERM, on_signal);
		return 1;
	}
	if (streq(words[0], "detach")) {
		hand_to_children(1, true);
		return 1;
	}
	if (streq(words[0], "fork"))
		hand_to_children(count_argument(words[1], 1), false);
	else if (streq(words[0], "rest"))
		rest(time_argument(words[1]));
	else if (streq(words[0], "lock"))
		flock(open_argument(words[1], O_RDWR | O_CREAT), LOCK_EX);
	else if (streq(words[0], "send"))
		return write(open_argument(words[1], O_WRONLY), "", 1) == 1 ? 2 : 0;
	else if (streq(words[0], "receive"))
		receive(open_argument(words[1], O_RDWR));
	else if (streq(words[0], "say") && words[1])
		puts(words[1]);
	else
		return 0;
	return 2;
}

int main(int argc, char **argv)
{
	space = mmap(NULL, 2 * SPACE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
		     -1, 0);
	if (space == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	space += -(uintptr_t)space % HUGE_PAGE_BYTES;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1, count; i < argc; i += count) {
		count = play_memory(argv + i) ?: play_other(argv + i);
		if (count == 0)
			errx(EXIT_USAGE, "%s", usage);
	}
	return finish();
}
