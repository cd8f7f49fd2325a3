/*
 * A unit is known by its name, and an instance also by its template. A pod is known by its
 * controller. Containers and transient units mostly have a new name each time, and one image runs
 * jobs of any size, so those are known by their image, command and limit together.
 */
#include "daemon/admit/naming.h"

#include <inttypes.h>

#include "base/text.h"
#include "daemon/names.h"

#define FNV_OFFSET UINT32_C(2166136261)
#define FNV_PRIME UINT32_C(16777619)
#define MARK_LENGTH sizeof("#01234567")

static uint32_t hash_add(uint32_t hash, const void *data, size_t size)
{
	for (const uint8_t *byte = data; size-- > 0; byte++)
		hash = (hash ^ *byte) * FNV_PRIME;
	return hash;
}

/* A command line can hold secrets, so only a hash of it is kept. */
static JobName name_by_command(const Cgroup *cgroup, const char *image, const Program *program)
{
	uint32_t hash = hash_add(FNV_OFFSET, program->words, program->length);
	char label[LABEL_MAX + 1 - MARK_LENGTH];
	JobName known = { 0 };

	hash = hash_add(hash, &cgroup->settings.max_bytes, sizeof(cgroup->settings.max_bytes));
	text_escape_into(label, sizeof(label), *image ? image : basename(program->words));
	snprintf(known.name, sizeof(known.name), "%s#%08" PRIx32, label, hash);
	return known;
}

static JobName name_by_unit(const char *unit)
{
	JobName known = { 0 };
	char *at, *suffix;

	text_escape_into(known.name, sizeof(known.name), unit);
	at = strchr(known.name, '@');
	suffix = strrchr(known.name, '.');
	if (at && suffix > at) {
		memcpy(known.digest, known.name, sizeof(known.digest));
		memmove(at + 1, suffix, strlen(suffix) + 1);
	}
	return known;
}

JobName cgroup_job_name(const Cgroup *cgroup, const Program *program)
{
	const Container *container = container_at(cgroup);
	const char *unit = strrchr(cgroup->path, '/') + 1;

	if (cgroup_is_pod(cgroup))
		return name_by_unit(*container->pod.family ? container->pod.family
							   : container->info.name);
	if (program && container)
		return name_by_command(cgroup, container->info.image, program);
	/* As systemd-run names them. */
	if (program && startswith(unit, "run-"))
		return name_by_command(cgroup, "", program);
	return name_by_unit(unit);
}
