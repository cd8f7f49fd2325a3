/* Counting results, in a fixed amount of memory. */
#include "ctl/lists/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/cli.h"

#define SHOW_USEC (200 * USEC_PER_MSEC)

/* As xargs(1) has them. */
#define EXIT_SOME_FAILED 123
#define EXIT_ONE_GAVE_UP 124
#define EXIT_ONE_KILLED 125
#define STATUS_GIVE_UP 255

bool progress_add(Progress *progress, const char *line, int status)
{
	bool killed = WIFSIGNALED(status),
	     gave_up = !killed && WEXITSTATUS(status) == STATUS_GIVE_UP;
	int own = gave_up ? EXIT_ONE_GAVE_UP : EXIT_SOME_FAILED;

	progress->n_ended++;
	if (status == 0)
		return true;
	if (progress->n_failed < ELEMENTSOF(progress->failures))
		snprintf(progress->failures[progress->n_failed], sizeof(progress->failures[0]),
			 "%s %d: %.160s", killed ? "signal" : "status",
			 killed ? WTERMSIG(status) : WEXITSTATUS(status), line);
	progress->n_failed++;
	progress->status =
		(int)max_u64((uint64_t)progress->status, killed ? EXIT_ONE_KILLED : (uint64_t)own);
	return !gave_up;
}

void progress_show(Progress *progress, size_t n_running, const char *reason)
{
	struct winsize size = { 0 };
	char text[256];

	if (!progress->on_terminal || clock_now() < progress->show_at)
		return;
	progress->show_at = clock_now() + SHOW_USEC;
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	snprintf(text, sizeof(text), "%" PRIu64 " done, %" PRIu64 " failed, %zu running%s%s",
		 progress->n_ended - progress->n_failed, progress->n_failed, n_running,
		 *reason ? "; next: " : "", reason);
	/* The cursor goes back, so that a job's output starts a line. */
	fprintf(stderr, "%.*s\033[K\r", size.ws_col > 0 ? size.ws_col - 1 : 79, text);
	progress->shown = true;
}

void progress_hide(Progress *progress)
{
	if (progress->shown)
		fputs("\033[K", stderr);
	progress->shown = false;
}

void progress_summarize(Progress *progress, bool cut_short)
{
	uint64_t n_listed = min_u64(progress->n_failed, ELEMENTSOF(progress->failures));

	progress_hide(progress);
	if (progress->n_failed > 0)
		cli_notice("%" PRIu64 " of %" PRIu64 " jobs failed:", progress->n_failed,
			   progress->n_ended);
	for (uint64_t i = 0; i < n_listed; i++)
		cli_notice("  %s", progress->failures[i]);
	if (progress->n_failed > n_listed)
		cli_notice("  and %" PRIu64 " more", progress->n_failed - n_listed);
	if (cut_short)
		cli_notice("stopped after %" PRIu64 " jobs, with lines left over",
			   progress->n_ended);
}
