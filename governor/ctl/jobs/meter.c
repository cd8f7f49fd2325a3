/*
 * A file on tmpfs is memory that no process shows, and the kernel accounts for it only by cgroup.
 * So a job is charged for the cgroup's growth in shared memory as far as it can have caused that:
 * by what it wrote meanwhile to anything but a disk, or by the files that it has open there.
 */
#include "ctl/jobs/meter.h"

#include "base/clock.h"
#include "host/own.h"

#define INTERVAL_MIN_USEC (50 * USEC_PER_MSEC)
#define INTERVAL_MAX_USEC (250 * USEC_PER_MSEC)
/* Measuring takes no more than one part in this of a CPU. */
#define DUTY 50
/* Nor do many jobs together take more than this many. */
#define FULL_SHARES 8

Meter meter_begin(usec_t delay)
{
	uint64_t shared_bytes = own_shared_bytes();

	return (Meter){
		.interval = INTERVAL_MIN_USEC,
		.due_at = clock_now() + delay,
		.busy = true,
		.shared_bytes = shared_bytes,
		.least_shared_bytes = shared_bytes,
	};
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return max_u64(a, b) - min_u64(a, b);
}

/*
 * How much growth its writes explain. The two are not read at one instant, so what is left of
 * either gets one more chance. A write counts only once it returns, so growth in an open file waits
 * for it.
 */
static uint64_t match_writes(Meter *meter, uint64_t grown, uint64_t written)
{
	uint64_t all_grown = grown + meter->unmatched_growth_bytes;
	uint64_t all_written = written + meter->unmatched_written_bytes;
	uint64_t matched = min_u64(all_grown, all_written);
	uint64_t in_open_files = sub_sat(meter->open_file_bytes, meter->tmpfs_bytes + matched);

	meter->unmatched_growth_bytes = min_u64(all_grown - matched, grown + in_open_files);
	meter->unmatched_written_bytes = min_u64(all_written - matched, written);
	return matched;
}

/* The bytes of its files on tmpfs that it has not mapped. */
static uint64_t measure_files(Meter *meter, const Family *family, size_t first, uint64_t mapped)
{
	uint64_t shared = own_shared_bytes(), written = footprint_written_bytes(family), growth;

	meter->least_shared_bytes = min_u64(meter->least_shared_bytes, shared);
	growth = shared - meter->least_shared_bytes;
	meter->tmpfs_bytes += match_writes(meter, sub_sat(shared, meter->shared_bytes),
					   sub_sat(written, meter->written_bytes));
	meter->tmpfs_bytes = min_u64(meter->tmpfs_bytes, growth);
	/* What has been closed or unmapped still counts, until memory is seen to go. */
	meter->open_file_bytes =
		sub_sat(meter->open_file_bytes, sub_sat(meter->shared_bytes, shared));
	if (shared != meter->shared_bytes && growth >= MIB) {
		uint64_t held = max_u64(footprint_open_file_bytes(family, first), mapped);

		meter->open_file_bytes = max_u64(meter->open_file_bytes, min_u64(held, growth));
	}
	meter->shared_bytes = shared;
	meter->written_bytes = written;
	return sub_sat(max_u64(meter->tmpfs_bytes, meter->open_file_bytes), mapped);
}

/* A process's state is only its first thread's, and one tick can be any wake-up. */
static void note_activity(Meter *meter, const Family *family, size_t first)
{
	uint64_t ticks = 0;

	meter->busy = false;
	for (size_t i = first; i < family->count; i++) {
		meter->busy |= family->processes[i].state == 'R';
		ticks += family->processes[i].cpu_ticks;
	}
	meter->busy |= ticks > meter->cpu_ticks + 1;
	meter->cpu_ticks = ticks;
}

void meter_update(Meter *meter, const Family *family, size_t first, usec_t cost_usec)
{
	usec_t began = cpu_clock_now();
	Footprint now = footprint_measure(family, first), *peak = &meter->peak;

	now.bytes += measure_files(meter, family, first, now.shared_bytes);
	note_activity(meter, family, first);
	cost_usec += cpu_clock_now() - began;
	cost_usec = mul_div(cost_usec, max_u64(meter->n_jobs, FULL_SHARES), FULL_SHARES);
	if (distance(now.bytes, meter->latest.bytes) < MIB)
		meter->interval = min_u64(2 * meter->interval, INTERVAL_MAX_USEC);
	else
		meter->interval = INTERVAL_MIN_USEC;
	meter->due_at = clock_now() + max_u64(meter->interval, DUTY * cost_usec);
	meter->latest = now;
	peak->bytes = max_u64(peak->bytes, now.bytes);
	peak->largest_bytes = max_u64(peak->largest_bytes, now.largest_bytes);
	peak->mapped_bytes = max_u64(peak->mapped_bytes, now.mapped_bytes);
	peak->n_processes = (unsigned)max_u64(peak->n_processes, now.n_processes);
}

uint64_t meter_peak_bytes(const Meter *meter)
{
	return max_u64(meter->peak.bytes, meter->peak.largest_bytes);
}
