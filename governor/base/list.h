/*
 * An intrusive circular list. A List is both a head and the link inside an item. All zeros is a
 * valid empty head and a valid unlinked link, so structures from calloc() need no set-up.
 */
#pragma once

#include "base/macro.h"

typedef struct List {
	struct List *next, *prev;
} List;

static inline bool list_is_empty(const List *head)
{
	return !head->next || head->next == head;
}

static inline bool list_is_linked(const List *link)
{
	return link->next != NULL;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(List *link)
{
	if (!link->next)
		return;
	link->next->prev = link->prev;
	link->prev->next = link->next;
	link->next = link->prev = NULL;
}

/* Puts link at the back, taking it out of the list it was in. Given an item, goes before it. */
static inline void list_append(List *head, List *link)
{
	list_remove(link);
	if (!head->prev)
		head->next = head->prev = head;
	link->next = head;
	link->prev = head->prev;
	head->prev->next = link;
	head->prev = link;
}

/* Stable, and allocates nothing, as qsort() may. */
void list_sort(List *head, bool (*goes_before)(const List *a, const List *b));

static inline void *list_item(const List *head, const List *link, size_t offset)
{
	return link && link != head ? (char *)link - offset : NULL;
}

/* Each is NULL at the end of the list. */
#define LIST_FIRST_ITEM(head, type, member)                                                        \
	((type *)list_item((head), (head)->next, offsetof(type, member)))
#define LIST_NEXT_ITEM(head, item, type, member)                                                   \
	((type *)list_item((head), (item)->member.next, offsetof(type, member)))

/* Declares item. The body may remove or free item, but no other. */
#define LIST_FOREACH(type, item, head, member)                                                     \
	for (__typeof__(type) *(item) = LIST_FIRST_ITEM(head, type, member), *item##_next;         \
	     (item) && (item##_next = LIST_NEXT_ITEM(head, item, type, member), true);             \
	     (item) = item##_next)
