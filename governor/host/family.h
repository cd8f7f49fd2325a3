/* A process and those below it, as /proc shows them. Any that go while it looks are left out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Process {
	pid_t pid, parent;
	size_t end; /* those below it follow it in the family, up to this index */
	char name[16];
	char state;  /* as in ps(1) */
	bool forked; /* it still runs its parent's program, and so shares pages with it */
	bool dying;  /* it has been killed, or is exiting */
	unsigned n_threads;
	dev_t terminal;     /* or 0 */
	uint64_t cpu_ticks; /* its own, and those of the children that it has collected */
	uint64_t started_ticks, resident_pages;
} Process;

/* All zeros is empty. It holds at most 8,192 processes. */
typedef struct Family {
	Process *processes;
	size_t count, capacity;
} Family;

/* Returns whether it exists. */
bool process_read(pid_t pid, Process *ret);
/* Whether this very process, and not another with its number, has yet to exit. */
bool process_is_alive(const Process *process);
/* A process whose first thread has ended shows its memory only through another. */
pid_t process_living_thread(const Process *process);
/* The started_ticks of a process that starts now. */
uint64_t process_ticks_now(void);

/* A process whose first thread has ended is shown as a zombie while its other threads run. */
static inline bool process_has_exited(const Process *process)
{
	return process->state == 'Z' && process->n_threads <= 1;
}

typedef bool (*FamilyFilter)(pid_t pid, const void *userdata);

/* Root comes first. A process for which leave_out() is true is left out with those below it. */
void family_read(Family *family, pid_t root, FamilyFilter leave_out, const void *userdata);
void family_done(Family *family);
/* Signals root and everything below it. */
void family_signal(pid_t root, int signal);

/* A file of /proc/PID, terminated. Returns whether there was anything to read. */
bool proc_read(pid_t pid, const char *file, char *text, size_t size);
/* Its arguments, cut at 64 KiB, in one allocation. NULL if it has none. */
char **proc_read_arguments(pid_t pid);
/* The bytes that the caller's own take in its memory, or 0. */
size_t proc_own_arguments_length(void);

int proc_open_pidfd(pid_t pid);
/*
 * The wait() status of someone else's child that has ended. Before Linux 6.15 that is lost once the
 * parent has collected it, which gives -ENODATA.
 */
int proc_read_exit_status(pid_t pid, int pidfd);
