/*
 * Taking part in drains. The Join call stays open and brings requests to flush; the answers go on
 * other connections. `drained` must never be wrongly true, so when in doubt this fails.
 */
#include "base/text.h"
#include "client/cancel.h"
#include "client/client.h"
#include "wire/protocol.h"

struct memgov_participant {
	Channel channel;
	json_t *join;              /* NULL once it has left */
	char id[TOKEN_LENGTH + 1]; /* empty while it is not joined */
	json_t *flush_asked;       /* a request that the user has not seen */
	json_t *flush_seen;        /* the one that an acknowledgement answers */
	bool must_announce;        /* the daemon may believe that it holds no work */
};

DEFINE_CLEANUP(memgov_participant *, memgov_participant_free)

static void forget_membership(memgov_participant *p)
{
	p->id[0] = '\0';
	json_decref(TAKE_PTR(p->flush_asked));
	json_decref(TAKE_PTR(p->flush_seen));
}

static int take_reply(memgov_participant *p, json_t *reply)
{
	const char *id = json_string_value(json_object_get(reply, "participant"));
	json_t *flush = json_object_get(reply, "flush");

	if (!id || strlen(id) != TOKEN_LENGTH)
		return -EPROTO;
	memcpy(p->id, id, sizeof(p->id));
	/* So that a restarted daemon can tell this participant from a newcomer. */
	if (parameters_set_label(json_object_get(p->join, "parameters"), "previous", id) < 0)
		return -ENOMEM;
	if (json_is_integer(flush)) {
		json_decref(p->flush_asked);
		p->flush_asked = json_incref(flush);
	}
	return 1;
}

static int participant_step(memgov_participant *p)
{
	Channel *channel = &p->channel;
	int r;

	if (!p->join)
		return -ESHUTDOWN;
	do {
		_cleanup_json_ json_t *reply = NULL;

		r = channel_step(channel, &reply);
		if (r > 0)
			r = take_reply(p, reply);
		if (!channel->call)
			channel_retry(channel, json_incref(p->join));
		if (!channel->answered)
			forget_membership(p);
	} while (r > 0);
	return r;
}

/* Keeps the descriptor readable for a request that came in during another call. */
static int finish(memgov_participant *p, int r)
{
	p->channel.alarm_at = p->flush_asked ? 0 : USEC_INFINITY;
	channel_update_fd(&p->channel);
	p->channel.alarm_at = USEC_INFINITY;
	return r;
}

static int await_membership(memgov_participant *p, usec_t deadline, memgov_cancel *cancel)
{
	int r = cancel_is_triggered(cancel) ? -ECANCELED : 0;

	while (r == 0 && (r = participant_step(p)) == 0 && !p->id[0])
		r = channel_sleep(&p->channel, deadline, cancel);
	return r;
}

static int call_once(memgov_participant *p, const char *method, json_t *parameters, usec_t deadline,
		     memgov_cancel *cancel)
{
	Channel channel;
	int r;

	channel_init(&channel, p->channel.endpoint);
	r = channel_call(&channel, call_new(method, parameters), deadline, cancel, NULL);
	channel_end(&channel);
	return r;
}

/* For a call that holds whichever daemon hears it: after a restart, joins and calls again. */
static int call_as_member(memgov_participant *p, const char *method, uint64_t timeout_usec,
			  memgov_cancel *cancel)
{
	usec_t deadline = deadline_after(timeout_usec);

	for (;;) {
		int r = await_membership(p, deadline, cancel);

		if (r < 0)
			return r;
		r = call_once(p, method, json_pack("{s:s}", "participant", p->id), deadline,
			      cancel);
		if (r != -ESTALE)
			return r;
		channel_retry(&p->channel, json_incref(p->join));
		forget_membership(p);
	}
}

int memgov_participant_join(memgov *client, const char *name, uint64_t timeout_usec,
			    memgov_cancel *cancel, memgov_participant **ret)
{
	_cleanup_(memgov_participant_freep) memgov_participant *p = calloc(1, sizeof(*p));
	int r;

	if (!p)
		return -ENOMEM;
	channel_init(&p->channel, &client->endpoint);
	p->join = call_new_flagged("Join", "more", json_object());
	r = channel_begin(&p->channel, json_incref(p->join));
	if (r < 0)
		return r;
	r = parameters_set_label(json_object_get(p->join, "parameters"), "name", name);
	if (r < 0)
		return r;
	r = await_membership(p, deadline_after(timeout_usec), cancel);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(p);
	return 0;
}

void memgov_participant_free(memgov_participant *participant)
{
	if (!participant)
		return;
	channel_done(&participant->channel);
	forget_membership(participant);
	json_decref(participant->join);
	free(participant);
}

int memgov_participant_get_fd(memgov_participant *participant)
{
	return finish(participant, channel_get_fd(&participant->channel));
}

int memgov_participant_poll(memgov_participant *participant, uint64_t timeout_usec,
			    memgov_cancel *cancel)
{
	usec_t deadline = deadline_after(timeout_usec);
	int r = cancel_is_triggered(cancel) ? -ECANCELED : 0;

	while (r == 0) {
		r = participant_step(participant);
		if (participant->flush_asked) {
			json_decref(participant->flush_seen);
			participant->flush_seen = TAKE_PTR(participant->flush_asked);
			participant->must_announce = true;
			r = 1;
		} else if (r == 0 || r == -ENOTCONN) {
			r = channel_sleep(&participant->channel, deadline, cancel);
		}
	}
	return finish(participant, r == -ETIMEDOUT ? 0 : r);
}

int memgov_participant_acknowledge(memgov_participant *participant, const char *failure,
				   uint64_t timeout_usec, memgov_cancel *cancel)
{
	char printable[256];

	if (!participant->flush_seen)
		return -ESTALE;
	/* Cut short rather than refused: a failure must get through. */
	text_escape_into(printable, sizeof(printable), failure && *failure ? failure : "failed");
	return call_once(participant, "Acknowledge",
			 json_pack("{s:s,s:O,s:s*}", "participant", participant->id, "flush",
				   participant->flush_seen, "failure", failure ? printable : NULL),
			 deadline_after(timeout_usec), cancel);
}

int memgov_participant_begin_work(memgov_participant *participant, uint64_t timeout_usec,
				  memgov_cancel *cancel)
{
	int r;

	if (!participant->join)
		return -ESHUTDOWN;
	if (!participant->must_announce)
		return 0;
	r = call_as_member(participant, "BeginWork", timeout_usec, cancel);
	if (r == 0) {
		/* What was flushed for that request does not cover the input about to be taken. */
		json_decref(TAKE_PTR(participant->flush_seen));
		participant->must_announce = false;
	}
	return finish(participant, r);
}

int memgov_participant_leave(memgov_participant *participant, uint64_t timeout_usec,
			     memgov_cancel *cancel)
{
	int r;

	/* A Leave that times out may still have been heard. */
	participant->must_announce = true;
	r = call_as_member(participant, "Leave", timeout_usec, cancel);
	if (r == 0) {
		channel_end(&participant->channel);
		forget_membership(participant);
		json_decref(TAKE_PTR(participant->join));
	}
	return finish(participant, r);
}
