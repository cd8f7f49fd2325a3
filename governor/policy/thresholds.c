/* The rules that tie two keys together. */
#include "policy/thresholds.h"

static bool shares_in_order(const Parsed *throttle, const Parsed *resume)
{
	return resume->number > 0 && resume->number < throttle->number &&
	       throttle->number < PPM_WHOLE;
}

static const char *usage_fault(const Parsed *throttle, const Parsed *resume)
{
	/* Which of a share and a size is the higher would depend on the limit. */
	if (throttle->is_share != resume->is_share)
		return "write both as shares, or both as free room";
	if (throttle->is_share)
		return shares_in_order(throttle, resume) ? NULL
							 : "need 0 < ResumeAt < ThrottleAt < 100%";
	if (throttle->number == 0 || resume->number <= throttle->number)
		return "ThrottleAt must leave some room free, and ResumeAt more";
	return NULL;
}

static const char *stall_fault(const Parsed *throttle, const Parsed *resume)
{
	if (!throttle->is_share || shares_in_order(throttle, resume))
		return NULL;
	return "need 0 < StallResumeAt < StallThrottleAt < 100%, or StallThrottleAt=off";
}

const ThresholdPair threshold_pairs[2] = {
	{ KEY_THROTTLE_AT, KEY_RESUME_AT, usage_fault },
	{ KEY_STALL_THROTTLE_AT, KEY_STALL_RESUME_AT, stall_fault },
};

static int pair_check(const Policy *policy, const Section *section, const ThresholdPair *pair,
		      Problems *problems)
{
	const Value *throttle = section_value(policy, section, pair->throttle);
	const Value *resume = section_value(policy, section, pair->resume);
	const char *fault = pair->fault(&throttle->parsed, &resume->parsed);
	/* The later of the two is the likelier mistake. */
	bool blame_throttle = throttle->serial > resume->serial;
	const Value *later = blame_throttle ? throttle : resume;
	const Value *earlier = blame_throttle ? resume : throttle;

	if (!fault || (!section->values[pair->throttle] && !section->values[pair->resume]))
		return 0;
	if (section->refused[pair->throttle] || section->refused[pair->resume])
		return 0;
	return problems_add(
		problems, later->origin, "%s=%.64s does not fit %s=%.64s (%.160s) in [%s]: %s",
		policy_keys[blame_throttle ? pair->throttle : pair->resume].name, later->text,
		policy_keys[blame_throttle ? pair->resume : pair->throttle].name, earlier->text,
		earlier->origin, section->title, fault);
}

int thresholds_check(const Policy *policy, const Section *section, Problems *problems)
{
	int r = 0;

	FOREACH_ARRAY(pair, threshold_pairs, ELEMENTSOF(threshold_pairs))
		r = result_merge(r, pair_check(policy, section, pair, problems));
	return r;
}
