/* The command for one line of a list. */
#pragma once

/* Puts the line for each {}, or else last. In one allocation; NULL without memory. */
char **line_command_new(char *const pattern[], const char *line);
/* Warns if the pattern would make lines part of a shell's script. */
void line_command_check(char *const pattern[]);
