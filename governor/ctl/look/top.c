/* memgovctl top: asks for the status twice a second, and takes keys. */
#include <curses.h>
#include <locale.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/look/screen.h"

#define REFRESH_USEC (500 * USEC_PER_MSEC)
/* On a host with very many cgroups, keep the daemon's share of the work to one part in this. */
#define DUTY 20

static const char help[] =
	"Usage: memgovctl top [CGROUP]\n\n"
	"A live view of limits, gates, holders and waiters. q quits, and the arrows and\n"
	"page keys scroll. NO_COLOR turns colours off. For scripts, use status --json.\n\n"
	"Example:\n"
	"  memgovctl top batch.slice\n";

static int scroll_by(int key)
{
	if (key == KEY_DOWN || key == 'j' || key == KEY_UP || key == 'k')
		return key == KEY_DOWN || key == 'j' ? 1 : -1;
	return key == KEY_NPAGE || key == ' ' ? LINES / 2 : key == KEY_PPAGE ? -LINES / 2 : 0;
}

static void watch(json_t *parameters, json_t **status)
{
	_cleanup_json_ json_t *history = NULL;
	char trouble[512] = "";
	int offset = 0;

	history_update(&history, *status);
	for (usec_t due = clock_now() + REFRESH_USEC;;) {
		usec_t now = clock_now();
		int key;

		if (now >= due) {
			_cleanup_admin_ Admin admin = ADMIN_INIT;
			json_t *fresh;
			int r = admin_ask(&admin, VIEW("GetStatus"), json_incref(parameters),
					  &fresh);

			trouble[0] = '\0';
			if (r < 0) {
				admin_describe(&admin, r, trouble, sizeof(trouble));
			} else {
				json_decref(*status);
				*status = fresh;
				history_update(&history, fresh);
			}
			due = clock_now() + clamp_u64(DUTY * (clock_now() - now), REFRESH_USEC,
						      10 * REFRESH_USEC);
		}
		offset = screen_draw(*status, history, *trouble ? trouble : NULL, offset);
		timeout((int)(sub_sat(due, clock_now()) / USEC_PER_MSEC) + 1);
		key = getch();
		if (key == 'q' || (key == ERR && !isatty(STDIN_FILENO)))
			return;
		offset = offset + scroll_by(key) > 0 ? offset + scroll_by(key) : 0;
	}
}

static int run(int argc, char *argv[])
{
	_cleanup_json_ json_t *parameters = NULL, *status = NULL;
	int r = cli_parse_simple(argc, argv, help, 0, 1, NULL);
	SCREEN *terminal;

	if (r != CLI_GO_ON)
		return r;
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return cli_error("top needs a terminal; try memgovctl status");
	parameters = json_pack("{s:o*}", "cgroup", argv[optind] ? admin_name(argv[optind]) : NULL);
	if (admin_call(VIEW("GetStatus"), json_incref(parameters), &status) < 0)
		return EXIT_FAILURE;
	setlocale(LC_CTYPE, "");
	terminal = newterm(NULL, stdout, stdin);
	if (!terminal)
		return cli_error("cannot use this terminal; is TERM set?");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	screen_init();
	watch(parameters, &status);
	endwin();
	delscreen(terminal);
	return EXIT_SUCCESS;
}

const Command command_top = { "top", "a live view of limits, holders and waiters", run };
