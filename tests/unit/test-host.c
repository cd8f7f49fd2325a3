/* The parsers of the kernel's files. */
#include "host/cgroup.h"
#include "host/memory.h"
#include "tests/unit/testing.h"

TEST(usage_leaves_out_cache_and_reclaimable_slab)
{
	static const char stat[] =
		"anon 300\nfile 700\nshmem 100\nfrom_the_future 1\ninactive_anon 150\n"
		"active_anon 250\ninactive_file 400\nactive_file 200\nslab_reclaimable 50\n";
	Sample sample = { 0 };

	assert_int_equal(memory_parse_stat(stat, 1100, &sample), 0);
	assert_int_equal(sample.usage_bytes, 450);
	assert_int_equal(sample.swappable_bytes, 400);
	assert_int_equal(memory_parse_stat(stat, 600, &sample), 0);
	assert_int_equal(sample.usage_bytes, 0);
	assert_int_equal(memory_parse_stat("anon 1\n", 1, &sample), -ENODATA);
}

TEST(the_host_uses_what_is_not_available)
{
	Sample sample = { 0 };

	assert_int_equal(
		memory_parse_meminfo("MemTotal:  1000 kB\nMemFree: 100 kB\nMemAvailable: 600 kB\n"
				     "Active(anon): 10 kB\nInactive(anon): 20 kB\n",
				     &sample),
		0);
	assert_int_equal(sample.limit_bytes, 1000 * KIB);
	assert_int_equal(sample.usage_bytes, 400 * KIB);
}

TEST(zram_is_not_swap)
{
	assert_int_equal(
		memory_parse_swaps(
			"Filename\tType\tSize\tUsed\tPriority\n/dev/zram0  partition\t900\t0\t100\n"
			"/swap\\040file  file\t500\t100\t-2\n"),
		400 * KIB);
}

TEST(zfs_can_give_back_all_but_its_minimum)
{
	static const char arcstats[] = "9 1 0x01 147 39984 5 7\nname    type data\n"
				       "c       4    9000\nc_min   4    1000\nc_max   4    9900\n"
				       "size    4    8000\ndata_size 4  7000\n";

	assert_int_equal(memory_parse_arcstats(arcstats), 7000);
	assert_int_equal(memory_parse_arcstats("c_min 4 1000\nsize 4 10\n"), 0);
	assert_int_equal(memory_parse_arcstats("size 4 8000\n"), 0);
}

TEST(only_reclaim_for_the_whole_host_is_a_hit_of_its_limit)
{
	HostEvents events;

	assert_int_equal(memory_parse_vmstat("allocstall_normal 2\nallocstall_movable 3\n"
					     "pgscan_file 900\npageoutrun 10\noom_kill 1\n",
					     &events),
			 0);
	assert_int_equal(events.hits, 15);
	assert_int_equal(events.oom_kills, 1);
}

TEST(stall_is_the_total_of_some)
{
	usec_t stall;

	assert_int_equal(memory_parse_pressure("some avg10=1.00 avg60=0.00 avg300=0.00 total=42\n"
					       "full avg10=0.00 avg60=0.00 avg300=0.00 total=7\n",
					       &stall),
			 0);
	assert_int_equal(stall, 42);
}

TEST(a_process_is_known_by_its_v2_line)
{
	char path[16];

	assert_int_equal(cgroup_path_parse("10:memory:/old\n0::/a b\n", path, sizeof(path)), 0);
	assert_string_equal(path, "/a b");
	assert_int_equal(cgroup_path_parse("10:memory:/old\n", path, sizeof(path)), -ENODATA);
	assert_int_equal(cgroup_path_parse("0::/much/too/long/for/it\n", path, sizeof(path)),
			 -ENAMETOOLONG);
}

RUN_TESTS(T(usage_leaves_out_cache_and_reclaimable_slab), T(the_host_uses_what_is_not_available),
	  T(zram_is_not_swap), T(zfs_can_give_back_all_but_its_minimum),
	  T(only_reclaim_for_the_whole_host_is_a_hit_of_its_limit), T(stall_is_the_total_of_some),
	  T(a_process_is_known_by_its_v2_line))
