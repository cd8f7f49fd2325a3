/* Building a load, and what follows from it without playing it. */
#include "tests/sim/load.h"

#include <jansson.h>
#include <math.h>

void load_done(Load *load)
{
	FOREACH_ARRAY(task, load->tasks, load->n_tasks)
		free(task->phases);
	free(load->tasks);
}

Task *load_add(Load *load, Task task)
{
	load->tasks = reallocarray(load->tasks, load->n_tasks + 1, sizeof(Task));
	require(load->tasks);
	task.n_processes = task.n_processes ?: 1;
	load->tasks[load->n_tasks] = task;
	return &load->tasks[load->n_tasks++];
}

void task_add_phase(Task *task, uint64_t bytes, uint64_t rate, usec_t work)
{
	task->phases = reallocarray(task->phases, task->n_phases + 1, sizeof(Phase));
	require(task->phases);
	task->phases[task->n_phases++] = (Phase){ bytes, rate, work };
}

uint64_t task_peak_bytes(const Task *task)
{
	uint64_t bytes = 0;

	FOREACH_ARRAY(phase, task->phases, task->n_phases)
		bytes = max_u64(bytes, phase->bytes);
	return bytes;
}

uint64_t task_true_size(const Task *task)
{
	return task_peak_bytes(task) + task_peak_bytes(task) / 128 + MIB;
}

uint64_t task_top_rate(const Task *task)
{
	return task->huge_pages ? HUGE_PAGES_RATE : SMALL_PAGES_RATE;
}

usec_t load_bound(const Load *load)
{
	double area = 0, work = 0, longest = 0;

	FOREACH_ARRAY(task, load->tasks, load->n_tasks) {
		double bytes = 0, usec = 0;

		if (task->kind == TASK_SERVICE || task->runaway)
			continue;
		FOREACH_ARRAY(phase, task->phases, task->n_phases) {
			double rate = phase->rate ?: task_top_rate(task) * task->n_processes;
			double rise = fmax(phase->bytes - bytes, 0) / rate * USEC_PER_SEC;

			area += rise * (bytes + phase->bytes) / 2 +
				(double)phase->work * phase->bytes;
			usec += rise + phase->work;
			bytes = phase->bytes;
		}
		work += usec;
		longest = fmax(longest, task->start + usec);
	}
	return fmax(fmax(area / load->limit_bytes, longest), load->width ? work / load->width : 0);
}

static json_t *task_to_json(const Task *task)
{
	static const char *const kinds[] = { "command", "step", "permit", "unit", "service" };
	json_t *phases = json_array();

	FOREACH_ARRAY(phase, task->phases, task->n_phases)
		json_array_append_new(phases,
				      json_pack("[III]", (json_int_t)phase->bytes,
						(json_int_t)phase->rate, (json_int_t)phase->work));
	return json_pack("{ss ss sI sI sI si sb sb sb sb so}", "kind", kinds[task->kind], "name",
			 task->name, "start_usec", (json_int_t)task->start, "stated_bytes",
			 (json_int_t)task->stated_bytes, "true_bytes",
			 (json_int_t)task_true_size(task), "processes", task->n_processes,
			 "huge_pages", task->huge_pages, "hot", task->hot, "repeatable",
			 task->repeatable, "runaway", task->runaway, "phases", phases);
}

void load_print(const Load *load, FILE *file)
{
	json_t *tasks = json_array(), *object;

	FOREACH_ARRAY(task, load->tasks, load->n_tasks)
		json_array_append_new(tasks, task_to_json(task));
	object = json_pack("{sI sI sb ss? sb si so}", "limit_bytes", (json_int_t)load->limit_bytes,
			   "swap_bytes", (json_int_t)load->swap_bytes, "on_host", load->on_host,
			   "policy", load->policy, "runner_stops", load->runner_stops, "width",
			   load->width, "tasks", tasks);
	require(object && json_dumpf(object, file, JSON_COMPACT) == 0);
	json_decref(object);
}
