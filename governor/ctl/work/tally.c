/* Counting results, in a fixed amount of memory. */
#include "ctl/work/tally.h"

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

bool tally_add(Tally *tally, const char *line, int status)
{
	bool killed = WIFSIGNALED(status),
	     gave_up = !killed && WEXITSTATUS(status) == STATUS_GIVE_UP;
	int own = gave_up ? EXIT_ONE_GAVE_UP : EXIT_SOME_FAILED;

	tally->n_ended++;
	if (status == 0)
		return true;
	if (tally->n_failed < ELEMENTSOF(tally->failures))
		snprintf(tally->failures[tally->n_failed], sizeof(tally->failures[0]),
			 "%s %d: %.160s", killed ? "signal" : "status",
			 killed ? WTERMSIG(status) : WEXITSTATUS(status), line);
	tally->n_failed++;
	tally->status =
		(int)max_u64((uint64_t)tally->status, killed ? EXIT_ONE_KILLED : (uint64_t)own);
	/* After SIGPIPE, nobody reads what the rest would write. */
	return !gave_up && !(killed && WTERMSIG(status) == SIGPIPE);
}

void tally_show(Tally *tally, size_t n_running, const char *reason)
{
	struct winsize size = { 0 };
	char text[256];

	if (!tally->on_terminal || clock_now() < tally->show_at)
		return;
	tally->show_at = clock_now() + SHOW_USEC;
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	snprintf(text, sizeof(text), "%" PRIu64 " done, %" PRIu64 " failed, %zu running%s%s",
		 tally->n_ended - tally->n_failed, tally->n_failed, n_running,
		 *reason ? "; next: " : "", reason);
	/* The cursor goes back, so that a job's output starts a line. */
	fprintf(stderr, "%.*s\033[K\r", size.ws_col > 0 ? size.ws_col - 1 : 79, text);
	tally->shown = true;
}

void tally_hide(Tally *tally)
{
	if (tally->shown)
		fputs("\033[K", stderr);
	tally->shown = false;
}

void tally_summarize(Tally *tally, bool cut_short)
{
	uint64_t n_listed = min_u64(tally->n_failed, ELEMENTSOF(tally->failures));

	tally_hide(tally);
	if (tally->n_failed > 0)
		cli_notice("%" PRIu64 " of %" PRIu64 " jobs failed:", tally->n_failed,
			   tally->n_ended);
	for (uint64_t i = 0; i < n_listed; i++)
		cli_notice("  %s", tally->failures[i]);
	if (tally->n_failed > n_listed)
		cli_notice("  and %" PRIu64 " more", tally->n_failed - n_listed);
	if (cut_short)
		cli_notice("stopped after %" PRIu64 " jobs, with lines left over", tally->n_ended);
}
