/* Who holds the memory under a limit. */
#pragma once

#include "daemon/sense/tree.h"

#define BLAME_MAX 3

typedef struct Blame {
	const Node *nodes[BLAME_MAX]; /* largest first */
	uint64_t bytes[BLAME_MAX];
	size_t count;
} Blame;

/* Reads cgroups, so never from an event hook. Names workloads rather than the slices around them.
 */
Blame blame_find(const Limit *limit);
/* Lists node as holding at least this much, in place of whatever is listed of it or below it. */
void blame_include(Blame *blame, const Node *node, uint64_t bytes);
/* "/a.slice/x.service (300M), /a.slice/y.service (12M)" */
void blame_format(const Blame *blame, char *text, size_t size);
