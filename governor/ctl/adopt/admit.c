/*
 * memgovctl admit: waits until the caller's cgroup has room. Whatever goes wrong, it lets the work
 * start, since as an ExecCondition= any other exit status would skip the unit without a word.
 */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "client/client.h"
#include "ctl/command.h"
#include "ctl/jobs/waiting.h"
#include "wire/protocol.h"

/* Once the daemon has answered, it is given time to restart. Before that, it is given none. */
#define RESTART_USEC (10 * USEC_PER_SEC)
#define SILENCE_USEC (4 * ADMIT_REPEAT_USEC)
#define NOTICEABLE_USEC (2 * USEC_PER_SEC)

static const char help[] =
	"Usage: memgovctl admit [--memory SIZE] [--notify PATH] [--quiet]\n\n"
	"Waits for room, then binds a permit to the caller's cgroup, until that ends.\n"
	"If memgovd cannot be reached or refuses, it says so and still exits with 0.\n\n"
	"  --memory SIZE  what the cgroup needs; by default its group's Size=, else what\n"
	"                 has been learned, else its own limit\n"
	"  --notify PATH  systemd's socket, for a unit that has no $NOTIFY_SOCKET\n"
	"  --quiet        do not say why it waits\n\n"
	"Example, for a service with no start timeout:\n"
	"  ExecCondition=-memgovctl admit --memory 2G\n";

typedef struct Applicant {
	memgov *client;
	Channel channel;
	Wait wait;
	usec_t heard_at;
	bool quiet, explained;
} Applicant;

/* A service's own standard error may be a client's socket, or a file that something parses. */
static void say(const char *what, const char *detail)
{
	const char *text = getenv("SYSTEMD_EXEC_PID");
	uint64_t pid;

	if (text && parse_u64(text, &pid) >= 0 && pid == (uint64_t)getpid())
		syslog(LOG_DAEMON | LOG_NOTICE, "%s %s", what, detail);
	else
		cli_notice("%s %s", what, detail);
}

static memgov_cancel *reloading;

static void on_reload(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is made for handlers. */
	memgov_cancel_trigger(reloading);
}

/*
 * When systemd reloads, it forgets that a timeout was extended, and one that is overdue would end
 * the unit. But it reads its socket before it looks at its timers, so a message that is sent during
 * the reload is in time. A reload begins by making the generators' folders anew, beside that
 * socket. This is dnotify, since a user has only a few inotify instances. Returns what to close, or
 * -1.
 */
static int watch_for_reloads(void)
{
	_cleanup_free_ char *path = strdup(getenv("NOTIFY_SOCKET") ?: "");
	int fd;

	if (!path || *path != '/' || memgov_cancel_new(&reloading) < 0)
		return -1;
	signal(SIGIO, on_reload);
	fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		fcntl(fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT);
	return fd;
}

/* 1 once the cgroup is admitted. */
static int take_reply(Applicant *a, const json_t *reply)
{
	const char *reason = json_string_value(json_object_get(reply, "waiting"));

	if (!reason)
		return 1;
	a->heard_at = clock_now();
	channel_set_reason(&a->channel, reason);
	memgov_set_connect_timeout(a->client, RESTART_USEC);
	/* For the next daemon, if the call has to be repeated. */
	json_object_set(json_object_get(a->channel.call, "parameters"), "place",
			json_object_get(reply, "place"));
	return 0;
}

static void explain(Applicant *a)
{
	wait_explain(&a->wait, a->channel.reason);
	if (a->quiet || a->explained || !*a->channel.reason ||
	    clock_now() - a->wait.started_at < NOTICEABLE_USEC)
		return;
	say("waiting:", a->channel.reason);
	a->explained = true;
}

static int wait_for_room(Applicant *a)
{
	usec_t explain_at = clock_now() + wait_slice(&a->wait);
	_cleanup_close_ int watch_fd = watch_for_reloads();

	for (;;) {
		json_auto_t *reply = NULL;
		int r = channel_step(&a->channel, &reply);

		if (r > 0)
			r = take_reply(a, reply);
		if (r != 0)
			return r;
		if (clock_now() - a->heard_at > SILENCE_USEC) {
			channel_set_reason(&a->channel, "memgovd has stopped answering");
			return -ETIMEDOUT;
		}
		if (clock_now() >= explain_at) {
			explain(a);
			explain_at = clock_now() + wait_slice(&a->wait);
		}
		r = channel_sleep(&a->channel, explain_at, reloading);
		if (r == -ECANCELED) {
			memgov_cancel_reset(reloading);
			explain_at = 0;
		} else if (r < 0 && r != -ETIMEDOUT) {
			return r;
		}
	}
}

static void admit(uint64_t bytes, bool quiet)
{
	static const Patience endless = { .max_wait = USEC_INFINITY, .quiet = true };
	_cleanup_(memgov_freep) memgov *client = NULL;
	int r = memgov_new(NULL, &client);
	Applicant a = { client, .wait = wait_begin(&endless), .heard_at = clock_now(),
			.quiet = quiet };
	json_t *size = bytes > 0 ? json_integer((json_int_t)bytes) : NULL;

	channel_init(&a.channel, &client->endpoint);
	if (r >= 0) {
		memgov_set_connect_timeout(client, 0);
		r = channel_begin(&a.channel, call_new_flagged("Admit", "more",
							       json_pack("{s:o*}", "bytes", size)));
	}
	if (r >= 0)
		r = wait_for_room(&a);
	wait_end(&a.wait, 0, "");
	if (r < 0)
		say("going ahead ungoverned:", *a.channel.reason ? a.channel.reason : strerror(-r));
	else if (a.explained)
		say("going ahead after", format_duration(clock_now() - a.wait.started_at).text);
	channel_done(&a.channel);
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = { { "memory", required_argument, NULL, 'm' },
						 { "notify", required_argument, NULL, 'n' },
						 { "quiet", no_argument, NULL, 'q' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	uint64_t bytes = 0;
	bool quiet = false;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option != 'm' && option != 'n' && option != 'q')
			return cli_help_or_usage(option, help);
		if (option == 'm' && cli_parse_size("--memory", optarg, &bytes) < 0)
			return EXIT_USAGE;
		if (option == 'n')
			setenv("NOTIFY_SOCKET", optarg, true);
		quiet |= option == 'q';
	}
	if (cli_check_arguments(argc, argv, 0, 0) != CLI_GO_ON)
		return EXIT_USAGE;
	admit(bytes, quiet);
	return EXIT_SUCCESS;
}

const Command command_admit = { "admit", "wait, then bind a permit to the caller's cgroup", run };
