/* memgovctl: picks the command. */
#include <stdio.h>

#include "base/macro.h"
#include "base/text.h"
#include "ctl/cli.h"
#include "ctl/command.h"

static const struct {
	const char *title;
	const Command *commands[8];
} topics[] = {
	{ "Run work", { &command_run, &command_each, &command_wait, &command_jobserver } },
	{ "Make services and pods wait", { &command_adopt, &command_admit, &command_follow_pods } },
	{ "Look",
	  { &command_status, &command_why, &command_top, &command_events, &command_health,
	    &command_metrics } },
	{ "Look back", { &command_history, &command_report, &command_sizes } },
	{ "Set policy",
	  { &command_check, &command_config, &command_reload, &command_set, &command_unset,
	    &command_bypass, &command_record, &command_replay } },
	{ "Act on cgroups", { &command_drain, &command_resume, &command_reclaim, &command_plan } },
};

static void print_help(FILE *out)
{
	fputs("Usage: memgovctl COMMAND [ARGUMENT...]\n\n"
	      "Make work wait its turn when memory runs short.\n",
	      out);
	FOREACH_ARRAY(topic, topics, ELEMENTSOF(topics)) {
		fprintf(out, "\n%s:\n", topic->title);
		FOREACH_ARRAY(command, topic->commands, ELEMENTSOF(topic->commands))
			if (*command)
				fprintf(out, "  %-12s %s\n", (*command)->name, (*command)->summary);
	}
	fputs("\nExamples:\n"
	      "  memgovctl run --memory 2G -- ./convert big.tiff\n"
	      "  memgovctl status\n"
	      "  memgovctl set --for 10min Pool.parser.Max=2\n\n"
	      "memgovctl COMMAND --help describes one command. See also memgovctl(1).\n",
	      out);
}

static const Command *find_command(const char *name)
{
	FOREACH_ARRAY(topic, topics, ELEMENTSOF(topics))
		FOREACH_ARRAY(command, topic->commands, ELEMENTSOF(topic->commands))
			if (*command && streq((*command)->name, name))
				return *command;
	return NULL;
}

static int dispatch(int argc, char *argv[])
{
	const Command *command;
	char shown[64];

	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (streq(argv[1], "--version")) {
		puts("memgovctl " MEMGOV_VERSION);
		return EXIT_SUCCESS;
	}
	command = find_command(argv[1]);
	if (command)
		return command->run(argc - 1, argv + 1);

	text_escape_into(shown, sizeof(shown), argv[1]);
	fprintf(stderr, "memgovctl: unknown command '%s'; see memgovctl --help\n", shown);
	return EXIT_USAGE;
}

int main(int argc, char *argv[])
{
	int status = dispatch(argc, argv);

	if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
		fputs("memgovctl: cannot write to standard output\n", stderr);
		return EXIT_FAILURE;
	}
	return status;
}
