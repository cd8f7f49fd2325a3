/* Measures a job again and again: often while it changes, and never for much of a CPU. */
#pragma once

#include "base/units.h"
#include "host/footprint.h"

typedef struct Meter {
	Footprint latest, peak; /* with the job's files on tmpfs; each field of peak on its own */
	usec_t due_at, interval;
	size_t n_jobs; /* that this process measures, if they are several */
	bool busy;     /* it is using a CPU, or waiting for one */

	uint64_t cpu_ticks;
	uint64_t shared_bytes, least_shared_bytes; /* of everything in the caller's cgroup */
	uint64_t written_bytes, tmpfs_bytes, open_file_bytes;
	uint64_t unmatched_growth_bytes, unmatched_written_bytes;
} Meter;

/* The first measurement is due after this long. */
Meter meter_begin(usec_t delay);
/* Measures the family's processes from the index first on. Reading it took cost_usec of CPU. */
void meter_update(Meter *meter, const Family *family, size_t first, usec_t cost_usec);
/* The most that the job is known to have used. */
uint64_t meter_peak_bytes(const Meter *meter);
