/* What the fuzz targets share. */
#pragma once

#include "daemon/manager.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A private directory, emptied for each input. */
int scratch_open(void);
const char *scratch_path(void);
/* Makes the folders on the way, too. */
void scratch_write(const char *name, const void *data, size_t size);

/*
 * A daemon whose runtime, state and policy directory is the scratch one. It has no feature that
 * could write to a cgroup or listen on the network, whatever the input says. NULL if it fails.
 */
Manager *harmless_daemon_new(bool with_plans);
