/* The server reads through descriptions of its own, since make changes the flags of its ends. */
#include "ctl/work/token-pipe.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"

#define FIFO_NAME "/tokens"
/* Above the descriptors that shell scripts name. */
#define INHERITED_FD_MIN 10

static int open_own(const char *path)
{
	int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? negative_errno() : fd;
}

static int open_fifo(TokenPipe *tokens)
{
	const char *base = getenv("TMPDIR");
	const char *path = tokens->auth + strlen("fifo:");

	/* MAKEFLAGS is split at blanks. */
	if (!base || *base != '/' || strpbrk(base, " \t\\") || strlen(base) > PATH_MAX / 2)
		base = "/tmp";
	snprintf(tokens->folder, sizeof(tokens->folder), "%s/memgov-jobserver.XXXXXX", base);
	if (!mkdtemp(tokens->folder)) {
		tokens->folder[0] = '\0';
		return negative_errno();
	}
	snprintf(tokens->auth, sizeof(tokens->auth), "fifo:%s" FIFO_NAME, tokens->folder);
	if (mkfifo(path, 0600) < 0)
		return negative_errno();
	return tokens->offer_fd = open_own(path);
}

/* Returns the server's description. The build inherits the given end. */
static int open_pipe(int end, int *ret_inherited)
{
	char path[32];
	int ends[2], r;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return negative_errno();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	*ret_inherited = fcntl(ends[end], F_DUPFD, INHERITED_FD_MIN);
	r = *ret_inherited < 0 ? negative_errno() : open_own(path);
	closep(&ends[0]);
	closep(&ends[1]);
	return r;
}

int token_pipe_open(TokenPipe *tokens, bool fifo)
{
	*tokens = (TokenPipe){ -1, -1, { -1, -1 }, "", "" };
	if (fifo)
		return open_fifo(tokens);
	tokens->offer_fd = open_pipe(0, &tokens->inherited_fds[0]);
	if (tokens->offer_fd < 0)
		return tokens->offer_fd;
	tokens->return_fd = open_pipe(1, &tokens->inherited_fds[1]);
	snprintf(tokens->auth, sizeof(tokens->auth), "%d,%d", tokens->inherited_fds[0],
		 tokens->inherited_fds[1]);
	return tokens->return_fd;
}

void token_pipe_close(TokenPipe *tokens)
{
	closep(&tokens->offer_fd);
	closep(&tokens->return_fd);
	closep(&tokens->inherited_fds[0]);
	closep(&tokens->inherited_fds[1]);
	if (tokens->folder[0]) {
		unlink(tokens->auth + strlen("fifo:"));
		rmdir(tokens->folder);
	}
}

bool token_pipe_offer(const TokenPipe *tokens)
{
	return write(tokens->offer_fd, "+", 1) == 1;
}

size_t token_pipe_count(const TokenPipe *tokens)
{
	int count;

	return ioctl(tokens->offer_fd, FIONREAD, &count) < 0 ? 0 : (size_t)count;
}

size_t token_pipe_drain(int fd)
{
	char bytes[65536];
	ssize_t count = read(fd, bytes, sizeof(bytes));

	return count < 0 ? 0 : (size_t)count;
}
