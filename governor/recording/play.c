/* Reads a recording once to learn how long each permit was held, and once more to play it. */
#include "recording/playback.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TIME_MAX_USEC (UINT64_C(1) << 52)

typedef int (*Visit)(Playback *p, const char *kind, usec_t time, const json_t *entry);

/* Where the core wants a sample that was never taken, the last one has to do. */
static void dispatch(Playback *p)
{
	for (Node *node; (node = governor_dispatch(p->g, p->now));) {
		Sample last = node->sample;

		governor_sample(p->g, node, node->sample_failed ? NULL : &last, p->now);
	}
}

static void release_until(Playback *p, usec_t time)
{
	for (Part *part; (part = LIST_FIRST_ITEM(&p->releases, Part, in_releases)) &&
			 part->release_at <= time;) {
		p->now = max_u64(p->now, part->release_at);
		governor_end_job(p->g, part->job, part->has_outcome ? &part->outcome : NULL,
				 p->now);
		dispatch(p);
	}
}

static int play(Playback *p, const char *kind, usec_t time, const json_t *entry)
{
	bool is_decision = streq(kind, "grant") || streq(kind, "gate") || streq(kind, "held") ||
			   streq(kind, "paused") || streq(kind, "stop");
	int r;

	if (!is_decision) {
		if (TAKE_PTR(p->wants_sample) && !(streq(kind, "sample") && time == p->now))
			dispatch(p);
		release_until(p, time);
	}
	p->now = time;
	r = playback_apply(p, kind, entry);
	/* Another policy can have something to grant where the recorded one had nothing. */
	if (r >= 0 && p->other && p->started)
		dispatch(p);
	return r < 0 ? r : p->error;
}

static Result result_in(const json_t *entry)
{
	int result = result_from_name(entry_text(entry, "result") ?: "");

	if (result >= 0)
		return result;
	return entry_flag(entry, "oom_killed") ? RESULT_OOM_KILLED : RESULT_SUCCESS;
}

static int survey(Playback *p, const char *kind, usec_t time, const json_t *entry)
{
	Part *part;
	int r;

	if (streq(kind, "start"))
		p->start = time;
	p->end = max_u64(p->end, time);
	if (!streq(kind, "grant") && !streq(kind, "end"))
		return 0;
	r = part_ensure(p, entry_number(entry, "id"), &part);
	if (r >= 0 && streq(kind, "grant")) {
		part->fate.granted_at[SIDE_RECORDED] = time;
	} else if (r >= 0) {
		part->fate.left_at = time;
		part->has_outcome = json_object_get(entry, "peak_bytes");
		part->outcome = (Outcome){ entry_number(entry, "peak_bytes"), result_in(entry) };
	}
	return r;
}

static int visit_line(Playback *p, const char *line, bool first, Visit visit)
{
	json_auto_t *entry = json_loads(startswith(line, BYTE_ORDER_MARK) ?: line, 0, NULL);
	const char *kind = json_string_value(json_object_get(entry, "e"));
	usec_t time = entry_number(entry, "t");

	if (!kind || time > TIME_MAX_USEC || first != streq(kind, RECORDING_KIND))
		return -EBADMSG;
	if (first)
		return entry_number(entry, "version") == RECORDING_VERSION ? 0 : -EPROTONOSUPPORT;
	return visit(p, kind, max_u64(time, 1), entry);
}

static int read_through(Playback *p, FILE *file, char *line, Visit visit, size_t *number)
{
	int r = fseek(file, 0, SEEK_SET) < 0 ? negative_errno() : 0;

	for (*number = 0; r >= 0 && fgets(line, RECORDING_LINE_MAX, file);) {
		++*number;
		if (line[strspn(line, " \t\r\n")] == '\0' && *number > 1)
			continue;
		r = visit_line(p, line, *number == 1, visit);
		/* A recorder that was killed leaves half a line. */
		if (r == -EBADMSG && feof(file) && p->start)
			r = 0;
	}
	return r >= 0 && ferror(file) ? -EIO : r;
}

static void playback_done(Playback *p)
{
	governor_free(p->g);
	policy_free(p->policy);
	LIST_FOREACH(Part, part, &p->all_parts, in_playback) {
		free(part->names);
		free(part);
	}
	map_clear(&p->parts);
	map_clear(&p->heaps);
}

int recording_play(FILE *file, const PolicyFiles *other, const Audience *audience,
		   Problems *problems, size_t *ret_line)
{
	_cleanup_(playback_done)
		Playback p = { .other = other, .audience = audience, .problems = problems };
	_cleanup_free_ char *line = malloc(RECORDING_LINE_MAX);
	int r = line ? read_through(&p, file, line, survey, ret_line) : -ENOMEM;

	if (r >= 0)
		r = p.start ? audience->span(audience->userdata, p.start, p.end) : -EBADMSG;
	if (r >= 0)
		r = read_through(&p, file, line, play, ret_line);
	if (r >= 0)
		release_until(&p, p.end);
	LIST_FOREACH(Part, part, &p.all_parts, in_playback)
		if (r >= 0 && part->fate.arrived_at >= p.start)
			r = audience->fate(audience->userdata, &part->fate);
	return r;
}
