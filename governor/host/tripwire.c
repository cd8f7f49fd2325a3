/* Loads the tripwire and hands out the wires in its shared array. */
#include "host/tripwire.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf/tripwire.h"
#include "tripwire.skel.h"

#define TRIPS_PER_BATCH 64
/* Several times the 64 pages that a CPU can have charged in advance. */
#define TRIAL_PAGES 512
#define WIRES_BYTES (TRIPWIRE_WIRES * sizeof(Wire))

typedef struct WireUse {
	uint64_t cgroup_id;
	uint64_t pages; /* at the latest tripwire_each_charged() */
} WireUse;

struct Tripwire {
	struct tripwire_bpf *bpf;
	TripwireHook hook;
	struct ring_buffer *ring;
	Wire *wires;
	uint64_t taken[TRIPWIRE_WIRES / 64];
	WireUse *uses;
	size_t n_uses;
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

static int attach(Tripwire *t)
{
	void *wires;
	int r;

	t->bpf = tripwire_bpf__open();
	if (!t->bpf)
		return negative_errno();
	bpf_program__set_autoload(t->bpf->progs.count_charge, t->hook == HOOK_CHARGE);
	bpf_program__set_autoload(t->bpf->progs.count_allocation, t->hook == HOOK_ALLOCATION);
	r = tripwire_bpf__load(t->bpf);
	if (r < 0)
		return r;
	wires = mmap(NULL, WIRES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_map__fd(t->bpf->maps.wires), 0);
	if (wires == MAP_FAILED)
		return negative_errno();
	t->wires = wires;
	t->ring = ring_buffer__new(bpf_map__fd(t->bpf->maps.trips), on_trip, t, NULL);
	if (!t->ring)
		return negative_errno();
	return tripwire_bpf__attach(t->bpf);
}

/* A hook can attach and yet count nothing, if the kernel has come to charge memory another way. */
static int try_out(Tripwire *t, uint64_t root_id)
{
	size_t page = (size_t)getpagesize(), size = TRIAL_PAGES * page;
	volatile char *memory;
	Wire *wire;
	int r = tripwire_add(t, root_id, &wire);

	if (r < 0)
		return r;
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return negative_errno();
	for (size_t offset = 0; offset < size; offset += page)
		memory[offset] = 1;
	munmap((void *)memory, size);
	r = wire_charged(wire) >= size / 2 ? 0 : -ENODATA;
	tripwire_remove(t, root_id, wire);
	return r;
}

int tripwire_new(int root_fd, TripHandler handler, void *userdata, Tripwire **ret)
{
	struct stat root;
	int r = 0;

	if (fstat(root_fd, &root) < 0)
		return negative_errno();
	for (TripwireHook hook = HOOK_CHARGE; hook <= HOOK_ALLOCATION; hook++) {
		_cleanup_(tripwire_freep) Tripwire *t = malloc(sizeof(Tripwire));

		if (!t)
			return -ENOMEM;
		*t = (Tripwire){ .hook = hook, .handler = handler, .userdata = userdata };
		r = attach(t);
		if (r >= 0)
			r = try_out(t, root.st_ino);
		if (r >= 0) {
			*ret = TAKE_PTR(t);
			return 0;
		}
	}
	return r;
}

void tripwire_free(Tripwire *t)
{
	if (!t)
		return;
	ring_buffer__free(t->ring);
	if (t->wires)
		munmap(t->wires, WIRES_BYTES);
	tripwire_bpf__destroy(t->bpf);
	free(t->uses);
	free(t);
}

TripwireHook tripwire_hook(const Tripwire *t)
{
	return t->hook;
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

void tripwire_each_charged(Tripwire *t, TripHandler visit)
{
	for (size_t i = 0; i < t->n_uses; i++) {
		uint64_t pages = __atomic_load_n(&t->wires[i].pages, __ATOMIC_RELAXED);

		if (pages == t->uses[i].pages)
			continue;
		t->uses[i].pages = pages;
		visit(t->uses[i].cgroup_id, t->userdata);
	}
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
	if (index >= t->n_uses) {
		WireUse *larger = reallocarray(t->uses, t->n_uses + 64, sizeof(WireUse));

		if (!larger)
			return -ENOMEM;
		memset(larger + t->n_uses, 0, 64 * sizeof(WireUse));
		t->uses = larger;
		t->n_uses += 64;
	}

	t->uses[index] = (WireUse){ .cgroup_id = cgroup_id };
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
