/* A recording, and through it every input of the core. */
#include "base/file.h"
#include "recording/player.h"
#include "tests/fuzz/harness.h"

static int on_span(void *userdata, usec_t start, usec_t end)
{
	return 0;
}

static int on_usage(void *userdata, const Limit *limit, usec_t time)
{
	return 0;
}

static int on_gate(void *userdata, Side side, const Limit *limit, bool closed, usec_t time)
{
	return 0;
}

static int on_held(void *userdata, Side side, const Node *node, bool held, usec_t time)
{
	return 0;
}

static int on_paused(void *userdata, Side side, uint64_t job_id, const Node *node, bool paused,
		     usec_t time)
{
	return 0;
}

static int on_stopped(void *userdata, Side side, uint64_t job_id, const Node *node,
		      const char *name, usec_t time)
{
	return 0;
}

static int on_fate(void *userdata, const Fate *fate)
{
	return fate->cgroup[0] == '/' ? 0 : (abort(), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const Audience audience = { on_span,   on_usage,   on_gate, on_held,
					   on_paused, on_stopped, on_fate, NULL };
	_cleanup_(fclosep) FILE *file = fmemopen((void *)data, size, "r");
	_cleanup_(problems_clear) Problems problems = { 0 };
	size_t line;

	if (file)
		recording_play(file, NULL, &audience, &problems, &line);
	return 0;
}
