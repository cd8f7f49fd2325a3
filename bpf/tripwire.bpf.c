/*
 * Counts memory charges for each cgroup and its ancestors, and reports a count that passes its
 * mark.
 *
 * page_counter_try_charge() is global and the same on every supported kernel, and memory charges
 * reach it only when a CPU's reserve of 64 pages runs out, so this runs once per 256 KiB or so.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/tripwire.h"

#define DEPTH_MAX 32
#define MARK_NONE (~0ULL)

/* Only the members that are read. libbpf finds their offsets in the running kernel's BTF. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	__u64 id;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct kernfs_node *kn;
	struct cgroup_subsys_state *subsys[1];
};
struct page_counter {
	unsigned long max;
};
struct mem_cgroup {
	struct cgroup_subsys_state css;
	struct page_counter memory;
};
#pragma clang attribute pop

enum cgroup_subsys_id {
	memory_cgrp_id,
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, TRIPWIRE_WIRES);
	__type(key, __u64);
	__type(value, __u32);
} wire_of_cgroup SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, TRIPWIRE_WIRES);
	__type(key, __u32);
	__type(value, struct Wire);
} wires SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 * 1024);
} trips SEC(".maps");

__u64 dropped;

/*
 * The memory cgroup whose `memory` member this counter is, or NULL. Swap, hugetlb and other
 * counters come this way too; for them the pointers read here are noise, and do not lead back.
 */
static struct cgroup_subsys_state *owner_of(char *counter)
{
	struct mem_cgroup *memcg =
		(void *)(counter - bpf_core_field_offset(struct mem_cgroup, memory));
	struct cgroup_subsys_state *css = &memcg->css, *back = NULL;
	char *subsys =
		(char *)BPF_CORE_READ(css, cgroup) + bpf_core_field_offset(struct cgroup, subsys);

	bpf_probe_read_kernel(&back, sizeof(void *),
			      subsys + bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) *
					       sizeof(void *));
	return back == css ? css : NULL;
}

static void count(__u64 cgroup_id, __u64 pages)
{
	__u32 *index = bpf_map_lookup_elem(&wire_of_cgroup, &cgroup_id);
	struct Wire *wire = index ? bpf_map_lookup_elem(&wires, index) : NULL;

	if (!wire || __sync_fetch_and_add(&wire->pages, pages) + pages < wire->mark)
		return;
	/* Of the CPUs that pass the mark together, the one that clears it reports. */
	if (__sync_lock_test_and_set(&wire->mark, MARK_NONE) != MARK_NONE &&
	    bpf_ringbuf_output(&trips, &cgroup_id, sizeof(cgroup_id), 0) < 0)
		__sync_fetch_and_add(&dropped, 1);
}

SEC("fentry/page_counter_try_charge")
int count_charge(const __u64 *arguments)
{
	struct cgroup_subsys_state *css;
	char *counter = NULL;

	/* Through a helper, to have a plain address: the verifier lets no typed pointer go back. */
	bpf_probe_read_kernel(&counter, sizeof(counter), &arguments[0]);
	css = owner_of(counter);
	for (int depth = 0; css && depth < DEPTH_MAX; depth++) {
		count(BPF_CORE_READ(css, cgroup, kn, id), arguments[1]);
		css = BPF_CORE_READ(css, parent);
	}
	return 0;
}

/* The kernel offers bpf_probe_read_kernel() only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
