/* The pipe through which a build takes tokens and gives them back. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct TokenPipe {
	int offer_fd;  /* tokens are written here, and read back if nobody takes them */
	int return_fd; /* used tokens come back here; -1 with a FIFO, where they mix with offers */
	int inherited_fds[2];
	char folder[PATH_MAX], auth[PATH_MAX + 16]; /* auth: for --jobserver-auth= */
} TokenPipe;

/* On failure too, it has to be closed. */
int token_pipe_open(TokenPipe *tokens, bool fifo);
void token_pipe_close(TokenPipe *tokens);

bool token_pipe_offer(const TokenPipe *tokens);
/* How many tokens could be taken now. */
size_t token_pipe_count(const TokenPipe *tokens);
/* Empties one of its descriptors, and returns how many tokens that held. */
size_t token_pipe_drain(int fd);
