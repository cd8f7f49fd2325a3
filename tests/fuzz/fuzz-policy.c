/* A policy file, from its bytes to matching. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(policy_freep) Policy *policy = NULL;
	GroupRules group;

	scratch_open();
	scratch_write("a.conf", data, size);
	if (policy_files_read((const char *[]){ scratch_path(), NULL }, &problems, &files) < 0 ||
	    policy_build(files, NULL, 4, &problems, &policy) < 0) {
		if (problems.count == 0)
			abort();
		return 0;
	}
	policy_rules(policy)->match(policy_rules(policy), "/ingest.slice/a.service", &group);
	if (!policy_rules(policy)->match(policy_rules(policy), "/", &group) || group.weight == 0)
		abort();
	return 0;
}
