/* Other processes: who is at the far end of a socket, and signalling one safely. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "host/family.h"

/*
 * The credentials and cgroup path of whoever connected. The path is "/" for a peer that has none,
 * or that our PID namespace hides. -ESRCH if it has exited, since its number may be another's now.
 */
int process_identify_peer(int socket_fd, struct ucred *ret, char *path, size_t path_size);

/* Whether descendant is pid or below it. */
bool process_descends_from(pid_t descendant, pid_t pid);

/*
 * Signals the process if it is in the cgroup at this path and is ready for the signal, which would
 * otherwise kill it. Returns whether it was sent.
 */
int process_signal_if_ready(pid_t pid, const char *cgroup_path, int signal);

/* -ESRCH if it has gone, even if another has its number now. */
int process_signal(const Process *process, int signal);
/* Its controlling terminal, for writes that never block, if it has that as a standard stream. */
int process_open_terminal(const Process *process);
