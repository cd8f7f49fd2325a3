/*
 * Keeps room for workloads to finish, as the banker's algorithm does. The active ones are put in an
 * order in which each could reach its likely peak with what those before it give back. Each may
 * then grow only by what those before it can spare, so the first is never held up by the others.
 */
#pragma once

#include "core/enforce/ladder.h"

/* Sorts ladder->order, and sets need_bytes and slack_bytes of each contender in it. */
void banker_allot(Ladder *ladder);
