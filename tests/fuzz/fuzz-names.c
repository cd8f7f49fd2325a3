/* What users and runtimes write: commands, times, containers' cgroups, and pods. */
#include "ctl/jobs/command-name.h"
#include "ctl/past/timestamp.h"
#include "host/pod.h"
#include "tests/fuzz/harness.h"

#define WORDS_MAX 64

static void parse_as_pod(const char *text)
{
	json_t *object = json_loads(text, 0, NULL);
	const char *bad_key;
	Pod pod;

	if (object && pod_from_api(object, &pod, &bad_key) == 0 && strchr(pod.name, '\n'))
		abort();
	json_decref(object);
}

/* A word on each line. */
static void parse_as_command(char *text)
{
	char *words[WORDS_MAX + 1] = { 0 };
	CommandName name;

	for (size_t i = 0; i < WORDS_MAX && text; i++)
		words[i] = strsep(&text, "\n");
	name = command_name_of(words);
	if (strlen(name.digest) != sizeof(name.digest) - 1)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)data, size);
	ContainerId id = container_id_parse(text);
	usec_t time;

	/* An id becomes the name of a file. */
	if (strchr(id.text, '/'))
		abort();
	if (parse_timestamp(text, UINT64_C(1772330400) * USEC_PER_SEC, AMBIGUITY_EARLIER, &time) ==
	    0)
		format_time(time, TIME_FULL);
	parse_as_pod(text);
	parse_as_command(text);
	return 0;
}
