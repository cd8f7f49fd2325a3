/* Tells a person on standard error, and systemd through sd_notify(), why work has not started. */
#include "ctl/jobs/waiting.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/load.h"
#include "client/cancel.h"
#include "client/permit.h"
#include "ctl/jobs/signals.h"

#define CONNECT_TIMEOUT_USEC (30 * USEC_PER_SEC)
#define FIRST_SLICE_USEC (100 * USEC_PER_MSEC)
#define NOTICEABLE_USEC (2 * USEC_PER_SEC)
#define REPEAT_USEC (60 * USEC_PER_SEC)
/* Once it is let through, a unit has systemd's default time to start. */
#define EXTENSION "EXTEND_TIMEOUT_USEC=90000000"

int patience_parse_option(Patience *patience, int option)
{
	if (option == 'w')
		return cli_parse_duration("--max-wait", optarg, &patience->max_wait);
	patience->best_effort |= option == 'b';
	patience->quiet |= option == 'q';
	return option == 'b' || option == 'q' ? 0 : -EINVAL;
}

static void on_end_signal(int number)
{
	_exit(128 + number);
}

/* The kernel sends a namespace's first process only the signals that it has handlers for. */
static void let_signals_end_pid_1(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	FOREACH_ARRAY(number, numbers, getpid() == 1 ? ELEMENTSOF(numbers) : 0)
		if (signal(*number, on_end_signal) == SIG_IGN)
			signal(*number, SIG_IGN);
}

int patience_connect(const Patience *patience, memgov **ret)
{
	int r = memgov_new(NULL, ret);

	let_signals_end_pid_1();
	if (r < 0)
		cli_error_errno(r, "cannot use the runtime directory");
	else
		memgov_set_connect_timeout(*ret, min_u64(patience->max_wait, CONNECT_TIMEOUT_USEC));
	return r;
}

static void notify(const char *status_prefix, const char *status)
{
	void *library = getenv("NOTIFY_SOCKET") ? dlopen("libsystemd.so.0", RTLD_LAZY) : NULL;
	__typeof__(sd_notifyf) *send = library ? LOAD(library, sd_notifyf) : NULL;

	if (send)
		send(false, "STATUS=%s%s\n" EXTENSION "%s", status_prefix, status,
		     getenv("WATCHDOG_USEC") ? "\nWATCHDOG=1" : "");
}

Wait wait_begin(const Patience *patience)
{
	usec_t now = clock_now();

	return (Wait){ patience, now, add_sat(now, patience->max_wait), .said = "" };
}

usec_t wait_slice(const Wait *wait)
{
	const char *text = getenv("WATCHDOG_USEC");
	usec_t slice = wait->notified_at ? USEC_PER_SEC : FIRST_SLICE_USEC, watchdog;

	if (text && parse_u64(text, &watchdog) >= 0)
		slice = min_u64(slice, max_u64(watchdog / 2, USEC_PER_MSEC));
	return min_u64(slice, sub_sat(wait->deadline, clock_now()));
}

void wait_explain(Wait *wait, const char *reason)
{
	if (!*reason)
		reason = "memgovd has not answered yet";
	wait->notified_at = clock_now();
	notify("Waiting for memgov: ", reason);
	wait_say(wait, reason);
}

void wait_say(Wait *wait, const char *reason)
{
	usec_t now = clock_now();

	if (wait->patience->quiet || now - wait->started_at < NOTICEABLE_USEC ||
	    (wait->said_at && (now - wait->said_at < REPEAT_USEC || streq(wait->said, reason))))
		return;
	cli_notice("waiting: %s", reason);
	snprintf(wait->said, sizeof(wait->said), "%s", reason);
	wait->said_at = now;
}

bool patience_goes_ahead(const Patience *patience, int error)
{
	/* These are the daemon's word on the job. Any other is a fault or a cap of memgov's own. */
	return patience->best_effort && error != -ETIMEDOUT && error != -EFBIG && error != -ENOENT;
}

int wait_end(Wait *wait, int result, const char *reason)
{
	Formatted waited = format_duration(clock_now() - wait->started_at);

	if (wait->notified_at)
		notify("", "");
	if (result >= 0) {
		if (wait->said_at)
			cli_notice("going ahead after %s", waited.text);
		return EXIT_SUCCESS;
	}
	if (result == -ETIMEDOUT) {
		cli_error("gave up after %s: %s", waited.text, reason);
		return EXIT_TIMED_OUT;
	}
	if (patience_goes_ahead(wait->patience, result)) {
		cli_notice("going ahead ungoverned: %s", *reason ? reason : strerror(-result));
		return EXIT_SUCCESS;
	}
	cli_error("%s", *reason ? reason : strerror(-result));
	return EXIT_OWN_FAILURE;
}

static memgov_cancel *suspension;

static void on_suspend(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is made for handlers. */
	memgov_cancel_trigger(suspension);
}

/* A waiter that Ctrl-Z has stopped would be granted a permit that it cannot use, so it steps out.
 */
static int poll_or_suspend(memgov_permit *permit, usec_t slice)
{
	struct sigaction old;
	int r;

	sigaction(SIGTSTP, NULL, &old);
	if (old.sa_handler == SIG_IGN || (!suspension && memgov_cancel_new(&suspension) < 0))
		return memgov_permit_poll(permit, slice, NULL);
	signal(SIGTSTP, on_suspend);
	r = memgov_permit_poll(permit, slice, suspension);
	sigaction(SIGTSTP, &old, NULL);
	if (!cancel_is_triggered(suspension))
		return r;
	memgov_cancel_reset(suspension);
	memgov_permit_release(permit);
	permit_keep_place(permit);
	signal_stop_self(SIGTSTP);
	return 0;
}

int wait_ask_once_more(memgov_permit *permit)
{
	int r;

	memgov_permit_release(permit);
	r = memgov_permit_acquire(permit, 0, NULL);
	return r < 0 ? r : 1;
}

int wait_for_permit(memgov_permit *permit, const char *pool, const Patience *patience)
{
	Wait wait = wait_begin(patience);
	int r = 0;

	for (usec_t slice; r == 0 && (slice = wait_slice(&wait)) > 0;) {
		r = poll_or_suspend(permit, slice);
		if (r == 0)
			wait_explain(&wait, memgov_permit_get_reason(permit));
	}
	if (r == 0)
		r = wait_ask_once_more(permit);
	return wait_end_permit(&wait, r, permit, pool);
}

int wait_end_permit(Wait *wait, int result, const memgov_permit *permit, const char *pool)
{
	if (result != -ENOENT)
		return wait_end(wait, result, memgov_permit_get_reason(permit));
	cli_error("there is no pool '%s'; memgovctl status lists them", pool);
	return EXIT_OWN_FAILURE;
}
