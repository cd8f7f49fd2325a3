/* Names that cannot be guessed. */
#pragma once

#include <stdio.h>
#include <sys/random.h>

#include "base/macro.h"
#include "wire/protocol.h"

typedef struct Token {
	char text[TOKEN_LENGTH + 1];
} Token;

static inline int token_new(Token *ret)
{
	uint64_t bits[2];

	if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
		return negative_errno();
	snprintf(ret->text, sizeof(ret->text), "%016jx%016jx", (uintmax_t)bits[0],
		 (uintmax_t)bits[1]);
	return 0;
}

/* False unless text is one, which also makes it safe as a file's name. */
static inline bool token_parse(const char *text, Token *ret)
{
	if (!text || strspn(text, "0123456789abcdef") != TOKEN_LENGTH || text[TOKEN_LENGTH])
		return false;
	memcpy(ret->text, text, sizeof(ret->text));
	return true;
}
