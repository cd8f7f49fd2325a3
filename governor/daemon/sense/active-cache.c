/*
 * CountActiveCache=. The kubelet takes all memory but inactive page cache to be in use, and evicts
 * on that figure. A limit that counts the same way closes its gate first.
 */
#include <fcntl.h>

#include "base/file.h"
#include "daemon/features.h"
#include "daemon/sense/tree.h"
#include "host/fields.h"

static int read_inactive_cache(const Cgroup *cgroup, uint64_t *ret_bytes)
{
	char text[8192];
	uint64_t kib = 0;
	ssize_t r;

	if (cgroup->node->parent) {
		r = file_read_text_at(cgroup->fd, "memory.stat", text, sizeof(text));
		return r < 0 ? (int)r : field_get(text, "inactive_file", ret_bytes);
	}
	r = file_read_text_at(AT_FDCWD, "/proc/meminfo", text, sizeof(text));
	if (r >= 0)
		r = field_get(text, "Inactive(file)", &kib);
	*ret_bytes = kib * KIB;
	return (int)r;
}

/* Cache turns inactive only when something needs its room, so it must never keep all work out. */
static bool would_wait_for_ever(const Node *node)
{
	return node->n_waiting_below > 0 &&
	       (node->below.count == 0 || (node->limit && node->limit->gate.stuck));
}

static void adjust_sample(Manager *m, void *state, Cgroup *cgroup, Sample *sample)
{
	const Node *node = cgroup->node;
	uint64_t inactive;

	/* A job's own cgroup is read to learn its size, of which cache is no part. */
	if (!node->group->rules.gate.count_active_cache || !node_is_group(node) ||
	    would_wait_for_ever(node) || read_inactive_cache(cgroup, &inactive) < 0)
		return;
	sample->usage_bytes =
		max_u64(sample->usage_bytes, sub_sat(sample->current_bytes, inactive));
}

const Feature feature_active_cache = {
	.name = "active cache",
	.adjust_sample = adjust_sample,
};
