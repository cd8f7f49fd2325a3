/* The pipe through which a build takes tokens and gives them back. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Tokens are offered in one pipe, which has a name unless that cannot be. A tool that opens it by
 * name puts them back there. One that inherits descriptors returns them through a second pipe.
 */
typedef struct TokenPipe {
	int offer_fd, return_fd; /* the server's own */
	int make_fds[2];         /* inherited; make hides these from most of its recipes */
	int cargo_fds[2];        /* the same again, which it does not know to hide */
	char path[PATH_MAX];     /* empty if it has no name */
	size_t n_issued;         /* on offer, or taken by the build */
} TokenPipe;

/* On failure too, it has to be closed. */
int token_pipe_open(TokenPipe *tokens, bool named);
void token_pipe_close(TokenPipe *tokens);

/* Takes in what has come back, and returns how many are on offer. Forged tokens are dropped. */
size_t token_pipe_collect(TokenPipe *tokens);
bool token_pipe_offer(TokenPipe *tokens);
/* Takes back up to count of those on offer. */
void token_pipe_withdraw(TokenPipe *tokens, size_t count);
