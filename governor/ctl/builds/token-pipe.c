/* The server reads through descriptions of its own, since make changes the flags of its ends. */
#include "ctl/builds/token-pipe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

/* Above the descriptors that shell scripts name. */
#define INHERITED_FD_MIN 10
/* What a shell, make and a list of words all take literally. */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-"

/* Always for both, so that no reader sees an end and no writer a broken pipe if the server dies. */
static int reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	fd = open(path, O_RDWR | O_CLOEXEC | flags);
	return fd < 0 ? negative_errno() : fd;
}

static int open_unnamed(void)
{
	int ends[2], fd;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return negative_errno();
	fd = reopen(ends[0], O_NONBLOCK);
	closep(&ends[0]);
	closep(&ends[1]);
	return fd;
}

static int open_named(char path[static PATH_MAX])
{
	const char *variable = getenv("TMPDIR");
	_cleanup_free_ char *base = realpath(variable && *variable ? variable : "/tmp", NULL);
	bool usable = base && !base[strspn(base, PLAIN_CHARACTERS)] && strlen(base) < PATH_MAX / 2;
	uint64_t number;
	int fd;

	/* Digits, since makefiles search all of MAKEFLAGS for letters such as n. */
	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) < 0)
		number = clock_now();
	snprintf(path, PATH_MAX, "%s/memgov-%" PRIu64, usable ? base : "/tmp", number);
	if (mkfifo(path, 0600) < 0) {
		path[0] = '\0';
		return open_unnamed();
	}
	fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

static int open_inherited(const TokenPipe *tokens, int fds[static 2])
{
	for (int i = 0; i < 2; i++) {
		_cleanup_close_ int fd = reopen(i == 0 ? tokens->offer_fd : tokens->return_fd, 0);

		if (fd < 0)
			return fd;
		fds[i] = fcntl(fd, F_DUPFD, INHERITED_FD_MIN);
		if (fds[i] < 0)
			return negative_errno();
	}
	return 0;
}

int token_pipe_open(TokenPipe *tokens, bool named)
{
	int r;

	*tokens = (TokenPipe){ -1, -1, { -1, -1 }, { -1, -1 }, "", 0 };
	tokens->offer_fd = named ? open_named(tokens->path) : open_unnamed();
	if (tokens->offer_fd < 0)
		return tokens->offer_fd;
	tokens->return_fd = open_unnamed();
	if (tokens->return_fd < 0)
		return tokens->return_fd;
	r = open_inherited(tokens, tokens->make_fds);
	return r < 0 ? r : open_inherited(tokens, tokens->cargo_fds);
}

void token_pipe_close(TokenPipe *tokens)
{
	closep(&tokens->offer_fd);
	closep(&tokens->return_fd);
	for (int i = 0; i < 2; i++) {
		closep(&tokens->make_fds[i]);
		closep(&tokens->cargo_fds[i]);
	}
	if (tokens->path[0])
		unlink(tokens->path);
}

static size_t take(int fd, size_t most)
{
	char bytes[4096];
	ssize_t count = most == 0 ? 0 : read(fd, bytes, min_u64(most, sizeof(bytes)));

	return count < 0 ? 0 : (size_t)count;
}

size_t token_pipe_collect(TokenPipe *tokens)
{
	size_t returned = take(tokens->return_fd, SIZE_MAX);
	int count;

	if (ioctl(tokens->offer_fd, FIONREAD, &count) < 0)
		count = 0;
	take(tokens->offer_fd, sub_sat((size_t)count, tokens->n_issued));
	count = (int)min_u64((size_t)count, tokens->n_issued);
	/* Only a token that was taken can come back. */
	tokens->n_issued -= min_u64(returned, tokens->n_issued - (size_t)count);
	return (size_t)count;
}

bool token_pipe_offer(TokenPipe *tokens)
{
	bool written = write(tokens->offer_fd, "+", 1) == 1;

	tokens->n_issued += written;
	return written;
}

void token_pipe_withdraw(TokenPipe *tokens, size_t count)
{
	tokens->n_issued = sub_sat(tokens->n_issued, take(tokens->offer_fd, count));
}
