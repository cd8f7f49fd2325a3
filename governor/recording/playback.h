/* The state of a replay, for the files of this folder. */
#pragma once

#include "recording/player.h"
#include "recording/workings.h"

/* A request of the recording. Its permit is held as long in the replay as it was then. */
typedef struct Part {
	Fate fate;
	char *names; /* what fate points into */
	usec_t release_at;
	Outcome outcome;
	bool has_outcome;
	Job *job;
	List in_playback, in_releases;
} Part;

typedef struct Playback {
	const PolicyFiles *other;
	const Audience *audience;
	Problems *problems;
	Policy *policy;
	Governor *g;
	bool started;
	usec_t now, start, end;
	Map parts, heaps; /* by id */
	List all_parts, releases;
	Node *wants_sample;
	int error;
} Playback;

/* parts.c */
int part_ensure(Playback *p, uint64_t id, Part **ret);
void playback_on_event(const Event *event, void *userdata);

/* entries.c */
/* An entry of a kind that it does not know changes nothing. */
int playback_apply(Playback *p, const char *kind, const json_t *entry);
