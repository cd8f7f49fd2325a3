/*
 * What comes out of the core. There is an event for every input as well as for every decision, so
 * the stream is all that a recorder or a metrics exporter needs.
 */
#pragma once

#include "core/model.h"

/* What the caller has seen of a job, or what came of an action on it. */
typedef enum Report {
	REPORT_BUSY,    /* it has been using the CPU */
	REPORT_MOVED,   /* its memory has gone to swap, or has been fetched back */
	REPORT_FAILED,  /* the action did not work; the number is an errno */
	REPORT_VISITED, /* another process has come into its cgroup, and may be waiting for it */
	REPORT_CLAIMED, /* someone else is acting on it: leave it alone for this number of usec */
	REPORT_ASLEEP, /* none of its threads is running; if it was to be paused, it has not been */
	REPORT_ENDED,  /* those chosen are gone; its other processes have grown by number */
	REPORT_STALLED, /* the kernel has put it to sleep, as it does at the brake */
} Report;

typedef enum EventKind {
	/* Inputs, announced once taken in and before anything that follows from them. */
	EVENT_RULES_SET,
	EVENT_BYPASS_SET,
	EVENT_NODE_ADDED,
	EVENT_NODE_REMOVING,
	EVENT_NODE_POPULATED,
	EVENT_SAMPLED, /* also a failed reading: see node->sample_failed */
	EVENT_HEAP_REPORTED,
	EVENT_REQUESTED,
	EVENT_RESTORED,
	EVENT_USE_REPORTED,
	EVENT_TRAITS_SET,
	EVENT_JOB_REPORTED,    /* with its report and number */
	EVENT_RESULT_REPORTED, /* with its outcome; number is the id of the cgroup */
	EVENT_JOINED,
	EVENT_WORK_BEGUN,
	EVENT_ACKNOWLEDGED,
	EVENT_DRAIN_BEGUN,
	EVENT_RESUMED,
	EVENT_DISPATCHING, /* left out when there is nothing to do */

	/* Decisions. */
	EVENT_LIMIT_ADDED,
	EVENT_GROUP_ADDED,
	EVENT_GATE_CHANGED,
	EVENT_GATE_STUCK,   /* gate.stuck changed, either way */
	EVENT_HELD_CHANGED, /* node->held changed */
	EVENT_TRIM,         /* ask the workloads under this limit to free memory */
	EVENT_SAMPLE_PACE,  /* node_sample_interval() of this node got shorter */
	EVENT_JOB_FOUND,    /* Enforce= has made a job of a cgroup */
	EVENT_GRANTED,
	EVENT_REFUSED,    /* a waiter can never be granted now; the caller must end it */
	EVENT_WOULD_HOLD, /* under Observe=: this request, or else this node, would have waited */
	EVENT_FLUSH,      /* ask this participant to flush, and to acknowledge with this number */
	EVENT_DRAINED_CHANGED,

	/* Actions on a job, for the sake of a limit. The caller makes the job's fields true. */
	EVENT_CLAMP,
	EVENT_UNCLAMP,
	EVENT_PAUSE,
	EVENT_PARK,
	EVENT_RESUME, /* from either; a job that was parked is fetched back first */
	EVENT_STOP,   /* see job->stopped */
	EVENT_JOB_STUCK,
	EVENT_VICTIM,   /* job->victim_of changed */
	EVENT_RECLAIM,  /* down to number */
	EVENT_REVIEWED, /* limit->budget_bytes and limit->interval are new */
	EVENT_BRAKE,    /* limit->brake_bytes changed */

	/* Something that the core's caller did or noticed, and announces itself. */
	EVENT_NOTICE,

	/* Ends: the object is whole during the event, and freed after it. */
	EVENT_JOB_ENDED,
	EVENT_PARTICIPANT_ENDED,
	EVENT_LIMIT_REMOVED,
	EVENT_GROUP_REMOVED,
	EVENT_NODE_REMOVED,
} EventKind;

struct Event {
	EventKind kind;
	int error; /* EVENT_REFUSED: as from governor_add_job() */
	usec_t time;
	/* Whichever apply; the rest are NULL. node is set whenever one of the others is. */
	Node *node;
	Limit *limit;
	Group *group;
	Job *job;
	Participant *participant;
	const Outcome *outcome; /* EVENT_JOB_ENDED, or NULL */
	/* EVENT_HEAP_REPORTED: its usage and limit, or NULL if it has ended */
	const Sample *report;
	uint64_t number; /* EVENT_FLUSH, EVENT_ACKNOWLEDGED */

	/* Set on the events that an operator is told of, and that metrics count. */
	const char *word;   /* a constant from a small set, such as "pause" or "oom-kill" */
	const char *detail; /* one printable sentence */
	bool alarming;      /* an operator should look */
	bool observed;      /* under Observe=, it only would have happened */

	Report job_report; /* EVENT_JOB_REPORTED */
};

/* May read the model and call the functions that take const pointers, but no others. */
typedef void (*EventHandler)(const Event *event, void *userdata);
