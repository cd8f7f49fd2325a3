/* A name is never last in a comment, where a backslash would continue the line. */
#include "ctl/past/snippets.h"

#include <stdio.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/past/wording.h"

/* What tells a runtime the size of its heap. */
typedef struct HeapSetting {
	const char *variable; /* NULL: it needs none */
	char value[64];
} HeapSetting;

static HeapSetting heap_setting(const json_t *job)
{
	const char *runtime = reply_string(job, "runtime");
	uintmax_t bytes = reply_u64(job, "heap_bytes");
	HeapSetting s = { 0 };

	if (streq(runtime, "java")) {
		s.variable = "JAVA_TOOL_OPTIONS";
		snprintf(s.value, sizeof(s.value), "-Xmx%jum", bytes / MIB);
	} else if (streq(runtime, "node")) {
		s.variable = "NODE_OPTIONS";
		snprintf(s.value, sizeof(s.value), "--max-old-space-size=%ju", bytes / MIB);
	} else if (streq(runtime, "dotnet")) {
		s.variable = "DOTNET_GCHeapHardLimit";
		snprintf(s.value, sizeof(s.value), "0x%jX", bytes);
	}
	return s;
}

/* Returns whether there is a limit to advise. */
static bool print_basis(const json_t *job, const HeapSetting *heap)
{
	Sentence notes = job_notes(job);

	if (!reply_has(job, "advised_bytes")) {
		cli_printf("# %s: no advice (%s)\n", reply_string(job, "name"),
			   *notes.text ? notes.text : "no peak was measured");
		return false;
	}
	cli_printf("# %s: peak %s, runs %ju, confidence %s\n", reply_string(job, "name"),
		   format_size(reply_u64(job, "needed_bytes")).text, reply_u64(job, "runs"),
		   reply_string(job, "confidence"));
	if (*notes.text)
		cli_printf("# Notes: %s\n", notes.text);
	if (job_has_finding(job, "leaking"))
		puts("# A leak fills any limit. RestartAt= restarts it in time: see "
		     "memgov.conf(5).");
	if (heap->variable)
		printf("# Its heap would shrink with its limit, so set both.\n"
		       "# If it has %s already, add to that.\n",
		       heap->variable);
	return true;
}

/* These have no unit that a drop-in would last on. */
static void print_options(const json_t *job, const HeapSetting *heap, uintmax_t mib)
{
	if (streq(reply_string(job, "kind"), "pod")) {
		puts("# It is a pod: use --format kubernetes.");
		return;
	}
	printf("# It is a container: give podman or docker --memory %jum", mib);
	if (heap->variable)
		printf(" --env %s=%s", heap->variable, heap->value);
	putchar('\n');
}

void snippet_print_systemd(const json_t *job)
{
	const char *kind = reply_string(job, "kind"), *name = reply_string(job, "name");
	const char *unit = strrchr(reply_string(job, "cgroup"), '/') ?: "/";
	const char *user = reply_has(job, "uid") ? " --user" : "";
	bool is_scope = streq(kind, "unit") && endswith(unit, ".scope");
	uintmax_t mib = reply_u64(job, "advised_bytes") / MIB;
	HeapSetting heap = heap_setting(job);

	if (!print_basis(job, &heap))
		return;
	if (streq(kind, "container") || streq(kind, "pod")) {
		print_options(job, &heap, mib);
		return;
	}
	if (endswith(name, "@"))
		cli_printf("# For systemctl%s edit %s.service\n", user, name);
	else if (streq(kind, "unit"))
		cli_printf("# For systemctl%s edit %s\n", user, unit + 1);
	else
		puts("# For a unit that runs one of these at a time, and nothing else");
	printf("[%s]\nMemoryMax=%juM\n", is_scope ? "Scope" : "Service", mib);
	if (heap.variable)
		printf("%s%s=%s\n", is_scope ? "# Start it with " : "Environment=", heap.variable,
		       heap.value);
}

/* Memory cannot be taken back from a pod that has it, so the request equals the limit. */
void snippet_print_kubernetes(const json_t *job)
{
	uintmax_t mib = reply_u64(job, "advised_bytes") / MIB;
	HeapSetting heap = heap_setting(job);

	puts("---");
	if (!print_basis(job, &heap))
		return;
	printf("resources:\n  requests:\n    memory: %juMi\n  limits:\n    memory: %juMi\n", mib,
	       mib);
	if (heap.variable)
		printf("env:\n- name: %s\n  value: \"%s\"\n", heap.variable, heap.value);
}
