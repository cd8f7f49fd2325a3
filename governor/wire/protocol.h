/* Where the daemon is found, and the limits that both ends of a connection rely on. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#define RUNTIME_DIR_DEFAULT "/run/memgov"
#define RUNTIME_DIR_VARIABLE "MEMGOV_RUNTIME_DIR"

/* Relative to the runtime directory. */
#define PUBLIC_DIR "public"
#define PUBLIC_SOCKET PUBLIC_DIR "/io.memgov"
#define ADMIN_SOCKET "io.memgov.Admin"

/* The longest call on each socket, and the deepest nesting of its JSON. */
#define PUBLIC_CALL_MAX 8192
#define ADMIN_CALL_MAX 65536
#define CALL_DEPTH_MAX 16

/* The most rows in a reply of ListRuns or ListEvents. */
#define VIEW_PAGE_MAX 2000

/* A caller that waits in Admit hears from the daemon at least this often. */
#define ADMIT_REPEAT_USEC UINT64_C(5000000)

/*
 * Before the daemon stops a holder's job, it says why in the mode of the permit's FIFO. The holder
 * can read that at once, even if the daemon has since died or hung.
 */
#define FIFO_MODE 0622
#define FIFO_MODE_REQUEUED 0722
#define FIFO_MODE_KILLED 0632

/* Permits, participants, slots and FIFOs are named by 128 random bits, in hexadecimal. */
#define TOKEN_LENGTH 32

static inline const char *runtime_dir_from_environment(void)
{
	const char *dir = secure_getenv(RUNTIME_DIR_VARIABLE);

	return dir && *dir ? dir : RUNTIME_DIR_DEFAULT;
}
