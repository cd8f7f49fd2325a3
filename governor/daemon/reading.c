/* Puts a sample together from a cgroup's files, its settings and those of its ancestors. */
#include "daemon/reading.h"

static int limit_swappable(const Cgroup *cgroup, uint64_t swap_free_bytes, Sample *sample)
{
	uint64_t bytes = min_u64(sample->swappable_bytes, swap_free_bytes);

	for (const Node *node = cgroup->node; bytes > 0 && node->parent; node = node->parent) {
		uint64_t room;
		int r = memory_read_swap_room(cgroup_of(node)->fd, &cgroup_of(node)->settings,
					      &room);

		if (r < 0)
			return r;
		bytes = min_u64(bytes, room);
	}
	sample->swappable_bytes = bytes;
	return 0;
}

bool cgroup_read_oom_kills(Cgroup *cgroup)
{
	uint64_t before = cgroup->oom_kills;

	cgroup->events_changed = false;
	if (cgroup->depth == 0)
		host_read_oom_kills(&cgroup->oom_kills);
	else if (cgroup->settings.present)
		memory_read_oom_kills(cgroup->fd, &cgroup->oom_kills);
	return cgroup->oom_kills != before;
}

int cgroup_read(Cgroup *cgroup, uint64_t *swap_free_bytes, Sample *sample)
{
	const MemorySettings *settings = &cgroup->settings;
	int r = 0;

	*sample = (Sample){ .limit_bytes = BYTES_UNLIMITED };
	if (cgroup->depth == 0) {
		r = probe_read_host(&cgroup->probe, sample, swap_free_bytes);
	} else if (settings->present) {
		r = probe_read_cgroup(&cgroup->probe, cgroup->fd, sample);
		sample->limit_bytes = min_u64(settings->max_bytes, settings->high_bytes);
		sample->protected_bytes = settings->protected_bytes;
	}
	if (cgroup->events_changed)
		cgroup_read_oom_kills(cgroup);
	sample->oom_kills = cgroup->oom_kills;
	return r < 0 ? r : limit_swappable(cgroup, *swap_free_bytes, sample);
}
