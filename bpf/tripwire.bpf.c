/*
 * Counts memory charges for each cgroup and its ancestors, and reports a count that passes its
 * mark.
 *
 * One of two programs is loaded. The first is on page_counter_try_charge(), which memory charges
 * reach only when a CPU's reserve of 64 pages runs out, so it runs once per 256 KiB or so. That
 * function is no stable interface, and arm64 cannot attach to functions before Linux 6.4. The
 * second is on a tracepoint that every kernel has. It runs for each allocation, and takes the pages
 * to be the running task's.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/tripwire.h"

#define DEPTH_MAX (1 << 16)
#define BATCH_PAGES 64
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
struct css_set {
	struct cgroup_subsys_state *subsys[1];
};
struct task_struct {
	struct css_set *cgroups;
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

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} uncounted SEC(".maps");

__u64 dropped;

/* The memory controller's entry in a `subsys` array. */
static struct cgroup_subsys_state *memory_entry(char *subsys)
{
	struct cgroup_subsys_state *css = NULL;
	__u64 index = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);

	bpf_probe_read_kernel(&css, sizeof(void *), subsys + index * sizeof(void *));
	return css;
}

/*
 * The memory cgroup whose `memory` member this counter is, or NULL. Swap, hugetlb and other
 * counters come this way too; for them the pointers read here are noise, and do not lead back.
 */
static struct cgroup_subsys_state *owner_of(char *counter)
{
	struct mem_cgroup *memcg =
		(void *)(counter - bpf_core_field_offset(struct mem_cgroup, memory));
	struct cgroup_subsys_state *css = &memcg->css;
	char *subsys =
		(char *)BPF_CORE_READ(css, cgroup) + bpf_core_field_offset(struct cgroup, subsys);

	return memory_entry(subsys) == css ? css : NULL;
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

struct Climb {
	struct cgroup_subsys_state *css;
	__u64 pages;
};

static long count_and_climb(__attribute__((unused)) __u32 step, struct Climb *climb)
{
	struct cgroup_subsys_state *css = climb->css;

	count(BPF_CORE_READ(css, cgroup, kn, id), climb->pages);
	climb->css = BPF_CORE_READ(css, parent);
	return !climb->css;
}

static void count_from(struct cgroup_subsys_state *css, __u64 pages)
{
	struct Climb climb = { css, pages };

	if (css)
		bpf_loop(DEPTH_MAX, count_and_climb, &climb, 0);
}

SEC("fexit/page_counter_try_charge")
int count_charge(__u64 *arguments)
{
	char *counter = NULL;
	__u64 charged = 0;

	/* At a limit that is full of cache, a whole batch is refused before each single page. */
	bpf_get_func_ret(arguments, &charged);
	if (!(__u8)charged)
		return 0;
	/* Through a helper, to have a plain address: the verifier lets no typed pointer go back. */
	bpf_probe_read_kernel(&counter, sizeof(counter), &arguments[0]);
	count_from(owner_of(counter), arguments[1]);
	return 0;
}

/* A CPU's whole batch goes to the task that completes it, which evens out over a few batches. */
SEC("raw_tp/mm_page_alloc")
int count_allocation(const __u64 *arguments)
{
	__u64 *pages = bpf_map_lookup_elem(&uncounted, &(__u32){ 0 });
	struct task_struct *task;
	char *set;

	/* The arguments are the first page, or NULL after a failure, and the order. */
	if (!pages || !arguments[0])
		return 0;
	*pages += 1ULL << (arguments[1] & 31);
	if (*pages < BATCH_PAGES)
		return 0;
	task = (void *)bpf_get_current_task();
	set = (char *)BPF_CORE_READ(task, cgroups);
	count_from(memory_entry(set + bpf_core_field_offset(struct css_set, subsys)), *pages);
	*pages = 0;
	return 0;
}

/* The kernel offers bpf_probe_read_kernel() only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
