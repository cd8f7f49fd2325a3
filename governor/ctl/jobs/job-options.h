/* The options that run, each and jobserver have in common. */
#pragma once

#include "ctl/jobs/waiting.h"

typedef struct JobOptions {
	const char *pool, *lane, *name;
	uint64_t bytes, limit_bytes, retries;
	bool stated, no_learn, no_pause, catch_up;
	Patience patience;
} JobOptions;

#define JOB_OPTIONS                                                                                \
	{ "memory", required_argument, NULL, 'm' }, { "name", required_argument, NULL, 'n' },      \
		{ "limit", required_argument, NULL, 'L' }, { "no-pause", no_argument, NULL, 'P' }, \
		{ "pool", required_argument, NULL, 'p' }, PATIENCE_OPTIONS

/* Those for whole commands, which a build's steps lack. */
#define COMMAND_OPTIONS                                                                            \
	{ "no-learn", no_argument, NULL, 'N' }, { "retry-oom", required_argument, NULL, 'r' },     \
		{ "lane", required_argument, NULL, 'l' }, { "catch-up", no_argument, NULL, 'c' },  \
		JOB_OPTIONS

#define COMMAND_OPTIONS_HELP                                                                       \
	"  --memory SIZE    what it needs at its peak; without this, that is learned\n"            \
	"  --name KEY       what to learn the size under (default: the command)\n"                 \
	"  --no-learn       neither measure nor learn, when the work happens elsewhere\n"          \
	"  --no-pause       never pause it, even if it outgrows its size\n"                        \
	"  --retry-oom N    it is safe to repeat: run it up to N more times, with more\n"          \
	"                   reserved, if it is killed for lack of memory\n"                        \
	"  --pool POOL      the pool to take a permit from (default: job)\n"                       \
	"  --lane LANE      a lane, such as a partition or a file\n"                               \
	"  --catch-up       it frees memory, so no gate or cordon holds it\n" PATIENCE_HELP

/* Takes one of the options above. Fails for any other, which has been reported by then. */
int job_options_parse(JobOptions *options, int option);
/* Whether they go together. Says why not. */
int job_options_check(const JobOptions *options);
