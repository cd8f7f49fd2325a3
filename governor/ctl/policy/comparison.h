/* The recorded and the replayed decisions, side by side. */
#pragma once

#include "recording/player.h"

#define TIMELINE_COLUMNS 400

/* The times at which something turned on, off, on... */
typedef struct Toggles {
	usec_t *times;
	size_t count, capacity;
} Toggles;

typedef enum TrackKind {
	TRACK_GATE,  /* whether a gate is closed */
	TRACK_GROUP, /* whether a group is held */
	TRACK_JOB,   /* whether a job is paused */
	TRACK_STOP,  /* whether a job has been requeued or ended */
	TRACK_KIND_COUNT,
} TrackKind;

typedef struct Track {
	TrackKind kind;
	char *name;
	Toggles sides[2];
	uint8_t *percent; /* for each column, one more than the most usage; or NULL */
	List in_comparison;
} Track;

/* The requests of one cgroup in one pool. */
typedef struct Waits {
	uint64_t n_requests, n_refused, n_different;
	uint64_t n_granted[2];
	usec_t total[2], longest[2]; /* of all, granted or not */
	const char *pool;
	List in_comparison;
	char cgroup[]; /* then a newline, and the pool */
} Waits;

typedef struct Comparison {
	usec_t start, end;
	usec_t tolerance; /* times closer than this are the same */
	Map tracks_by_id[TRACK_KIND_COUNT], waits_by_key;
	List tracks, waits;
} Comparison;

Audience comparison_audience(Comparison *comparison);
void comparison_done(Comparison *comparison);

bool track_is_empty(const Track *track);
bool track_differs(const Comparison *comparison, const Track *track);
usec_t toggles_total(const Comparison *comparison, const Toggles *toggles);

/* timeline.c */
void comparison_draw(const Comparison *comparison, FILE *svg);
