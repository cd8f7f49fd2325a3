/* What waits need of a memgov_cancel. Both take NULL, which is never triggered. */
#pragma once

#include <memgov.h>
#include <stdbool.h>

bool cancel_is_triggered(const memgov_cancel *cancel);
/* Readable while it is triggered, or -1. */
int cancel_get_fd(const memgov_cancel *cancel);
