/* Exponential backoff with jitter. */
#include "core/plans/backoff.h"

#include "base/macro.h"
#include "base/random.h"

void backoff_fail(Backoff *backoff, int error, uint64_t *random_state, usec_t now)
{
	usec_t delay = clamp_u64(2 * backoff->delay, BACKOFF_FIRST_USEC, BACKOFF_MAX_USEC);

	/* Trying again soon would only add to the shortage. */
	if (error == -ENOMEM)
		delay = BACKOFF_MAX_USEC;
	backoff->delay = delay;
	backoff->until = now + delay - random_between(random_state, 0, delay / 4);
}
