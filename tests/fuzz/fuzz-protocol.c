/* Bytes on both sockets. A newline in the input stands for the NUL that ends a message. */
#include "base/file.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server.h"
#include "tests/fuzz/harness.h"
#include "wire/protocol.h"

#define TURNS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *bytes = malloc(size + 1);
	_cleanup_(manager_freep) Manager *m = (scratch_open(), harmless_daemon_new(false));
	_cleanup_(stream_close) Stream public = { .fd = -1 }, admin = { .fd = -1 };

	if (!m || stream_connect(&public, scratch_path(), PUBLIC_SOCKET, 0) < 0 ||
	    stream_connect(&admin, scratch_path(), ADMIN_SOCKET, 0) < 0)
		abort();
	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)(data[i] == '\n' ? 0 : data[i]);
	send(public.fd, bytes, size, MSG_NOSIGNAL);
	send(admin.fd, bytes, size, MSG_NOSIGNAL);
	for (int i = 0; i < TURNS && sd_event_run(m->event, 0) > 0; i++)
		continue;
	return 0;
}
