/* A merge sort for lists. */
#include "base/list.h"

/* NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of the length. */
void list_sort(List *head, bool (*goes_before)(const List *a, const List *b))
{
	List back = { 0 }, *middle = head, *place;

	if (head->next == head->prev)
		return;
	for (List *fast = head->next; fast != head && fast->next != head; fast = fast->next->next)
		middle = middle->next;
	while (middle->next != head)
		list_append(&back, middle->next);
	list_sort(head, goes_before);
	list_sort(&back, goes_before);
	for (place = head->next; !list_is_empty(&back);)
		if (place == head || goes_before(back.next, place))
			list_append(place, back.next);
		else
			place = place->next;
}
