/* Messages, options and --json output for memgovctl's commands. */
#include "ctl/cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

/* Messages use no heap, since running out of memory is one of the things that they report. */
#define MESSAGE_MAX 2048

_printf_(2, 0) static void report(const char *suffix, const char *format, va_list arguments)
{
	char shown[MESSAGE_MAX];
	int saved = errno;

	text_vformat(shown, sizeof(shown), format, arguments);
	fprintf(stderr, "memgovctl: %s%s\n", shown, suffix);
	errno = saved;
}

void cli_notice(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report("", format, arguments);
	va_end(arguments);
}

int cli_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report("", format, arguments);
	va_end(arguments);
	return EXIT_FAILURE;
}

int cli_error_errno(int error, const char *format, ...)
{
	va_list arguments;
	char suffix[128];

	snprintf(suffix, sizeof(suffix), ": %s", strerror(abs(error)));
	va_start(arguments, format);
	report(suffix, format, arguments);
	va_end(arguments);
	return EXIT_FAILURE;
}

int cli_usage_error(const char *command, const char *format, ...)
{
	va_list arguments;
	char suffix[128];

	snprintf(suffix, sizeof(suffix), "; see memgovctl %s --help", command);
	va_start(arguments, format);
	report(suffix, format, arguments);
	va_end(arguments);
	return EXIT_USAGE;
}

void cli_printf(const char *format, ...)
{
	_cleanup_free_ char *text = NULL, *shown = NULL;
	size_t format_length = strlen(format), newlines = 0;
	va_list arguments;
	int length;

	while (newlines < format_length && format[format_length - newlines - 1] == '\n')
		newlines++;
	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		text = NULL;
	} else {
		text[(size_t)length - newlines] = '\0';
		shown = text_escape(text);
	}
	printf("%s%s", shown ? shown : "(out of memory)", format + format_length - newlines);
}

static int print_json(const json_t *value, size_t layout)
{
	/* Ten digits print a ratio such as 0.95 without its binary tail. */
	size_t flags = layout | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10);

	if (json_dumpf(value, stdout, flags) < 0 || putchar('\n') == EOF || fflush(stdout) != 0)
		return cli_error_errno(negative_errno(), "cannot write to standard output");
	return EXIT_SUCCESS;
}

int cli_print_json(const json_t *value)
{
	return print_json(value, isatty(STDOUT_FILENO) ? JSON_INDENT(2) : JSON_COMPACT);
}

int cli_print_json_line(const json_t *value)
{
	return print_json(value, JSON_COMPACT);
}

int cli_next_option_among(int argc, char *argv[], const char *letters, const struct option *options)
{
	int option = getopt_long(argc, argv, letters, options, NULL);
	const char *last = argv[optind - 1];

	if (option != ':' && option != '?')
		return option;
	if (option == ':')
		cli_usage_error(argv[0], "%s needs a value", last);
	else if (optopt == 0)
		cli_usage_error(argv[0], "unknown option '%s'", last);
	else if (startswith(last, "--") && strchr(last, '='))
		cli_usage_error(argv[0], "%.*s takes no value", (int)strcspn(last, "="), last);
	else
		cli_usage_error(argv[0], "unknown option '-%c'", optopt);
	return CLI_OPTION_BAD;
}

int cli_next_option(int argc, char *argv[], const struct option *options)
{
	return cli_next_option_among(argc, argv, ":h", options);
}

int cli_next_leading_option(int argc, char *argv[], const struct option *options)
{
	return cli_next_option_among(argc, argv, "+:h", options);
}

int cli_help_or_usage(int option, const char *help)
{
	if (option != CLI_OPTION_HELP)
		return EXIT_USAGE;
	fputs(help, stdout);
	return EXIT_SUCCESS;
}

int cli_check_arguments(int argc, char *argv[], int least, int most)
{
	if (argc - optind < least)
		return cli_usage_error(argv[0], "an argument is missing");
	if (argc - optind > most)
		return cli_usage_error(argv[0], "unexpected argument '%s'", argv[optind + most]);
	return CLI_GO_ON;
}

int cli_parse_simple(int argc, char *argv[], const char *help, int least, int most, bool *ret_json)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option; (option = cli_next_option(argc, argv, options + !ret_json)) >= 0;) {
		if (option != 'j' || !ret_json)
			return cli_help_or_usage(option, help);
		*ret_json = true;
	}
	return cli_check_arguments(argc, argv, least, most);
}

static int check_parsed(int r, const char *option, const char *text, const char *expected)
{
	if (r == -ERANGE)
		cli_error("%s: '%s' is too large", option, text);
	else if (r < 0)
		cli_error("%s: '%s' is not %s", option, text, expected);
	return r;
}

int cli_parse_size(const char *option, const char *text, uint64_t *ret_bytes)
{
	return check_parsed(parse_size(text, ret_bytes), option, text,
			    "a size, such as 512M or 1.5G");
}

int cli_parse_duration(const char *option, const char *text, usec_t *ret)
{
	if (strcasecmp(text, "infinity") == 0) {
		*ret = USEC_INFINITY;
		return 0;
	}
	return check_parsed(parse_duration(text, ret), option, text,
			    "a duration, such as 500ms, 30s or 5min");
}

int cli_parse_count(const char *option, const char *text, uint64_t max, uint64_t *ret)
{
	uint64_t count;

	if (parse_u64(text, &count) < 0 || count > max) {
		cli_error("%s: '%s' is not a whole number from 0 to %" PRIu64, option, text, max);
		return -EINVAL;
	}
	*ret = count;
	return 0;
}
