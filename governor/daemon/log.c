/* The journal's socket blocks when journald stalls, so a thread stands between it and the loop. */
#include "daemon/log.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define MESSAGE_MAX 2048
#define ENTRY_MAX 4096
#define FIELDS_MAX 16
#define QUEUE_BYTES (1024 * 1024)
#define LIMIT_BURST 10
#define LIMIT_USEC (10 * USEC_PER_SEC)

/* Fields as NAME=value, each followed by a NUL. */
typedef struct Entry {
	char data[ENTRY_MAX];
	size_t size;
} Entry;

static int queue[2] = { -1, -1 };
static pthread_t writer;
static atomic_uint_fast64_t dropped;

static void *write_to_journal(void *userdata)
{
	char data[ENTRY_MAX];
	ssize_t size;

	while ((size = TEMP_FAILURE_RETRY(recv(queue[1], data, sizeof(data), 0))) > 0) {
		struct iovec fields[FIELDS_MAX];
		int count = 0;

		for (char *p = data; p < data + size && count < FIELDS_MAX; p += strlen(p) + 1)
			fields[count++] = (struct iovec){ p, strlen(p) };
		if (sd_journal_sendv(fields, count) < 0)
			dropped++;
	}
	return NULL;
}

static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char own[64];
	struct stat st;

	if (!stream || fstat(STDERR_FILENO, &st) < 0)
		return false;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return streq(stream, own);
}

void log_open(void)
{
	if (!stderr_is_journal() ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, queue) < 0)
		return;
	setsockopt(queue[0], SOL_SOCKET, SO_SNDBUF, &(int){ QUEUE_BYTES }, sizeof(int));
	if (pthread_create(&writer, NULL, write_to_journal, NULL) != 0) {
		closep(&queue[0]);
		closep(&queue[1]);
	}
}

void log_close(void)
{
	if (queue[0] < 0)
		return;
	closep(&queue[0]);
	pthread_join(writer, NULL);
	closep(&queue[1]);
}

uint64_t log_dropped(void)
{
	return dropped;
}

static void entry_add(Entry *entry, const char *name, const char *value)
{
	char *p = entry->data + entry->size;
	size_t room = sizeof(entry->data) - entry->size, prefix = strlen(name) + 1;

	if (!value || room <= prefix)
		return;
	snprintf(p, room, "%s=", name);
	text_escape_into(p + prefix, room - prefix, value);
	entry->size += strlen(p) + 1;
}

static bool send_to_journal(int priority, const char *message, const LogField *fields)
{
	Entry entry = { .size = 0 };

	entry_add(&entry, "PRIORITY", (char[]){ (char)('0' + priority), '\0' });
	entry_add(&entry, "SYSLOG_IDENTIFIER", "memgovd");
	entry_add(&entry, "MESSAGE", message);
	for (; fields && fields->name; fields++)
		entry_add(&entry, fields->name, fields->value);
	return send(queue[0], entry.data, entry.size, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static bool send_to_stderr(int priority, const char *message)
{
	const char *level = priority <= LOG_ERR       ? "error: "
			    : priority == LOG_WARNING ? "warning: "
						      : "";
	char line[MESSAGE_MAX];
	size_t length = (size_t)snprintf(line, sizeof(line), "memgovd: %s", level);

	text_escape_into(line + length, sizeof(line) - length, message);
	length = strlen(line);
	line[length++] = '\n';
	return poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0 &&
	       write(STDERR_FILENO, line, length) >= 0;
}

int log_full(int priority, int error, const LogField *fields, const char *format, ...)
{
	char message[MESSAGE_MAX];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	length = strlen(message);
	if (error < 0)
		snprintf(message + length, sizeof(message) - length, ": %s", strerror(-error));

	if (!(queue[0] >= 0 ? send_to_journal(priority, message, fields)
			    : send_to_stderr(priority, message)))
		dropped++;
	return error;
}

bool log_limit_allows(LogLimit *limit)
{
	usec_t now = clock_now();

	if (now - limit->since >= LIMIT_USEC)
		*limit = (LogLimit){ .since = now };
	if (limit->count == LIMIT_BURST) {
		dropped++;
		return false;
	}
	limit->count++;
	return true;
}
