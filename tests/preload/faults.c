/*
 * Preloaded into memgovd, to make it die or fail at a chosen point. A test writes "KIND N" to the
 * file named by $MEMGOV_FAULT, and the file is removed when the fault strikes.
 *
 *   crash N   SIGKILL just before (N even) or after (N odd) the N/2th step of an action or its undo
 *   fail N    the Nth allocation or system call from now on fails
 *   block 0   writes to memory.reclaim block until the file is removed or a signal comes
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macro.h"

#define REAL(name)                                                                                 \
	({                                                                                         \
		static void *real;                                                                 \
		(__typeof__(&(name)))(real ? real : (real = dlsym(RTLD_NEXT, #name)));             \
	})

/* The steps of one action are on several threads. */
static _Atomic long n_steps;
static _Thread_local long n_calls;
static const char *fault_path;

/* Before this, a sanitizer that is still starting may call malloc(), and cannot be called back. */
__attribute__((constructor)) static void start(void)
{
	fault_path = getenv("MEMGOV_FAULT");
}

/* With bare system calls, since this runs inside malloc(). */
static long armed_number(const char *kind)
{
	const char *rest;
	long fd = syscall(SYS_openat, AT_FDCWD, fault_path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd >= 0) {
		syscall(SYS_read, fd, text, sizeof(text) - 1);
		syscall(SYS_close, fd);
	} else {
		n_steps = n_calls = 0;
	}
	rest = startswith(text, kind);
	return rest ? strtol(rest, NULL, 10) : -1;
}

static bool strikes(const char *kind)
{
	int saved = errno;
	long number = fault_path ? armed_number(kind) : -1;
	bool now = number >= 0 && (streq(kind, "crash") ? n_steps++ : n_calls++) == number;

	if (now)
		syscall(SYS_unlinkat, AT_FDCWD, fault_path, 0);
	errno = now ? ENOMEM : saved;
	return now;
}

static bool is_about(int fd, const char *suffix)
{
	char link[32], path[4096] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && endswith(path, suffix);
}

static void step(bool is_step)
{
	if (is_step && strikes("crash"))
		raise(SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */

ssize_t write(int fd, const void *data, size_t size)
{
	bool reclaims = is_about(fd, "/memory.reclaim");
	bool is_step = reclaims || is_about(fd, "/cgroup.freeze") || is_about(fd, "/memory.high") ||
		       is_about(fd, "/cgroup.kill");
	ssize_t result;

	while (reclaims && armed_number("block") >= 0)
		if (usleep(20000) < 0)
			return -1;
	if (fd > STDERR_FILENO && strikes("fail"))
		return -1;
	step(is_step);
	result = REAL(write)(fd, data, size);
	step(is_step);
	return result;
}

#define RECORD_STEP(name, parameters, arguments)                                                   \
	int name parameters                                                                        \
	{                                                                                          \
		bool is_step = is_about(fd, "/records/undo");                                      \
		int result;                                                                        \
                                                                                                   \
		step(is_step);                                                                     \
		result = REAL(name) arguments;                                                     \
		step(is_step);                                                                     \
		return result;                                                                     \
	}

RECORD_STEP(renameat, (int fd, const char *from, int to_fd, const char *to), (fd, from, to_fd, to))
RECORD_STEP(unlinkat, (int fd, const char *name, int flags), (fd, name, flags))

#define FALLIBLE(type, name, failure, real, parameters, arguments)                                 \
	type name parameters                                                                       \
	{                                                                                          \
		return strikes("fail") ? (failure) : (real)arguments;                              \
	}
#define CALL(type, name, parameters, arguments)                                                    \
	FALLIBLE(type, name, -1, REAL(name), parameters, arguments)

FALLIBLE(void *, malloc, NULL, REAL(malloc), (size_t size), (size))
FALLIBLE(void *, calloc, NULL, REAL(calloc), (size_t count, size_t size), (count, size))
FALLIBLE(void *, realloc, NULL, REAL(realloc), (void *old, size_t size), (old, size))
FALLIBLE(void *, mmap, MAP_FAILED, REAL(mmap64),
	 (void *at, size_t size, int protection, int flags, int fd, off_t offset),
	 (at, size, protection, flags, fd, offset))
FALLIBLE(ssize_t, pread, -1, REAL(pread64), (int fd, void *data, size_t size, off_t at),
	 (fd, data, size, at))
FALLIBLE(ssize_t, pwrite, -1, REAL(pwrite64), (int fd, const void *data, size_t size, off_t at),
	 (fd, data, size, at))
FALLIBLE(int, fstat, -1, REAL(fstat64), (int fd, struct stat *st), (fd, (struct stat64 *)st))
CALL(ssize_t, getrandom, (void *data, size_t size, unsigned flags), (data, size, flags))
CALL(ssize_t, send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
CALL(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
CALL(int, mknodat, (int fd, const char *name, mode_t mode, dev_t dev), (fd, name, mode, dev))
CALL(int, fchmod, (int fd, mode_t mode), (fd, mode))
CALL(int, inotify_add_watch, (int fd, const char *path, uint32_t mask), (fd, path, mask))

int epoll_ctl(int fd, int operation, int other, struct epoll_event *event)
{
	return operation == EPOLL_CTL_ADD && strikes("fail")
		       ? -1
		       : REAL(epoll_ctl)(fd, operation, other, event);
}

int openat(int fd, const char *name, int flags, ...)
{
	va_list arguments;
	mode_t mode;

	va_start(arguments, flags);
	mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return strikes("fail") ? -1 : REAL(openat64)(fd, name, flags, mode);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
