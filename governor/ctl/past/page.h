/* The report as one HTML page, which has no script and loads nothing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* truncated: runs are only the latest of those that the report covers. */
int page_write(FILE *file, const json_t *report, const json_t *runs, bool truncated);
