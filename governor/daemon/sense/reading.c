/* Puts a sample together from a cgroup's files, its settings and those of its relatives. */
#include "daemon/sense/reading.h"

#include "daemon/sense/strain.h"
#include "daemon/sense/swap.h"

bool cgroup_read_events(Cgroup *cgroup, Host *host, usec_t now)
{
	uint64_t kills_before = cgroup->oom_kills, hits = 0;

	cgroup->events_changed = false;
	if (cgroup->settings.present) {
		memory_read_oom_kills(cgroup->fd, &cgroup->oom_kills);
		if (memory_read_hits(cgroup->fd, &hits) < 0)
			return cgroup->oom_kills != kills_before;
	}
	if (cgroup->depth == 0) {
		host_read_events(&host->events);
		hits += host->events.hits;
		if (!cgroup->settings.present)
			cgroup->oom_kills = host->events.oom_kills;
	}
	strain_note_hits(cgroup, hits, now);
	return cgroup->oom_kills != kills_before;
}

static int read_own_files(Cgroup *cgroup, Sample *sample, Symptoms *totals)
{
	int r = probe_read_cgroup(&cgroup->probe, cgroup->fd, sample);

	sample->limit_bytes = memory_limit(&cgroup->settings);
	sample->soft = cgroup->settings.high_bytes < cgroup->settings.max_bytes;
	sample->protected_bytes = cgroup->settings.protected_bytes;
	*totals = (Symptoms){ sample->stall_usec, cgroup->probe.refaulted_bytes };
	return r;
}

/* In a container the root has the container's limit, and no more room than the host has. */
static void fit_into_host(Sample *sample, const Sample *host)
{
	uint64_t host_room = host->limit_bytes - host->usage_bytes;

	sample->limit_bytes = min_u64(sample->limit_bytes, host->limit_bytes);
	sample->usage_bytes = max_u64(sample->usage_bytes, sub_sat(sample->limit_bytes, host_room));
	sample->current_bytes = max_u64(sample->current_bytes, sample->usage_bytes);
}

/* zram makes no room by itself, since it only moves memory about. A job can still be parked in it.
 */
static int read_swap(Cgroup *cgroup, const Host *host, usec_t now, Sample *sample)
{
	Sample with_zram = *sample;
	int r = swap_limit_sample(cgroup, host->swap_free_bytes, now, sample);

	sample->parkable_bytes = sample->swappable_bytes;
	if (r >= 0 && cgroup->node->limit &&
	    host->probe.any_swap_free_bytes > host->swap_free_bytes) {
		r = swap_limit_sample(cgroup, host->probe.any_swap_free_bytes, now, &with_zram);
		sample->parkable_bytes = with_zram.swappable_bytes;
	}
	return r;
}

int cgroup_read(Cgroup *cgroup, Host *host, usec_t now, Sample *sample)
{
	Sample whole = { 0 };
	Symptoms totals = { 0 };
	int r = 0;

	*sample = (Sample){ .limit_bytes = BYTES_UNLIMITED };
	if (cgroup->events_changed)
		cgroup_read_events(cgroup, host, now);
	if (cgroup->depth == 0) {
		r = probe_read_host(&host->probe, &whole, &host->swap_free_bytes);
		*sample = whole;
		totals = (Symptoms){ whole.stall_usec, host->events.refaulted_bytes };
	}
	if (r >= 0 && cgroup->settings.present)
		r = read_own_files(cgroup, sample, &totals);
	if (r < 0)
		return r;

	if (now >= cgroup->strain.full_until && strain_has_grown(&cgroup->strain, totals))
		cgroup_read_events(cgroup, host, now);
	strain_account(cgroup, totals, now, sample);
	if (cgroup_is_namespace_root(cgroup))
		fit_into_host(sample, &whole);
	sample->oom_kills = cgroup->oom_kills;
	return read_swap(cgroup, host, now, sample);
}
