/*
 * One moment under a limit of 1000 MiB, set by hand, for testing the rules of core/enforce one at a
 * time. There a step is 1 MiB, jobs are stopped at 950 and one may go to 980, and what was stopped
 * goes on 7.8 lower.
 */
#pragma once

#include "core/enforce/survey.h"
#include "tests/sim/world.h"

/* So that a Part can begin with its size, and name only the rest. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* A service, or with a size a command. Sizes are in MiB, and times in seconds before now. */
typedef struct Part {
	uint64_t mib, size;
	uint64_t rate;  /* it has just taken a step, at this many MiB a second */
	uint64_t usual; /* it breathes up to this */
	double rested;  /* it grew until then */
	double age, held, timeout;
	Restraint restraint;
	Denial denial, spared;
	Nature nature;
	bool busy, old, repeatable;
	const char *path;
} Part;

typedef struct Scene {
	World *w;
	Governor *g;
	Limit *limit;
	Sample *sample; /* the limit's */
	Job *jobs[8];
	Survey survey;
} Scene;

/* keys are those of the limit's group. Its usage is that of the parts. */
Scene *scene_new(const char *keys, const Part *parts, size_t n_parts);
void scene_free(Scene *s);
DEFINE_CLEANUP(Scene *, scene_free)
#define SCENE(s, keys, ...)                                                                        \
	const Part s##_parts[] = { __VA_ARGS__ };                                                  \
	_cleanup_(scene_freep) Scene *(s) = scene_new(keys, s##_parts, ELEMENTSOF(s##_parts))

void scene_use(Scene *s, uint64_t mib);
usec_t scene_ago(const Scene *s, double seconds);
/* Takes a survey, and puts its jobs in order. */
Survey *scene_survey(Scene *s);
void scene_review(Scene *s);

#define PAUSE "Enforce=pause\n"
#define PAUSED(why) .restraint = RESTRAINT_PAUSE, .denial = DENIAL_##why
#define PARKED .restraint = RESTRAINT_PARK, .denial = DENIAL_FULL
#define CLAMPED .restraint = RESTRAINT_CLAMP, .denial = DENIAL_ROOM
#define FINITE .nature = NATURE_FINITE
#define SERVICE .nature = NATURE_SERVICE
#define assert_mib(bytes, mib) assert_int_equal((int64_t)(bytes) / (int64_t)MIB, mib)
/* Runs the body once for each of count variants. */
#define WAYS(way, count) for (int(way) = 0; (way) < (count); (way)++)
