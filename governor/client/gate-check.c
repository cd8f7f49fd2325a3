/* Checking the gate, and waiting for it to open. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cancel.h"
#include "client/slot.h"

#define FIRST_ANSWER_USEC USEC_PER_SEC
/* Nothing wakes a sleeper when the daemon dies, so it looks at the heartbeat this often. */
#define HEARTBEAT_CHECK_USEC USEC_PER_SEC

DEFINE_CLEANUP(memgov_watch *, memgov_watch_free)

/*
 * Even time() would triple the cost of a check, so a thread that checks many times a second leaves
 * it out of most. One more than the most is a prime, so that none of several handles is passed
 * over.
 */
#define SKIPS_MAX 60
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	unsigned left, allowed;
	time_t second;
} skips;

/* Out of line, so that the open case needs no stack frame. */
__attribute__((noinline)) static int check_slowly(memgov *client)
{
	time_t now = time(NULL);

	skips.allowed =
		now == skips.second ? (unsigned)min_u64(2 * skips.allowed + 1, SKIPS_MAX) : 0;
	skips.left = skips.allowed;
	skips.second = now;
	return slot_read(client, FIRST_ANSWER_USEC) == GATE_READS_CLOSED;
}

int memgov_gate_is_closed(memgov *client)
{
	if (atomic_load_explicit(&client_slot(client)->gate, memory_order_relaxed) != SLOT_OPEN ||
	    skips.left == 0)
		return check_slowly(client);
	skips.left--;
	return 0;
}

uint32_t memgov_gate_get_trims(memgov *client)
{
	(void)memgov_gate_is_closed(client);
	return atomic_load_explicit(&client_slot(client)->trims, memory_order_relaxed);
}

static void sleep_on_slot(memgov *client, usec_t timeout_usec)
{
	struct timespec timeout = timespec_from_usec(timeout_usec);

	syscall(SYS_futex, &client_slot(client)->gate, FUTEX_WAIT, SLOT_CLOSED, &timeout, NULL, 0);
}

/* A futex cannot be polled beside the cancellation, so a watch brings the wake-up instead. */
static int sleep_on_watch(memgov *client, memgov_watch **watch, usec_t timeout_usec,
			  memgov_cancel *cancel)
{
	int r = *watch ? 0 : memgov_watch_new(client, watch);

	if (r >= 0)
		r = memgov_watch_poll(*watch, timeout_usec, cancel);
	/* The watch keeps trying. Meanwhile the slot still tells when the gate opens. */
	return r == -EDQUOT || r == -EMFILE || r == -ENFILE ? 0 : r;
}

int memgov_gate_wait(memgov *client, uint64_t timeout_usec, memgov_cancel *cancel)
{
	_cleanup_(memgov_watch_freep) memgov_watch *watch = NULL;
	usec_t deadline;

	if (cancel_is_triggered(cancel))
		return -ECANCELED;
	if (!memgov_gate_is_closed(client))
		return 0;
	deadline = deadline_after(timeout_usec);
	do {
		usec_t slice = min_u64(sub_sat(deadline, clock_now()), HEARTBEAT_CHECK_USEC);
		int r = 0;

		if (slice == 0)
			return -ETIMEDOUT;
		if (cancel)
			r = sleep_on_watch(client, &watch, slice, cancel);
		else
			sleep_on_slot(client, slice);
		if (r < 0)
			return r;
	} while (memgov_gate_is_closed(client));
	return 0;
}
