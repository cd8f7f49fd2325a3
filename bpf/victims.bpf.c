/*
 * Reports whom the OOM killer has chosen, and at which limit. No file says either, and the victim's
 * cgroup is often gone before its counters can be read. It also reports how containers exit, which
 * only their runtime is told.
 *
 * The tracepoint mark_victim would not do: it does not know the limit, and its arguments changed
 * within the 6.1 series.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/victims.h"

#define SIGNAL_GROUP_EXIT 0x4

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
};
typedef struct {
	__u32 val;
} kuid_t;
struct cred {
	kuid_t uid;
};
struct task_struct {
	int tgid, exit_code;
	char comm[16];
	struct task_struct *real_parent, *group_leader;
	struct signal_struct *signal;
	struct css_set *cgroups;
	const struct cred *real_cred;
};
struct oom_control {
	struct mem_cgroup *memcg;
	struct task_struct *chosen;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 * 1024);
} victims SEC(".maps");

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

	note_cgroups(&victim, task);
	bpf_ringbuf_output(&victims, &victim, sizeof(victim), 0);
	return 0;
}

SEC("fentry/oom_kill_process")
int report_victim(const __u64 *arguments)
{
	struct oom_control *control = (void *)arguments[0];
	struct task_struct *task = BPF_CORE_READ(control, chosen);
	struct mem_cgroup *memcg = BPF_CORE_READ(control, memcg);
	struct Victim victim = { .uid = BPF_CORE_READ(task, real_cred, uid.val),
				 .status = VICTIM_OF_OOM };

	/* One that is on its way out already is only waited for. */
	if (BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT)
		return 0;
	if (memcg)
		victim.limit_cgroup = BPF_CORE_READ(memcg, css.cgroup, kn, id);
	BPF_CORE_READ_STR_INTO(&victim.name, task, group_leader, comm);
	note_cgroups(&victim, task);
	for (int i = 0; i < VICTIM_FAMILY; i++) {
		victim.family[i] = BPF_CORE_READ(task, tgid);
		task = BPF_CORE_READ(task, real_parent);
	}
	bpf_ringbuf_output(&victims, &victim, sizeof(victim), 0);
	return 0;
}

/* The kernel offers bpf_probe_read_kernel() only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
