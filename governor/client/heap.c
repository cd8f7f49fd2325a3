/* Reported heaps. The heap lasts as long as its connection, so a slow answer must not close that.
 */
#include "client/cancel.h"
#include "client/client.h"

#define UNANSWERED_MAX 64

struct memgov_heap {
	Channel channel;
	unsigned unanswered;
	bool closed;
};

int memgov_heap_new(memgov *client, memgov_heap **ret)
{
	memgov_heap *heap = calloc(1, sizeof(*heap));

	if (!heap)
		return -ENOMEM;
	channel_init(&heap->channel, &client->endpoint);
	*ret = heap;
	return 0;
}

void memgov_heap_free(memgov_heap *heap)
{
	if (heap)
		channel_done(&heap->channel);
	free(heap);
}

static int take_answers(memgov_heap *heap)
{
	while (heap->unanswered > 0) {
		_cleanup_json_ json_t *reply = NULL;
		const char *gate;
		int r = channel_receive(&heap->channel, &reply);

		if (r < 0) {
			channel_disconnect(&heap->channel);
			heap->unanswered = 0;
			heap->closed = false;
		}
		if (r <= 0)
			return r;
		gate = json_string_value(json_object_get(reply, "gate"));
		heap->closed = gate && streq(gate, "closed");
		heap->unanswered--;
	}
	return 0;
}

int memgov_heap_report(memgov_heap *heap, uint64_t used_bytes, uint64_t limit_bytes,
		       uint64_t timeout_usec, memgov_cancel *cancel)
{
	usec_t deadline = deadline_after(timeout_usec);
	_cleanup_json_ json_t *call = NULL;
	unsigned losses = heap->channel.losses;
	int r;

	if (limit_bytes == 0 || limit_bytes > INT64_MAX || used_bytes > INT64_MAX)
		return -EINVAL;
	if (cancel_is_triggered(cancel))
		return -ECANCELED;
	r = take_answers(heap);
	if (r < 0 && r != -ENOTCONN)
		return r;
	if (heap->unanswered >= UNANSWERED_MAX)
		return -EAGAIN;

	call = call_new("ReportHeap", json_pack("{s:I,s:I}", "used_bytes", (json_int_t)used_bytes,
						"limit_bytes", (json_int_t)limit_bytes));
	r = channel_post(&heap->channel, call);
	if (heap->channel.losses != losses) {
		heap->unanswered = 0;
		heap->closed = false;
	}
	if (r < 0)
		return r;
	heap->unanswered++;
	while (r == 0 && heap->unanswered > 0) {
		r = channel_sleep(&heap->channel, deadline, cancel);
		if (r == 0)
			r = take_answers(heap);
	}
	return r < 0 && r != -ETIMEDOUT ? r : heap->closed;
}
