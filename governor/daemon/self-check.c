/* Gathers what each part of the daemon does without, and what it finds wrong. */
#include "daemon/sense/sampler.h"
#include "daemon/sense/tree.h"
#include "wire/stream.h"

int manager_report(Manager *m, json_t **ret_notes, json_t **ret_degraded)
{
	_cleanup_json_ json_t *notes = json_array(), *degraded = json_array();

	if (!notes || !degraded)
		return -ENOMEM;
	sampler_report(m->sampler, notes, degraded);
	tree_report(m->tree, notes, degraded);
	MANAGER_CALL(m, report, notes, degraded);
	*ret_notes = TAKE_PTR(notes);
	*ret_degraded = TAKE_PTR(degraded);
	return 0;
}
