/* An object apart from the tripwire, so that a kernel that cannot load one still has the other. */
#include "host/victims.h"

#include <bpf/libbpf.h>
#include <sys/stat.h>

#include "base/file.h"
#include "host/fields.h"
#include "victims.skel.h"

/* PROC_PID_INIT_INO */
#define HOST_PID_NAMESPACE 0xEFFFFFFCU

struct VictimWatch {
	struct victims_bpf *bpf;
	struct ring_buffer *ring;
	VictimHandler handler;
	void *userdata;
	bool has_host_pids;
};

static int on_victim(void *userdata, void *data, size_t size)
{
	VictimWatch *watch = userdata;

	watch->handler(data, watch->userdata);
	return 0;
}

int victim_watch_new(uint64_t root_id, VictimHandler handler, void *userdata, VictimWatch **ret)
{
	_cleanup_(victim_watch_freep) VictimWatch *watch = calloc(1, sizeof(VictimWatch));
	struct stat own;
	int r;

	if (!watch)
		return -ENOMEM;
	watch->handler = handler;
	watch->userdata = userdata;
	watch->bpf = victims_bpf__open();
	if (!watch->bpf)
		return negative_errno();
	watch->bpf->rodata->root_cgroup = root_id;
	watch->bpf->rodata->page_bytes = (uint64_t)getpagesize();
	r = victims_bpf__load(watch->bpf);
	if (r < 0)
		return r;
	watch->has_host_pids =
		stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == HOST_PID_NAMESPACE;
	watch->ring = ring_buffer__new(victim_watch_fd(watch), on_victim, watch, NULL);
	if (!watch->ring)
		return negative_errno();
	r = victims_bpf__attach(watch->bpf);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(watch);
	return 0;
}

void victim_watch_free(VictimWatch *watch)
{
	if (!watch)
		return;
	ring_buffer__free(watch->ring);
	victims_bpf__destroy(watch->bpf);
	free(watch);
}

int victim_watch_fd(const VictimWatch *watch)
{
	return bpf_map__fd(watch->bpf->maps.victims);
}

void victim_watch_process(VictimWatch *watch)
{
	ring_buffer__consume(watch->ring);
}

int victim_watch_arm(VictimWatch *watch, uint64_t limit_id, const Target *target)
{
	if (!watch->has_host_pids)
		return -EOPNOTSUPP;
	return bpf_map__update_elem(watch->bpf->maps.targets, &limit_id, sizeof(limit_id), target,
				    sizeof(*target), BPF_ANY);
}

void victim_watch_disarm(VictimWatch *watch, uint64_t limit_id, uint64_t job_id)
{
	const struct bpf_map *targets = watch->bpf->maps.targets;
	Target target;

	if (bpf_map__lookup_elem(targets, &limit_id, sizeof(limit_id), &target, sizeof(target),
				 0) == 0 &&
	    target.job == job_id)
		bpf_map__delete_elem(targets, &limit_id, sizeof(limit_id), 0);
}

int victim_watch_allow(VictimWatch *watch, uint64_t job_id, pid_t pid, uint64_t bytes)
{
	struct AllowanceKey key = { job_id, (uint64_t)pid };

	return bpf_map__update_elem(watch->bpf->maps.allowances, &key, sizeof(key), &bytes,
				    sizeof(bytes), BPF_ANY);
}

void victim_watch_forget(VictimWatch *watch, uint64_t job_id, pid_t pid)
{
	struct AllowanceKey key = { job_id, (uint64_t)pid };

	bpf_map__delete_elem(watch->bpf->maps.allowances, &key, sizeof(key), 0);
}

int oom_counts_read(int dir_fd, OomCounts *ret)
{
	char below[512], own[512];
	OomCounts counts;
	ssize_t r = file_read_text_at(dir_fd, "memory.events", below, sizeof(below));

	if (r >= 0)
		r = file_read_text_at(dir_fd, "memory.events.local", own, sizeof(own));
	if (r < 0)
		return (int)r;
	if (field_get(below, "oom_kill", &counts.kills) < 0 ||
	    field_get(below, "oom", &counts.ooms) < 0 ||
	    field_get(own, "oom", &counts.own_ooms) < 0)
		return -EBADMSG;
	*ret = counts;
	return 0;
}
