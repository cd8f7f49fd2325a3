/* memgovctl's commands, one to a file. */
#pragma once

typedef struct Command {
	const char *name;
	const char *summary; /* one line, for memgovctl --help */
	/* Gets the command's name as argv[0], handles its own --help and returns the exit status.
	 */
	int (*run)(int argc, char *argv[]);
} Command;

#define COMMAND extern const Command __attribute__((weak))

COMMAND command_run, command_wait, command_jobserver;
COMMAND command_status, command_why, command_top, command_events, command_health, command_metrics;
COMMAND command_check, command_config, command_reload, command_set, command_unset, command_bypass;
COMMAND command_record, command_replay;
COMMAND command_drain, command_resume, command_reclaim, command_plan;
