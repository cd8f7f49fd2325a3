/* From the kernel's counters to usage: what reclaim cannot take back. */
#include "host/memory.h"

#include <fcntl.h>

#include "base/file.h"
#include "host/fields.h"

/* memory.stat and /proc/meminfo are under 2 KiB, and /proc/vmstat about 4 KiB. */
#define TEXT_MAX 8192

/* A file that is absent leaves *value alone and gives 0; otherwise 1. */
static int read_number(int dir_fd, const char *name, uint64_t *value)
{
	char text[32];
	ssize_t r;

	r = file_read_text_at(dir_fd, name, text, sizeof(text));
	if (r == -ENOENT)
		return 0;
	if (r >= 0)
		r = field_parse_number(text, value);
	return r < 0 ? (int)r : 1;
}

int memory_read_settings(int dir_fd, MemorySettings *ret)
{
	MemorySettings settings = MEMORY_SETTINGS_NONE;
	uint64_t min = 0, low = 0, writeback = 1;
	int r;

	r = read_number(dir_fd, "memory.max", &settings.max_bytes);
	settings.present = r > 0;
	if (settings.present) {
		r = read_number(dir_fd, "memory.high", &settings.high_bytes);
		if (r >= 0)
			r = read_number(dir_fd, "memory.swap.max", &settings.swap_max_bytes);
		if (r >= 0)
			r = read_number(dir_fd, "memory.zswap.writeback", &writeback);
		if (r >= 0)
			r = read_number(dir_fd, "memory.min", &min);
		if (r >= 0)
			r = read_number(dir_fd, "memory.low", &low);
	}
	if (r < 0)
		return r;

	if (!writeback)
		settings.swap_max_bytes = 0;
	settings.protected_bytes = max_u64(min, low);
	*ret = settings;
	return 0;
}

bool memory_is_setting(const char *file)
{
	static const char *const names[] = {
		"memory.max", "memory.high", "memory.swap.max",
		"memory.min", "memory.low",  "memory.zswap.writeback"
	};

	FOREACH_ARRAY(name, names, ELEMENTSOF(names))
		if (streq(file, *name))
			return true;
	return false;
}

int memory_read_oom_kills(int dir_fd, uint64_t *ret)
{
	char text[512];
	ssize_t r = file_read_text_at(dir_fd, "memory.events", text, sizeof(text));

	return r < 0 ? (int)r : field_get(text, "oom_kill", ret);
}

int memory_read_swap_used(int dir_fd, uint64_t *bytes)
{
	return read_number(dir_fd, "memory.swap.current", bytes);
}

int memory_read_swap_room(int dir_fd, const MemorySettings *settings, uint64_t *ret_bytes)
{
	uint64_t used = 0;

	if (settings->swap_max_bytes != BYTES_UNLIMITED && settings->swap_max_bytes != 0) {
		int r = memory_read_swap_used(dir_fd, &used);

		if (r < 0)
			return r;
	}
	*ret_bytes = sub_sat(settings->swap_max_bytes, used);
	return 0;
}

/* Adds up the fields in a list that ends with NULL. */
static int sum_fields(const char *text, const char *const keys[], uint64_t unit, uint64_t *ret)
{
	uint64_t sum = 0;

	for (; *keys; keys++) {
		uint64_t value;
		int r = field_get(text, *keys, &value);

		if (r < 0)
			return r;
		sum = add_sat(sum, value);
	}
	*ret = mul_div(sum, unit, 1);
	return 0;
}

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

int memory_read_hits(int dir_fd, uint64_t *ret)
{
	char text[512];
	ssize_t r = file_read_text_at(dir_fd, "memory.events.local", text, sizeof(text));

	return r < 0 ? (int)r : sum_fields(text, KEYS("high", "max"), 1, ret);
}

/* For lines that not every kernel has. */
static uint64_t field_or_zero(const char *text, const char *key)
{
	uint64_t value;

	return field_get(text, key, &value) < 0 ? 0 : value;
}

static uint64_t parse_refaulted_bytes(const char *text)
{
	return mul_div(field_or_zero(text, "workingset_refault_file"), (uint64_t)getpagesize(), 1);
}

int memory_parse_vmstat(const char *text, HostEvents *ret)
{
	/* Runs of kswapd, and direct reclaim by zone. Reclaim for a cgroup counts as neither. */
	static const char *const hits[] = { "pageoutrun", "allocstall_dma32", "allocstall_normal",
					    "allocstall_movable" };
	HostEvents events = { .refaulted_bytes = parse_refaulted_bytes(text) };
	int r = field_get(text, "oom_kill", &events.oom_kills);

	if (r < 0)
		return r;
	FOREACH_ARRAY(key, hits, ELEMENTSOF(hits))
		events.hits += field_or_zero(text, *key);
	*ret = events;
	return 0;
}

int host_read_events(HostEvents *ret)
{
	char text[TEXT_MAX];
	ssize_t r = file_read_text_at(AT_FDCWD, "/proc/vmstat", text, sizeof(text));

	return r < 0 ? (int)r : memory_parse_vmstat(text, ret);
}

int host_read_oom_kills(uint64_t *ret)
{
	HostEvents events = { 0 };
	int r = host_read_events(&events);

	if (r >= 0)
		*ret = events.oom_kills;
	return r;
}

int memory_parse_stat(const char *text, uint64_t current_bytes, Sample *sample)
{
	uint64_t reclaimable, anonymous;
	int r;

	/* tmpfs is on the anonymous lists, so it counts as usage and as swappable. */
	r = sum_fields(text, KEYS("active_file", "inactive_file", "slab_reclaimable"), 1,
		       &reclaimable);
	if (r >= 0)
		r = sum_fields(text, KEYS("active_anon", "inactive_anon"), 1, &anonymous);
	if (r < 0)
		return r;

	sample->current_bytes = current_bytes;
	sample->usage_bytes = sub_sat(current_bytes, reclaimable);
	sample->swappable_bytes = min_u64(anonymous, sample->usage_bytes);
	sample->swapped_bytes = field_or_zero(text, "swapcached");
	return 0;
}

int memory_parse_meminfo(const char *text, Sample *sample)
{
	uint64_t total, unused, available, anonymous;
	int r;

	r = sum_fields(text, KEYS("MemTotal"), KIB, &total);
	if (r >= 0)
		r = sum_fields(text, KEYS("MemFree"), KIB, &unused);
	if (r >= 0)
		r = sum_fields(text, KEYS("MemAvailable"), KIB, &available);
	if (r >= 0)
		r = sum_fields(text, KEYS("Active(anon)", "Inactive(anon)"), KIB, &anonymous);
	if (r < 0)
		return r;

	sample->limit_bytes = total;
	sample->current_bytes = sub_sat(total, unused);
	sample->usage_bytes = sub_sat(total, available);
	sample->swappable_bytes = min_u64(anonymous, sample->usage_bytes);
	return 0;
}

int memory_parse_pressure(const char *text, usec_t *ret_stall)
{
	const char *some = field_find(text, "some");
	const char *total = some ? strstr(some, "total=") : NULL;

	return total ? field_parse_number(total + strlen("total="), ret_stall) : -ENODATA;
}

static const char *next_word(const char *p)
{
	p += strcspn(p, " \t\n");
	return p + strspn(p, " \t");
}

uint64_t memory_parse_swaps(const char *text)
{
	uint64_t free_kib = 0;

	/* After a heading: name (with its blanks escaped), type, size, used, priority. */
	for (const char *line = text; (line = strchr(line, '\n'));) {
		const char *size_text = next_word(next_word(++line));
		uint64_t size, used;

		if (!startswith(line, "/dev/zram") && !startswith(line, "/zram") &&
		    field_parse_number(size_text, &size) >= 0 &&
		    field_parse_number(next_word(size_text), &used) >= 0)
			free_kib = add_sat(free_kib, sub_sat(size, used));
	}
	return mul_div(free_kib, KIB, 1);
}

/* Each line has a name, a type and a value. */
static int arc_field(const char *text, const char *key, uint64_t *ret)
{
	const char *type = field_find(text, key);

	return type ? field_parse_number(next_word(type), ret) : -ENODATA;
}

uint64_t memory_parse_arcstats(const char *text)
{
	uint64_t size, least;

	if (arc_field(text, "size", &size) < 0 || arc_field(text, "c_min", &least) < 0)
		return 0;
	return sub_sat(size, least);
}

void probe_close(Probe *probe)
{
	closep(&probe->current_fd);
	closep(&probe->stat_fd);
	closep(&probe->pressure_fd);
}

static int read_kept(int *fd, int dir_fd, const char *name, char text[static TEXT_MAX])
{
	ssize_t length;

	if (*fd < 0)
		*fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	if (*fd < 0)
		return negative_errno();
	length = file_pread_text(*fd, text, TEXT_MAX);
	/* Disabling and enabling a controller replaces its files. */
	if (length < 0)
		closep(fd);
	return (int)length;
}

static int read_stall(Probe *probe, int dir_fd, const char *name, usec_t *ret)
{
	char text[TEXT_MAX];
	int r = read_kept(&probe->pressure_fd, dir_fd, name, text);

	/* PSI is off, for the host or for this cgroup. */
	if (r == -ENOENT || r == -EOPNOTSUPP || r == -ENODEV) {
		*ret = 0;
		return 0;
	}
	return r < 0 ? r : memory_parse_pressure(text, ret);
}

int probe_read_cgroup(Probe *probe, int dir_fd, Sample *ret)
{
	char stat[TEXT_MAX], current[TEXT_MAX];
	Sample sample = { .limit_bytes = BYTES_UNLIMITED };
	uint64_t current_bytes;
	int r;

	/* The slow file first, so that the figure that carries growth is the newest. */
	r = read_stall(probe, dir_fd, "memory.pressure", &sample.stall_usec);
	if (r >= 0)
		r = read_kept(&probe->stat_fd, dir_fd, "memory.stat", stat);
	if (r >= 0)
		r = read_kept(&probe->current_fd, dir_fd, "memory.current", current);
	if (r >= 0)
		r = field_parse_number(current, &current_bytes);
	if (r >= 0)
		r = memory_parse_stat(stat, current_bytes, &sample);
	if (r < 0)
		return r;
	probe->refaulted_bytes = parse_refaulted_bytes(stat);
	*ret = sample;
	return 0;
}

/* Swap that cannot be measured, or that the kernel has been told to avoid, is not counted on. */
static uint64_t read_swap_free(Probe *probe, char text[static TEXT_MAX])
{
	uint64_t swappiness = 0;

	read_number(AT_FDCWD, "/proc/sys/vm/swappiness", &swappiness);
	if (swappiness == 0)
		probe->any_swap_free_bytes = 0;
	if (swappiness == 0 || read_kept(&probe->current_fd, AT_FDCWD, "/proc/swaps", text) < 0)
		return 0;
	return memory_parse_swaps(text);
}

int probe_read_host(Probe *probe, Sample *ret, uint64_t *ret_swap_free_bytes)
{
	char text[TEXT_MAX];
	uint64_t swap_free = 0;
	Sample sample = { 0 };
	int r;

	r = read_stall(probe, AT_FDCWD, "/proc/pressure/memory", &sample.stall_usec);
	if (r >= 0)
		r = read_kept(&probe->stat_fd, AT_FDCWD, "/proc/meminfo", text);
	if (r >= 0)
		r = memory_parse_meminfo(text, &sample);
	if (r < 0)
		return r;

	probe->any_swap_free_bytes = field_or_zero(text, "SwapFree") * KIB;
	sample.swapped_bytes = field_or_zero(text, "SwapCached") * KIB;
	if (probe->any_swap_free_bytes > 0)
		swap_free = read_swap_free(probe, text);
	if (file_read_text_at(AT_FDCWD, "/proc/spl/kstat/zfs/arcstats", text, sizeof(text)) > 0) {
		sample.usage_bytes = sub_sat(sample.usage_bytes, memory_parse_arcstats(text));
		sample.swappable_bytes = min_u64(sample.swappable_bytes, sample.usage_bytes);
	}
	*ret = sample;
	*ret_swap_free_bytes = swap_free;
	return 0;
}
