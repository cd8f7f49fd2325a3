/* What every memgovctl command shares: messages, options and --json output. */
#pragma once

#include <getopt.h>
#include <jansson.h>

#include "base/macro.h"
#include "base/units.h"

#define EXIT_USAGE 2

/*
 * These write "memgovctl: MESSAGE" to standard error as one line. The message is escaped, so names
 * that users chose may go in as they are. They keep errno.
 */
void cli_notice(const char *format, ...) _printf_(1, 2);
/* Returns EXIT_FAILURE. */
int cli_error(const char *format, ...) _printf_(1, 2);
/* Adds the text of error, an errno of either sign. Returns EXIT_FAILURE. */
int cli_error_errno(int error, const char *format, ...) _printf_(2, 3);
/* Adds a pointer to the command's --help. Returns EXIT_USAGE. */
int cli_usage_error(const char *command, const char *format, ...) _printf_(2, 3);

/* printf() with the result escaped. Newlines at the end of format are kept. */
void cli_printf(const char *format, ...) _printf_(1, 2);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Writes value to standard output: indented on a terminal, else on one line. An exit status. */
int cli_print_json(const json_t *value);
/* Always on one line, and flushed: for commands that print a stream of values. */
int cli_print_json_line(const json_t *value);

enum {
	CLI_OPTIONS_END = -1, /* the other arguments start at argv[optind] */
	CLI_OPTION_BAD = '?', /* already reported */
	CLI_OPTION_HELP = 'h',
};

/*
 * getopt_long() with memgovctl's messages; argv[0] is the command's name. -h is the only short
 * option. Options may stand after other arguments, as in "status /a.slice --json".
 */
int cli_next_option(int argc, char *argv[], const struct option *options);
/* The same for "run CMD...": options end at the first other argument. */
int cli_next_leading_option(int argc, char *argv[], const struct option *options);
/* The same with other short options, which letters lists as for getopt_long(). */
int cli_next_option_among(int argc, char *argv[], const char *letters,
			  const struct option *options);

/*
 * For a command whose only options are --help and, unless ret_json is NULL, --json, and that takes
 * between least and most other arguments. Returns CLI_GO_ON, or else the status to exit with.
 */
#define CLI_GO_ON (-1)
int cli_parse_simple(int argc, char *argv[], const char *help, int least, int most, bool *ret_json);
/* Just the counting. */
int cli_check_arguments(int argc, char *argv[], int least, int most);
/* What to exit with after CLI_OPTION_HELP, which prints help, or a bad option. */
int cli_help_or_usage(int option, const char *help);

/* These parse the value of an option such as "--memory", or say what is wrong and fail. */
int cli_parse_size(const char *option, const char *text, uint64_t *ret_bytes);
/* Also takes "infinity". */
int cli_parse_duration(const char *option, const char *text, usec_t *ret);
int cli_parse_count(const char *option, const char *text, uint64_t max, uint64_t *ret);
