/* Loads the tripwire and hands out the wires in its shared array. */
#include "host/tripwire.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bpf/tripwire.h"
#include "tripwire.skel.h"

#define TRIPS_PER_BATCH 64
#define WIRES_BYTES (TRIPWIRE_WIRES * sizeof(Wire))

struct Tripwire {
	struct tripwire_bpf *bpf;
	struct ring_buffer *ring;
	Wire *wires;
	uint64_t taken[TRIPWIRE_WIRES / 64];
	unsigned batch;
	TripHandler handler;
	void *userdata;
};

static int on_trip(void *userdata, void *data, size_t size)
{
	Tripwire *t = userdata;

	t->handler(*(const uint64_t *)data, t->userdata);
	/* libbpf reads until the ring is empty, unless told to stop with an error. */
	return ++t->batch < TRIPS_PER_BATCH ? 0 : -EAGAIN;
}

int tripwire_new(TripHandler handler, void *userdata, Tripwire **ret)
{
	_cleanup_(tripwire_freep) Tripwire *t = calloc(1, sizeof(Tripwire));
	void *wires;
	int r;

	if (!t)
		return -ENOMEM;
	t->handler = handler;
	t->userdata = userdata;

	t->bpf = tripwire_bpf__open_and_load();
	if (!t->bpf)
		return negative_errno();
	wires = mmap(NULL, WIRES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_map__fd(t->bpf->maps.wires), 0);
	if (wires == MAP_FAILED)
		return negative_errno();
	t->wires = wires;
	t->ring = ring_buffer__new(bpf_map__fd(t->bpf->maps.trips), on_trip, t, NULL);
	if (!t->ring)
		return negative_errno();
	r = tripwire_bpf__attach(t->bpf);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(t);
	return 0;
}

void tripwire_free(Tripwire *t)
{
	if (!t)
		return;
	ring_buffer__free(t->ring);
	if (t->wires)
		munmap(t->wires, WIRES_BYTES);
	tripwire_bpf__destroy(t->bpf);
	free(t);
}

int tripwire_fd(const Tripwire *t)
{
	return bpf_map__fd(t->bpf->maps.trips);
}

void tripwire_process(Tripwire *t)
{
	t->batch = 0;
	ring_buffer__consume(t->ring);
}

uint64_t tripwire_dropped(const Tripwire *t)
{
	return __atomic_load_n(&t->bpf->bss->dropped, __ATOMIC_RELAXED);
}

int tripwire_add(Tripwire *t, uint64_t cgroup_id, Wire **ret)
{
	uint32_t word = 0, index;
	int r;

	while (t->taken[word] == UINT64_MAX)
		if (++word == ELEMENTSOF(t->taken))
			return -ENOSPC;
	index = word * 64 + (uint32_t)__builtin_ctzll(~t->taken[word]);

	t->wires[index] = (Wire){ .mark = WIRE_NEVER };
	r = bpf_map__update_elem(t->bpf->maps.wire_of_cgroup, &cgroup_id, sizeof(cgroup_id), &index,
				 sizeof(index), BPF_NOEXIST);
	if (r < 0)
		return r;
	t->taken[word] |= UINT64_C(1) << index % 64;
	*ret = &t->wires[index];
	return 0;
}

void tripwire_remove(Tripwire *t, uint64_t cgroup_id, Wire *wire)
{
	size_t index = (size_t)(wire - t->wires);

	bpf_map__delete_elem(t->bpf->maps.wire_of_cgroup, &cgroup_id, sizeof(cgroup_id), 0);
	t->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
}

uint64_t wire_charged(const Wire *wire)
{
	return __atomic_load_n(&wire->pages, __ATOMIC_RELAXED) * (uint64_t)getpagesize();
}

void wire_arm(Wire *wire, uint64_t mark)
{
	__atomic_store_n(&wire->mark, mark == WIRE_NEVER ? mark : mark / (uint64_t)getpagesize(),
			 __ATOMIC_RELAXED);
}
