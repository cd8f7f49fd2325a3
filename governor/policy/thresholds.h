/* Thresholds come in pairs, one to close a gate and one to open it, which must agree. */
#pragma once

#include "policy/section.h"

typedef struct ThresholdPair {
	KeyId throttle, resume;
	/* What is wrong with the two, or NULL. */
	const char *(*fault)(const Parsed *throttle, const Parsed *resume);
} ThresholdPair;

extern const ThresholdPair threshold_pairs[2];

/* Judges each pair that the section has a say in, together with what it inherits. */
int thresholds_check(const Policy *policy, const Section *section, Problems *problems);
