/* Moving another process's memory to swap and back. It takes CAP_SYS_NICE and CAP_SYS_PTRACE. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/*
 * Writes out, or reads in, all of its private memory, in address order: far faster than the faults
 * of a running program would. It blocks, and gives -EINTR soon after *stop is set.
 */
int process_page(pid_t pid, bool out, const atomic_bool *stop);
