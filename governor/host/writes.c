/* Each goes through the cgroup's open directory, so none can reach a successor of the same name. */
#include "host/writes.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/units.h"
#include "host/fields.h"

/* While a write lasts, removing the cgroup waits for it with the global cgroup mutex held. */
#define RECLAIM_STEP_BYTES (8 * MIB)
#define FRUITLESS_STEPS_MAX 3

static int read_value(int dir_fd, const char *file, uint64_t *ret)
{
	char text[32];
	ssize_t length = file_read_text_at(dir_fd, file, text, sizeof(text));

	return length < 0 ? (int)length : field_parse_number(text, ret);
}

static int write_value(int dir_fd, const char *file, uint64_t value)
{
	_cleanup_close_ int fd = openat(dir_fd, file, O_WRONLY | O_CLOEXEC);
	Formatted number = value == BYTES_UNLIMITED ? (Formatted){ "max" } : format_u64(value);

	return fd < 0 || write(fd, number.text, strlen(number.text)) < 0 ? negative_errno() : 0;
}

static const char *knob_file(Knob knob)
{
	return knob == KNOB_FREEZE ? "cgroup.freeze" : "memory.high";
}

int knob_read(int dir_fd, Knob knob, uint64_t *ret)
{
	return read_value(dir_fd, knob_file(knob), ret);
}

int knob_write(int dir_fd, Knob knob, uint64_t value)
{
	return write_value(dir_fd, knob_file(knob), value);
}

int cgroup_read_current(int dir_fd, uint64_t *ret_bytes)
{
	return read_value(dir_fd, "memory.current", ret_bytes);
}

int cgroup_take_process(int dir_fd, pid_t pid)
{
	return write_value(dir_fd, "cgroup.procs", (uint64_t)pid);
}

int cgroup_reclaim(int dir_fd, uint64_t target_bytes, const atomic_bool *stop,
		   _Atomic uint64_t *current_bytes)
{
	for (unsigned n_fruitless = 0;;) {
		uint64_t current;
		int r = cgroup_read_current(dir_fd, &current);

		if (r < 0)
			return r;
		*current_bytes = current;
		if (current <= target_bytes)
			return 0;
		if (*stop)
			return -EINTR;
		if (n_fruitless == FRUITLESS_STEPS_MAX)
			return -ENODATA;
		r = write_value(dir_fd, "memory.reclaim",
				min_u64(current - target_bytes, RECLAIM_STEP_BYTES));
		if (r < 0 && r != -EAGAIN && r != -EINTR)
			return r;
		n_fruitless = r == -EAGAIN ? n_fruitless + 1 : 0;
	}
}
