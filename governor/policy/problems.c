/* The list of problems, and the edit distance behind "did you mean". */
#include "policy/problems.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "core/rules.h"

/* Words are compared up to this length, which no valid name exceeds. */
#define WORD_MAX (RULES_NAME_MAX + 1)

void problems_clear(Problems *problems)
{
	FOREACH_ARRAY(line, problems->lines, problems->count)
		free(*line);
	free(problems->lines);
	*problems = (Problems){ 0 };
}

int problems_add(Problems *problems, const char *origin, const char *format, ...)
{
	_cleanup_free_ char *whole = NULL;
	char message[512] = "there are more problems from here on";
	char **lines, *line;
	va_list arguments;

	if (problems->count > POLICY_PROBLEMS_MAX)
		return -EINVAL;
	if (problems->count < POLICY_PROBLEMS_MAX) {
		va_start(arguments, format);
		vsnprintf(message, sizeof(message), format, arguments);
		va_end(arguments);
	}

	lines = reallocarray(problems->lines, problems->count + 1, sizeof(*lines));
	if (!lines)
		return -ENOMEM;
	problems->lines = lines;
	if (asprintf(&line, "%s: %s", origin, message) < 0)
		return -ENOMEM;
	whole = line;
	line = text_escape(whole);
	if (!line)
		return -ENOMEM;
	lines[problems->count++] = line;
	return -EINVAL;
}

/* Levenshtein's, with one row of the table at a time. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, WORD_MAX), b_length = strnlen(b, WORD_MAX);
	size_t row[WORD_MAX + 1];

	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t diagonal = row[0];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			bool same = tolower((unsigned char)a[i - 1]) ==
				    tolower((unsigned char)b[j - 1]);
			size_t cost = min_u64(diagonal + !same, min_u64(row[j], row[j - 1]) + 1);

			diagonal = row[j];
			row[j] = cost;
		}
	}
	return row[b_length];
}

void nearest_offer(Nearest *nearest, const char *candidate)
{
	size_t distance = edit_distance(nearest->word, candidate);

	if (!nearest->best || distance < nearest->distance) {
		nearest->best = candidate;
		nearest->distance = distance;
	}
}
