/* Draws one status on the terminal, for top. */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* Call after initscr(). */
void screen_init(void);
/* Adds each limit's usage to history, an object of arrays by id, and forgets those that are gone.
 */
void history_update(json_t **history, const json_t *status);
/* trouble is NULL, or why the status is out of date. Returns the offset scrolled to, kept within
 * what there is. */
int screen_draw(const json_t *status, const json_t *history, const char *trouble, int offset);
