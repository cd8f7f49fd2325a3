/* An object apart from the tripwire, so that a kernel that cannot load one still has the other. */
#include "host/victims.h"

#include <bpf/libbpf.h>

#include "base/file.h"
#include "host/fields.h"
#include "victims.skel.h"

struct VictimWatch {
	struct victims_bpf *bpf;
	struct ring_buffer *ring;
	VictimHandler handler;
	void *userdata;
};

static int on_victim(void *userdata, void *data, size_t size)
{
	VictimWatch *watch = userdata;

	watch->handler(data, watch->userdata);
	return 0;
}

int victim_watch_new(VictimHandler handler, void *userdata, VictimWatch **ret)
{
	_cleanup_(victim_watch_freep) VictimWatch *watch = calloc(1, sizeof(VictimWatch));
	int r;

	if (!watch)
		return -ENOMEM;
	watch->handler = handler;
	watch->userdata = userdata;
	watch->bpf = victims_bpf__open_and_load();
	if (!watch->bpf)
		return negative_errno();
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
