/* The command for one line of a list. */
#pragma once

#include <signal.h>

/* Puts the line for each {}, or else last. In one allocation; NULL without memory. */
char **line_command_new(char *const pattern[], const char *line);
/* Warns if the pattern would make lines part of a shell's script. */
void line_command_check(char *const pattern[]);
/* Starts it with this signal mask, inside the permit if one is named. Returns its pid. */
pid_t line_command_spawn(char *const argv[], const sigset_t *mask, const char *permit_id);
