/* The text of the kernel's files. */
#include "host/cgroup.h"
#include "host/memory.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)data, size);
	Sample sample = { 0 };
	char path[32];

	if (memory_parse_stat(text, GIB, &sample) >= 0 && sample.usage_bytes > GIB)
		abort();
	if (memory_parse_meminfo(text, &sample) >= 0 && sample.usage_bytes > sample.limit_bytes)
		abort();
	memory_parse_pressure(text, &sample.stall_usec);
	memory_parse_swaps(text);
	memory_parse_arcstats(text);
	memory_parse_vmstat(text, &(HostEvents){ 0 });
	cgroup_path_parse(text, path, sizeof(path));
	return 0;
}
