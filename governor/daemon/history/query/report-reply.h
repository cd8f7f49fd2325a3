/* The reply of GetReport. */
#pragma once

#include <stdio.h>

#include "daemon/history/store/database.h"

/*
 * A Read (store.h). Takes the parameters of filter.h, `count` for each list's cap, `series`, and
 * `host_bytes`, which no advice exceeds.
 */
int read_report(Database *db, json_t *parameters, FILE *reply);
