/* Checks an open gate a million times where any system call but read, write and exit is fatal. */
#include <linux/seccomp.h>
#include <memgov.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	memgov *client;
	int closed = 0;

	if (memgov_new(NULL, &client) < 0 || memgov_gate_is_closed(client) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) < 0)
		return EXIT_FAILURE;
	for (int i = 0; i < 1000000; i++)
		closed |= memgov_gate_is_closed(client);
	return (int)syscall(SYS_exit, closed);
}
