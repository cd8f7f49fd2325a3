/*
 * What a job is known by: first a digest of its whole command, and failing that its program, seen
 * through wrappers and interpreters. A command can hold secrets, so neither has its arguments.
 */
#pragma once

typedef struct CommandName {
	char label[60]; /* such as "python3 import.py"; short enough to be escaped and prefixed */
	char digest[17];
} CommandName;

CommandName command_name_of(char *const argv[]);
