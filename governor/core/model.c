/* The names of things in the model. */
#include "core/model.h"

static const char *const result_names[] = {
	[RESULT_UNKNOWN] = "unknown", [RESULT_SUCCESS] = "success",
	[RESULT_FAILED] = "failed",   [RESULT_OOM_KILLED] = "oom-killed",
	[RESULT_KILLED] = "killed",   [RESULT_REQUEUED] = "requeued",
};

const char *result_name(Result result)
{
	return result_names[result];
}

int result_from_name(const char *name)
{
	for (size_t result = 0; result < ELEMENTSOF(result_names); result++)
		if (streq(name, result_names[result]))
			return (int)result;
	return -EINVAL;
}

const char *job_kind_name(JobKind kind)
{
	static const char *const names[] = {
		[JOB_PERMIT] = "permit",
		[JOB_COMMAND] = "command",
		[JOB_STEP] = "step",
		[JOB_CGROUP] = "cgroup",
	};

	return names[kind];
}
