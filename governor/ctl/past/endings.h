/* What why and health say of jobs and processes that have ended. Nothing here prints an error. */
#pragma once

#include <jansson.h>

#include "base/units.h"

/* A subject is a process's number or a name. */

/* A new array of the kills in this span before now, newest first. subject may be NULL. */
json_t *endings_fetch_kills(const char *subject, usec_t span);
/* Its `kills` and `last_run`. NULL if there is neither. */
json_t *endings_fetch(const char *subject);
/* Prints whichever of those two the answer has. */
void endings_print(const json_t *answer);
