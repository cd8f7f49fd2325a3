/*
 * The log: the journal when standard error leads there, and otherwise standard error. Logging never
 * blocks the loop and never allocates on it; what cannot be written is dropped and counted. Every
 * message and field is made printable here.
 */
#pragma once

#include <syslog.h>

#include "base/macro.h"
#include "base/units.h"

void log_open(void);
/* Waits for what is still queued. */
void log_close(void);
uint64_t log_dropped(void);

typedef struct LogField {
	const char *name, *value; /* "MEMGOV_CGROUP", "/a.slice" */
} LogField;

/* fields is NULL or ends with a NULL name. A negative error adds its text, and is returned. */
int log_full(int priority, int error, const LogField *fields, const char *format, ...)
	_printf_(4, 5);

#define LOG_FIELDS(...) ((const LogField[]){ __VA_ARGS__, { NULL, NULL } })

#define log_info(...) log_full(LOG_INFO, 0, NULL, __VA_ARGS__)
#define log_notice(...) log_full(LOG_NOTICE, 0, NULL, __VA_ARGS__)
#define log_warning(...) log_full(LOG_WARNING, 0, NULL, __VA_ARGS__)
#define log_warning_errno(error, ...) log_full(LOG_WARNING, error, NULL, __VA_ARGS__)
#define log_error_errno(error, ...) log_full(LOG_ERR, error, NULL, __VA_ARGS__)

typedef struct LogLimit {
	usec_t since;
	unsigned count;
} LogLimit;

/* True ten times in ten seconds. */
bool log_limit_allows(LogLimit *limit);

/* For what a client, or a fault that persists, can repeat at will. */
#define log_limited(error, ...)                                                                    \
	do {                                                                                       \
		static LogLimit _limit;                                                            \
		if (log_limit_allows(&_limit))                                                     \
			log_warning_errno(error, __VA_ARGS__);                                     \
	} while (0)
