/* Which part of the history a command is about, and fetching the runs in it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/units.h"

typedef struct Selection {
	usec_t since, until; /* on the wall clock */
	const char *subject; /* a name or a cgroup, or NULL */
} Selection;

#define SELECTION_ALL ((Selection){ .until = INT64_MAX })

#define OPTION_SINCE                                                                               \
	{                                                                                          \
		"since", required_argument, NULL, 'S'                                              \
	}
#define OPTION_UNTIL                                                                               \
	{                                                                                          \
		"until", required_argument, NULL, 'U'                                              \
	}

#define HELP_TIME                                                                                  \
	"TIME is as for journalctl: \"2026-03-01 02:00\", 02:00, yesterday, -8h, \"8h ago\".\n"

/* Takes the value of OPTION_SINCE or OPTION_UNTIL, or says what is wrong with it and fails. */
int selection_set_time(Selection *selection, int option, const char *text);
/* The parameters for ListRuns, GetReport or ListEvents. */
json_t *selection_to_json(const Selection *selection);

/* The latest runs, at most count of them, oldest first. On failure it has told the user why. */
int selection_fetch_runs(Selection selection, uint64_t count, json_t **ret, bool *ret_truncated);

/* Its result; or "running" for a day of a service, or "gave up" for one that never started. */
const char *run_result(const json_t *run);
