/*
 * Records: small JSON objects in root-only files under the runtime directory, for what must outlive
 * the daemon but not the boot. Each carries its format's version and the boot's id. A file's text
 * ends at its first NUL, and one that is empty holds no record.
 */
#pragma once

#include <jansson.h>

#include "daemon/reserve.h"

#define RECORD_VERSION 1

/* Opens the folder for one kind of record, making it if need be. */
int records_open(int runtime_fd, const char *kind);

/* These take over record, and treat NULL as out of memory. */
int record_write(int dir_fd, const char *name, json_t *record);
/* For what any workload can ask for, and so must not use up the reserve. */
int record_write_for(Need need, int dir_fd, const char *name, json_t *record);
/* In place, with one write of at most a page: it cannot fail for space once the file has a byte. */
int record_overwrite(int fd, json_t *record);
int record_clear(int fd);

/* -ENOENT if there is none, -EBADMSG if it is damaged, -EPROTONOSUPPORT if a later release wrote
 * it. */
int record_read(int dir_fd, const char *name, json_t **ret);
void record_remove(int dir_fd, const char *name);

/*
 * Visits each file, with NULL for one that holds no usable record. visit may remove it. Stops at,
 * and returns, the first negative result.
 */
int records_each(int dir_fd, int (*visit)(const char *name, json_t *record, void *userdata),
		 void *userdata);
