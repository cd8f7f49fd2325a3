libmemgov(3)

# NAME

libmemgov - wait for memory instead of being killed for it

# SYNOPSIS

*#include <memgov.h>*

Build with *pkg-config --cflags --libs memgov*. The header gives each function's
full contract.

# DESCRIPTION

Functions return a negative errno on failure. The library starts no thread, logs
nothing and calls nothing back, and it reconnects by itself. Threads may share a
client and a cancellation. Every other object is for one thread at a time.

Each wait takes a timeout in microseconds, which may be 0 or *MEMGOV_FOREVER*,
and a cancellation, which may be NULL. For an event loop, get an object's
descriptor, and poll the object with a timeout of 0 whenever that is readable.

## Client

*memgov_new*, *memgov_free* and *memgov_set_connect_timeout*. It connects when
first used, and keeps trying for 30 seconds.

## Cancellation

*memgov_cancel_new*, *memgov_cancel_free*, *memgov_cancel_reset*, and
*memgov_cancel_trigger*, which is safe in a signal handler.

## Gate

*memgov_gate_is_closed* costs a few loads from memory while the gate is open,
and every few seconds a look at whether its file is still there. Do not
check it for work that frees memory or that has its permit.
*memgov_gate_wait* blocks until it opens. *memgov_gate_get_trims* changes
whenever the caller is asked to free memory. Without a daemon the gate is open.

For the same as events: *memgov_watch_new*, *memgov_watch_free*,
*memgov_watch_get_fd*, *memgov_watch_poll*, *memgov_watch_is_closed* and
*memgov_watch_get_reason*.

## Permits

Make one with *memgov_permit_new*, and describe it with
*memgov_permit_set_lane*, *memgov_permit_set_name*, *memgov_permit_set_bytes*,
*memgov_permit_set_flags* and *memgov_permit_set_outer*.

Take it with *memgov_permit_acquire*, or with *memgov_permit_poll* and
*memgov_permit_get_fd*. *memgov_permit_get_reason* says why it waits.

While it is held there are *memgov_permit_report_use*,
*memgov_permit_set_outcome*, *memgov_permit_get_id*,
*memgov_permit_get_reserved_bytes*, *memgov_permit_is_borrowed* and
*memgov_permit_dup_hold_fd*. It ends with *memgov_permit_release*,
*memgov_permit_free* or its holder, and outlasts a restart of the daemon.

## Heaps

*memgov_heap_new*, *memgov_heap_report* and *memgov_heap_free*. A report counts
for 10 seconds.

## Drains

After *memgov_participant_join*, call *memgov_participant_begin_work* before
taking input. When *memgov_participant_poll* says so, flush and call
*memgov_participant_acknowledge*. End with *memgov_participant_leave* and
*memgov_participant_free*. The descriptor is *memgov_participant_get_fd*.

# ERRORS

*ETIMEDOUT* and *ECANCELED* end a wait. *ENOTCONN*: the daemon is out of reach.
*ENOENT*: there is no such pool. *EFBIG*: the size can never fit. *EBUSY*: the
group is cordoned. *EDQUOT*: the group is at one of the daemon's caps.

# EXAMPLE

```
memgov *client;
memgov_permit *permit;

if (memgov_new(NULL, &client) < 0 || memgov_permit_new(client, NULL, &permit) < 0)
	return -1;
memgov_permit_set_bytes(permit, 200 << 20);
if (memgov_permit_acquire(permit, MEMGOV_FOREVER, NULL) == 0)
	parse(batch);
memgov_permit_free(permit);
memgov_free(client);
```

# SEE ALSO

*memgovd*(8), *memgovctl*(1), *memgov.conf*(5)
