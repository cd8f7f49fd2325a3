/* Makes one call on the workloads' socket and prints the reply. usage: call METHOD [PARAMETERS] */
#include <poll.h>
#include <stdio.h>

#include "wire/protocol.h"
#include "wire/stream.h"

int main(int argc, char *argv[])
{
	_cleanup_json_ json_t *reply = NULL, *call = NULL;
	_cleanup_(stream_close) Stream stream = { .fd = -1 };
	int r = stream_connect(&stream, runtime_dir_from_environment(), PUBLIC_SOCKET, 1 << 20);

	call = json_pack("{s:s s:o}", "method", argv[1], "parameters",
			 json_loads(argc > 2 ? argv[2] : "{}", 0, NULL));
	if (r >= 0)
		r = stream_send(&stream, call);
	while (r == 0 && poll(&(struct pollfd){ .fd = stream.fd, .events = POLLIN }, 1, -1) > 0)
		r = stream_receive(&stream, &reply);
	return r <= 0 || json_dumpf(reply, stdout, 0) < 0 || puts("") < 0;
}
