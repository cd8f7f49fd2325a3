/* memgovctl's commands. */
#pragma once

typedef struct Command {
	const char *name;
	const char *summary; /* one line, for memgovctl --help */
	/* Gets the command's name as argv[0], handles its own --help and returns the exit status.
	 */
	int (*run)(int argc, char *argv[]);
} Command;

extern const Command command_run, command_each, command_wait, command_jobserver;
extern const Command command_adopt, command_admit, command_follow_pods;
extern const Command command_status, command_why, command_top, command_events, command_health,
	command_metrics;
extern const Command command_history, command_report, command_sizes;
extern const Command command_check, command_config, command_reload, command_set, command_unset,
	command_bypass;
extern const Command command_record, command_replay;
extern const Command command_drain, command_resume, command_reclaim, command_plan;
