/*
 * libmemgov: wait for memory instead of being killed for it. See libmemgov(3).
 *
 * Functions that return int give a negative errno on failure, and write their outputs only on
 * success. The library starts no thread, logs nothing and calls nothing back.
 *
 * Any number of threads may share a memgov and a memgov_cancel. Every other object is for one
 * thread at a time, and must be freed before its memgov. The _free functions accept NULL.
 *
 * A function that can wait takes a timeout, which may be 0 or MEMGOV_FOREVER, and a memgov_cancel,
 * which may be NULL. Signals do not end a wait unless their handler cancels it. Such a function
 * can fail with:
 *
 *   -ECANCELED  the memgov_cancel was triggered
 *   -ENOTCONN   the daemon has been out of reach, or hung, for the connect timeout
 *   -EDQUOT     the caller's group is at one of the daemon's caps
 *   -EPROTO     the daemon and the library did not understand each other
 *
 * A _get_fd function returns a descriptor for an event loop. It stays the same through restarts of
 * the daemon, and belongs to the object: do not read or close it. Whenever it is readable, call
 * the object's _poll function with a timeout of 0.
 */
#ifndef MEMGOV_H
#define MEMGOV_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MEMGOV_FOREVER UINT64_MAX

typedef struct memgov memgov;
typedef struct memgov_cancel memgov_cancel;
typedef struct memgov_watch memgov_watch;
typedef struct memgov_permit memgov_permit;
typedef struct memgov_heap memgov_heap;
typedef struct memgov_participant memgov_participant;

/*
 * Connects only when it is first used, so it succeeds without a daemon. A NULL runtime_dir means
 * $MEMGOV_RUNTIME_DIR or else /run/memgov. A process that moves to another cgroup needs a new one.
 */
int memgov_new(const char *runtime_dir, memgov **ret);
void memgov_free(memgov *client);
/* How long calls keep trying to reach the daemon. The default is 30 seconds. */
void memgov_set_connect_timeout(memgov *client, uint64_t timeout_usec);

/* Cancellation. Once triggered, it ends every wait that is given it, until it is reset. */

int memgov_cancel_new(memgov_cancel **ret);
void memgov_cancel_free(memgov_cancel *cancel);
/* Safe in a signal handler. */
void memgov_cancel_trigger(memgov_cancel *cancel);
void memgov_cancel_reset(memgov_cancel *cancel);

/* The gate: whether the caller should take on more work. */

/*
 * 1 or 0; it cannot fail. An open gate costs a few loads from memory, and every few seconds a look
 * at whether its file is still there. The first call asks the daemon where the gate is, and waits
 * up to a second for that. Without a daemon the gate is open, and a closed one opens 5 seconds
 * after the daemon's last sign of life.
 */
int memgov_gate_is_closed(memgov *client);
/* 0 once the gate is open, or -ETIMEDOUT. */
int memgov_gate_wait(memgov *client, uint64_t timeout_usec, memgov_cancel *cancel);
/* A number that changes whenever the caller is asked to free memory. As cheap as a check. */
uint32_t memgov_gate_get_trims(memgov *client);

/* A watch: the gate and requests to free memory, as events. It reconnects for as long as it lives.
 */

#define MEMGOV_EVENT_GATE 1        /* the gate has changed, or is known for the first time */
#define MEMGOV_EVENT_TRIM 2        /* free what memory you can */
#define MEMGOV_EVENT_UNREACHABLE 4 /* no daemon for the connect timeout, so the gate is open */

int memgov_watch_new(memgov *client, memgov_watch **ret);
void memgov_watch_free(memgov_watch *watch);
int memgov_watch_get_fd(memgov_watch *watch);
/* The events since the last call, or 0 at the timeout. */
int memgov_watch_poll(memgov_watch *watch, uint64_t timeout_usec, memgov_cancel *cancel);
/* The gate as of the last poll. */
int memgov_watch_is_closed(const memgov_watch *watch);
/* Why it is closed, or why the daemon is out of reach, or "". Valid until the next poll. */
const char *memgov_watch_get_reason(const memgov_watch *watch);

/*
 * A permit: leave to run one memory-hungry task. Describe it once, then acquire and release it as
 * often as needed. A held permit survives a restart of the daemon, and ends with its holder.
 */

#define MEMGOV_PERMIT_CATCH_UP 1 /* the task frees memory, so no gate or cordon holds it */
#define MEMGOV_PERMIT_LEARN 2    /* reserve what tasks of this name needed before */

/* A NULL pool means "parser". Names have at most 255 bytes, or give -ENAMETOOLONG. */
int memgov_permit_new(memgov *client, const char *pool, memgov_permit **ret);
/* Releases it first. */
void memgov_permit_free(memgov_permit *permit);

/* These apply from the next request on. NULL removes a setting. */
int memgov_permit_set_lane(memgov_permit *permit, const char *lane);
int memgov_permit_set_name(memgov_permit *permit, const char *name);
/* The default is the pool's Reserve=. With MEMGOV_PERMIT_LEARN, this is the least to reserve. */
int memgov_permit_set_bytes(memgov_permit *permit, uint64_t bytes);
int memgov_permit_set_flags(memgov_permit *permit, unsigned flags);
/* Borrows the permit with this id, inside which the caller runs, unless it is lent already. */
int memgov_permit_set_outer(memgov_permit *permit, const char *id);

/*
 * 0 once the permit is held. On failure the request is withdrawn:
 *
 *   -ETIMEDOUT  its turn did not come in time
 *   -ENOENT     there is no such pool
 *   -EFBIG      the size can never fit
 *   -EALREADY   it is held already, and stays so
 *
 * A timeout of 0 never queues, but waits up to 5 seconds for the daemon's yes or no.
 */
int memgov_permit_acquire(memgov_permit *permit, uint64_t timeout_usec, memgov_cancel *cancel);
/*
 * Queues the request unless it is queued. Returns 1 if the permit is held, or 0 at the timeout with
 * the request still in its place. Otherwise it fails as memgov_permit_acquire() does.
 */
int memgov_permit_poll(memgov_permit *permit, uint64_t timeout_usec, memgov_cancel *cancel);
/* Readable only while a request is queued. */
int memgov_permit_get_fd(memgov_permit *permit);
/* Why it waits or was refused, as a line for people, or "". Valid until the next call. */
const char *memgov_permit_get_reason(const memgov_permit *permit);

/* Gives the permit back, or withdraws the request, or does nothing. */
void memgov_permit_release(memgov_permit *permit);

/* While it is not held, these give NULL, 0 or -ENOLCK. */
const char *memgov_permit_get_id(const memgov_permit *permit);
uint64_t memgov_permit_get_reserved_bytes(const memgov_permit *permit);
int memgov_permit_is_borrowed(const memgov_permit *permit);
/* How much of the reservation is in use, so that it is not counted twice. Never waits. */
int memgov_permit_report_use(memgov_permit *permit, uint64_t used_bytes);
/* What the next release teaches the daemon about a task with MEMGOV_PERMIT_LEARN. */
int memgov_permit_set_outcome(memgov_permit *permit, uint64_t peak_bytes, int oom_killed);
/*
 * A new close-on-exec descriptor, which the caller must close. Any process that has it keeps the
 * permit alive should the holder die. A release ends the permit regardless.
 */
int memgov_permit_dup_hold_fd(memgov_permit *permit);

/*
 * A heap that the kernel cannot see filling up. It is a limit for the caller's cgroup for 10
 * seconds after each report, so keep reporting while the gate is closed.
 */

int memgov_heap_new(memgov *client, memgov_heap **ret);
void memgov_heap_free(memgov_heap *heap);
/*
 * Returns 1 if the gate is closed, else 0. At the timeout the report stays on its way, and the
 * result is the daemon's last answer. -ENOTCONN comes at once, and -EAGAIN if 64 reports are
 * unanswered: report again later.
 */
int memgov_heap_report(memgov_heap *heap, uint64_t used_bytes, uint64_t limit_bytes,
		       uint64_t timeout_usec, memgov_cancel *cancel);

/*
 * A participant: a workload that buffers work, and whose group is not drained until it has flushed.
 * It joins again by itself after a restart of the daemon. Waits fail with -ETIMEDOUT.
 */

/* name may be NULL. */
int memgov_participant_join(memgov *client, const char *name, uint64_t timeout_usec,
			    memgov_cancel *cancel, memgov_participant **ret);
/* Unless it has left or acknowledged, it counts as lost, and its group cannot be drained. */
void memgov_participant_free(memgov_participant *participant);
int memgov_participant_get_fd(memgov_participant *participant);
/* 1 when it is asked to flush and then to acknowledge, or 0 at the timeout. */
int memgov_participant_poll(memgov_participant *participant, uint64_t timeout_usec,
			    memgov_cancel *cancel);
/*
 * Answers the request that the last poll returned. failure is NULL, or says why work remains.
 * -ESTALE means that the request no longer stands, and needs no answer.
 */
int memgov_participant_acknowledge(memgov_participant *participant, const char *failure,
				   uint64_t timeout_usec, memgov_cancel *cancel);
/*
 * Call this before taking any input, and take it only on success. -EBUSY while the group is
 * cordoned. It costs nothing unless a flush has been requested since it last succeeded.
 */
int memgov_participant_begin_work(memgov_participant *participant, uint64_t timeout_usec,
				  memgov_cancel *cancel);
/* Says that it holds no work and will take none. Afterwards it can only be freed. */
int memgov_participant_leave(memgov_participant *participant, uint64_t timeout_usec,
			     memgov_cancel *cancel);

#ifdef __cplusplus
}
#endif

#endif
