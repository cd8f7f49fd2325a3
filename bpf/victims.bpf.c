/*
 * Reports whom the OOM killer has chosen, and at which limit. No file says either, and the victim's
 * cgroup is often gone before its counters can be read. It also reports how containers exit, which
 * only their runtime is told.
 *
 * One program acts. When a limit has run out, and the task that asks for more is one that the
 * daemon has named, it sends that task SIGKILL. The kernel then sees a task that is about to free
 * its memory, and chooses no victim.
 *
 * The tracepoint mark_victim would not do: it does not know the limit, and its arguments changed
 * within the 6.1 series.
 */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/victims.h"

#define SIGKILL 9
#define SIGNAL_GROUP_EXIT 0x4
/* Runtimes give this to a pod's sandbox alone. It is killed however the pod's work came out. */
#define SANDBOX_OOM_SCORE (-998)
#define PF_FORKNOEXEC 0x40
#define GFP_FS 0x80
#define MM_ANONPAGES 1
#define MM_SWAPENTS 2
#define ANCESTORS_MAX 32
#define TARGETS_MAX 1024
#define ALLOWANCES_MAX 16384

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
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};
struct mem_cgroup {
	struct cgroup_subsys_state css;
};
struct css_set {
	struct cgroup *dfl_cgrp;
};
struct signal_struct {
	unsigned int flags;
	short oom_score_adj;
};
struct percpu_counter {
	__s64 count;
};
struct mm_struct {
	struct percpu_counter rss_stat[4];
};
/* Before Linux 6.2. */
typedef struct {
	__s64 counter;
} atomic_long_t;
struct mm_rss_stat {
	atomic_long_t count[4];
};
struct mm_struct___old {
	struct mm_rss_stat rss_stat;
};
typedef struct {
	__u32 val;
} kuid_t;
struct cred {
	kuid_t uid;
};
struct task_struct {
	int tgid, exit_code;
	unsigned int flags;
	__u64 start_time;
	char comm[16];
	struct mm_struct *mm;
	struct task_struct *real_parent, *group_leader;
	struct signal_struct *signal;
	struct css_set *cgroups;
	const struct cred *real_cred;
};
struct oom_control {
	struct mem_cgroup *memcg;
	struct task_struct *chosen;
	unsigned int gfp_mask;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 * 1024);
} victims SEC(".maps");

/* By the id of the limit's cgroup. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u64);
	__type(value, struct Target);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, ALLOWANCES_MAX);
	__type(key, struct AllowanceKey);
	__type(value, __u64);
} allowances SEC(".maps");

const volatile __u64 root_cgroup, page_bytes;

static void note_cgroups(struct Victim *victim, struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

	for (int i = 0; cgroup && i < VICTIM_CGROUPS; i++) {
		victim->cgroups[i] = BPF_CORE_READ(cgroup, kn, id);
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
}

/* Runs in the last thread of a namespace's first process, whose status is a container's. */
SEC("fentry/zap_pid_ns_processes")
int report_container_exit(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct Victim victim = { .status = BPF_CORE_READ(task, exit_code) };

	if (BPF_CORE_READ(task, signal, oom_score_adj) == SANDBOX_OOM_SCORE)
		return 0;
	note_cgroups(&victim, task);
	bpf_ringbuf_output(&victims, &victim, sizeof(victim), 0);
	return 0;
}

static __u64 anonymous_pages(struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct mm_struct___old *old = (void *)mm;
	__s64 pages;

	if (bpf_core_type_exists(struct mm_rss_stat))
		pages = BPF_CORE_READ(old, rss_stat.count[MM_ANONPAGES].counter) +
			BPF_CORE_READ(old, rss_stat.count[MM_SWAPENTS].counter);
	else
		pages = BPF_CORE_READ(mm, rss_stat[MM_ANONPAGES].count) +
			BPF_CORE_READ(mm, rss_stat[MM_SWAPENTS].count);
	return pages > 0 ? pages : 0;
}

static bool is_dying(struct task_struct *task)
{
	return BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT;
}

static void report(struct task_struct *task, struct mem_cgroup *memcg, __u64 job)
{
	struct Victim victim = { .job = job,
				 .pages = anonymous_pages(task),
				 .uid = BPF_CORE_READ(task, real_cred, uid.val),
				 .status = VICTIM_OF_OOM };

	if (memcg)
		victim.limit_cgroup = BPF_CORE_READ(memcg, css.cgroup, kn, id);
	BPF_CORE_READ_STR_INTO(&victim.name, task, group_leader, comm);
	note_cgroups(&victim, task);
	for (int i = 0; i < VICTIM_FAMILY; i++) {
		victim.family[i] = BPF_CORE_READ(task, tgid);
		task = BPF_CORE_READ(task, real_parent);
	}
	bpf_ringbuf_output(&victims, &victim, sizeof(victim), 0);
}

SEC("fentry/oom_kill_process")
int report_victim(const __u64 *arguments)
{
	struct oom_control *control = (void *)arguments[0];
	struct task_struct *task = BPF_CORE_READ(control, chosen);

	/* One that is on its way out already is only waited for. */
	if (!is_dying(task))
		report(task, BPF_CORE_READ(control, memcg), 0);
	return 0;
}

static bool is_in_cgroup(struct task_struct *task, __u64 id)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

	for (int i = 0; i < ANCESTORS_MAX; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == id)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

static bool descends_from(struct task_struct *task, __u32 pid)
{
	for (int i = 0; i < ANCESTORS_MAX; i++) {
		if ((__u32)BPF_CORE_READ(task, tgid) == pid)
			return true;
		task = BPF_CORE_READ(task, real_parent);
	}
	return false;
}

static __u64 *find_allowance(const struct Target *target, struct task_struct *task)
{
	struct AllowanceKey key = { target->job, BPF_CORE_READ(task, tgid) };

	return bpf_map_lookup_elem(&allowances, &key);
}

/* A child that the daemon has not seen has its parent's memory until it calls exec(). */
static __u64 allowance_of(const struct Target *target, struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	__u64 *bytes = find_allowance(target, task);

	if (bytes)
		return *bytes ? *bytes + target->least_bytes : 0;
	if (BPF_CORE_READ(leader, start_time) < target->since_ns)
		return ALLOWANCE_UNLIMITED;
	bytes = find_allowance(target, BPF_CORE_READ(leader, real_parent));
	if (bytes &&
	    (*bytes >= ALLOWANCE_UNLIMITED || BPF_CORE_READ(leader, flags) & PF_FORKNOEXEC))
		return *bytes + target->least_bytes;
	return target->least_bytes;
}

static bool is_culprit(const struct Target *target, struct task_struct *task)
{
	__u64 allowance;

	if (BPF_CORE_READ(task, signal, oom_score_adj) < 0 || !BPF_CORE_READ(task, mm) ||
	    is_dying(task) || !is_in_cgroup(task, target->cgroup) ||
	    (target->ancestor && !descends_from(task, target->ancestor)))
		return false;
	allowance = allowance_of(target, task);
	if (target->whole && allowance < ALLOWANCE_UNLIMITED &&
	    (target->uid == 0 || target->uid == BPF_CORE_READ(task, real_cred, uid.val)))
		return true;
	return anonymous_pages(task) * page_bytes >= allowance;
}

SEC("fentry/out_of_memory")
int end_culprit(const __u64 *arguments)
{
	struct oom_control *control = (void *)arguments[0];
	struct mem_cgroup *memcg = BPF_CORE_READ(control, memcg);
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 limit = memcg ? BPF_CORE_READ(memcg, css.cgroup, kn, id) : root_cgroup;
	struct Target *target = bpf_map_lookup_elem(&targets, &limit);

	/* The kernel kills nobody for an allocation that could not reclaim from filesystems. */
	if (!memcg && !(BPF_CORE_READ(control, gfp_mask) & GFP_FS))
		return 0;
	if (target && is_culprit(target, task) && bpf_send_signal(SIGKILL) == 0)
		report(task, memcg, target->job);
	return 0;
}

/* The kernel offers bpf_probe_read_kernel() only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
