/* Loads are small enough for a guest: limits of up to 1200M, and jobs of a few seconds. */
#include "tests/sim/families.h"

#include <jansson.h>
#include <math.h>

#include "base/random.h"

#define ROLL(low, high) random_between(dice, low, high)
#define ONE_IN(n) (ROLL(1, n) == 1)
#define MSEC(low, high) (ROLL(low, high) * USEC_PER_MSEC)
/* From low to high percent of the whole, in whole MiB. */
#define PART(whole, low, high)                                                                     \
	(max_u64((whole) / MIB * ROLL(UINT64_C(10) * (low), UINT64_C(10) * (high)) / 1000, 1) * MIB)

static Task *add(Load *load, Task model, const char *name, usec_t start)
{
	snprintf(model.name, sizeof(model.name), "%s", name);
	model.start = start;
	return load_add(load, model);
}

static Task *add_unique(Load *load, Task model, usec_t start)
{
	char name[32];

	snprintf(name, sizeof(name), "job%zu", load->n_tasks);
	return add(load, model, name, start);
}

/* Two times in three, as fast as it can. */
static uint64_t any_rate(uint64_t *dice)
{
	return ONE_IN(3) ? ROLL(20, 400) * MIB : 0;
}

static void enforce_on_units(Load *load, Task model)
{
	if (model.kind == TASK_UNIT)
		load->policy = "Enforce=pause";
}

/* Workflows */

typedef enum Shape {
	SHAPE_RAMP,  /* it grows all the way, so that it holds half of its peak on average */
	SHAPE_LATE,  /* it doubles at the very end */
	SHAPE_SPIKY, /* it holds a third, but for moments */
} Shape;

static void add_shape(Task *task, uint64_t *dice, Shape shape, uint64_t peak, usec_t length)
{
	if (shape == SHAPE_RAMP) {
		for (int i = 1; i <= 16; i++)
			task_add_phase(task, peak * i / 16, 0, length / 16);
	} else if (shape == SHAPE_LATE) {
		task_add_phase(task, PART(peak, 35, 55), 0, length * 94 / 100);
		task_add_phase(task, peak, 0, length * 6 / 100);
	} else {
		for (uint64_t n = ROLL(1, 4), i = 0; i < n; i++) {
			task_add_phase(task, PART(peak, 25, 45), 0, length * 85 / 100 / n);
			task_add_phase(task, i == n / 2 ? peak : PART(peak, 60, 100), 0,
				       length * 15 / 100 / n);
		}
	}
}

static void add_workflow(Load *load, uint64_t *dice, Task model, unsigned n_jobs, unsigned n_names,
			 unsigned spread)
{
	uint64_t names_dice = random_next(dice);

	load->limit_bytes = ROLL(800, 1200) * MIB;
	load->width = 24;
	while (n_jobs-- > 0) {
		uint64_t number = ROLL(1, n_names), of_name = names_dice + number;
		uint64_t usual =
			load->limit_bytes / 50.0 * exp2(random_between(&of_name, 0, 380) / 100.0);
		usec_t length = random_between(&of_name, 1000, 6000) * USEC_PER_MSEC;
		uint64_t peak = PART(usual, 70, ONE_IN(8) ? spread : 120);
		char name[32];

		snprintf(name, sizeof(name), "stage%ju", (uintmax_t)number);
		add_shape(add(load, model, name, 0), dice,
			  random_between(&of_name, SHAPE_RAMP, SHAPE_SPIKY),
			  min_u64(peak, load->limit_bytes * 3 / 5), length * ROLL(70, 130) / 100);
	}
}

static void make_workflow(Load *load, uint64_t *dice, Task model)
{
	add_workflow(load, dice, model, 200, 10, 180);
}

static void make_new_names(Load *load, uint64_t *dice, Task model)
{
	add_workflow(load, dice, model, 100, 40, 400);
}

static void make_burst(Load *load, uint64_t *dice, Task model)
{
	unsigned sizes[] = { 40,  200, 40, 80, 40,  120, 40, 80,  200, 40, 80, 40,
			     120, 40,  80, 40, 200, 40,  80, 120, 40,  80, 40, 40 };

	load->limit_bytes = 512 * MIB;
	for (size_t left = ELEMENTSOF(sizes); left > 0; left--) {
		size_t pick = ROLL(0, left - 1);
		char name[32];

		snprintf(name, sizeof(name), "hog%u", sizes[pick]);
		task_add_phase(add(load, model, name, 0), sizes[pick] * MIB, 0, SECONDS(3));
		sizes[pick] = sizes[left - 1];
	}
}

/* Untidy jobs */

/* 2 to 32 at once, each of up to 0.6 of the limit. Commands state nothing, or far too little. */
static void add_untidy(Load *load, uint64_t *dice, Task model,
		       void (*shape)(Task *task, uint64_t *dice, uint64_t peak, uint64_t rate))
{
	uint64_t n_jobs = (uint64_t)exp2(ROLL(100, 505) / 100.0), rate = any_rate(dice);
	bool understated = model.kind == TASK_COMMAND && ONE_IN(2);

	load->limit_bytes = ROLL(200, 1000) * MIB;
	enforce_on_units(load, model);
	model.huge_pages = ONE_IN(4);
	for (uint64_t i = 0; i < n_jobs; i++) {
		Task *task = add_unique(load, model, i * 10 * USEC_PER_MSEC);
		uint64_t peak = PART(load->limit_bytes, 110 / n_jobs, 60);

		task->stated_bytes = understated ? PART(peak, 5, 30) : 0;
		shape(task, dice, peak, rate);
	}
}

static void shape_steady(Task *task, uint64_t *dice, uint64_t peak, uint64_t rate)
{
	task_add_phase(task, peak, rate, MSEC(300, 2000));
}

static void shape_regrowing(Task *task, uint64_t *dice, uint64_t peak, uint64_t rate)
{
	task_add_phase(task, PART(peak, 70, 100), rate, MSEC(100, 1000));
	task_add_phase(task, PART(peak, 30, 69), 0, MSEC(100, 1000));
	task_add_phase(task, peak, rate, MSEC(300, 1000));
}

static void shape_dipping(Task *task, uint64_t *dice, uint64_t peak, uint64_t rate)
{
	for (int i = 1; i <= 8; i++) {
		task_add_phase(task, peak * i / 8, rate, MSEC(20, 150));
		task_add_phase(task, peak * i / 8 * 92 / 100, 0, MSEC(20, 150));
	}
}

static void shape_forking(Task *task, uint64_t *dice, uint64_t peak, uint64_t rate)
{
	task->n_processes = (unsigned)min_u64(ROLL(2, 32), peak / (4 * MIB) + 1);
	shape_steady(task, dice, peak, rate);
}

static void make_in_step(Load *load, uint64_t *dice, Task model)
{
	add_untidy(load, dice, model, shape_steady);
}

static void make_regrowing(Load *load, uint64_t *dice, Task model)
{
	add_untidy(load, dice, model, shape_regrowing);
}

static void make_dipping(Load *load, uint64_t *dice, Task model)
{
	add_untidy(load, dice, model, shape_dipping);
}

static void make_forking(Load *load, uint64_t *dice, Task model)
{
	add_untidy(load, dice, model, shape_forking);
}

/* The small ones end first, and seem to show how large the rest will be. */
static void make_one_name(Load *load, uint64_t *dice, Task model)
{
	uint64_t rate = ROLL(10, 200) * MIB;

	load->limit_bytes = ROLL(300, 1000) * MIB;
	for (uint64_t n = ROLL(8, 32); n > 0; n--)
		shape_steady(add(load, model, "job", 0), dice,
			     PART(load->limit_bytes, 4, ONE_IN(3) ? 60 : 16), rate);
}

/* They all rest small, and then want more than there is. */
static void make_late(Load *load, uint64_t *dice, Task model)
{
	uint64_t n_jobs = ROLL(6, 12);
	usec_t rest = MSEC(4000, 12000);

	load->limit_bytes = ROLL(400, 800) * MIB;
	load->swap_bytes = model.repeatable ? 0 : 4 * load->limit_bytes;
	for (uint64_t i = 0; i < n_jobs; i++) {
		Task *task = add(load, model, "late", 0);

		task_add_phase(task, PART(load->limit_bytes, 4, 10), 0, rest);
		task_add_phase(task, PART(load->limit_bytes, 20, 45), 0, MSEC(3000, 7000));
	}
}

/* Neighbours */

static void add_honest(Load *load, uint64_t *dice, Task model, usec_t start, uint64_t peak)
{
	Task *task = add_unique(load, model, start);

	add_shape(task, dice, ROLL(SHAPE_RAMP, SHAPE_SPIKY), peak, MSEC(2000, 5000));
	task->stated_bytes = task_true_size(task);
}

static void make_honest(Load *load, uint64_t *dice, Task model)
{
	load->limit_bytes = ROLL(200, 1000) * MIB;
	add_honest(load, dice, model, 0, PART(load->limit_bytes, 40, 62));
	for (uint64_t n = ROLL(1, 3); n > 0; n--) {
		Task *liar = add_unique(load, (Task){ .huge_pages = ONE_IN(4) }, SECONDS(1));

		liar->stated_bytes = PART(load->limit_bytes, 2, 6);
		(ONE_IN(2) ? shape_forking : shape_steady)(
			liar, dice, PART(load->limit_bytes, 45, 60), any_rate(dice));
	}
}

static void add_runaway(Load *load, uint64_t *dice, Task model, usec_t start)
{
	Task *task = add(load, model, "runaway", start);

	task->runaway = true;
	task->huge_pages = ONE_IN(3);
	task->n_processes = ONE_IN(3) ? (unsigned)ROLL(2, 32) : 1;
	task_add_phase(task, 2 * (load->limit_bytes + load->swap_bytes), any_rate(dice), 0);
}

static void make_runner(Load *load, uint64_t *dice, Task model)
{
	uint64_t n_jobs = ROLL(6, 16), bad = ROLL(0, n_jobs - 3);

	load->limit_bytes = ROLL(300, 1000) * MIB;
	load->runner_stops = true;
	load->width = (unsigned)ROLL(2, 6);
	for (uint64_t i = 0; i < n_jobs; i++)
		if (i == bad)
			add_runaway(load, dice, model, 0);
		else
			shape_steady(add_unique(load, model, 0), dice,
				     PART(load->limit_bytes, 5, 15), 0);
}

/* It takes a little for each request, and gives it back. */
static void add_server(Load *load, uint64_t *dice, uint64_t bytes)
{
	Task *task = add(load, (Task){ .kind = TASK_SERVICE, .hot = true }, "server", 0);

	task_add_phase(task, bytes, 0, 0);
	for (uint64_t n = ONE_IN(2) ? 250 : 0; n > 0; n--) {
		task_add_phase(task, bytes - PART(bytes, 1, 4), 0, MSEC(100, 400));
		task_add_phase(task, bytes, 0, MSEC(100, 400));
	}
}

/* By then a server has held its memory for longer than StuckAfter=. */
#define SETTLED_USEC SECONDS(65)

static void make_services(Load *load, uint64_t *dice, Task model)
{
	load->limit_bytes = ROLL(500, 1200) * MIB;
	load->policy = "Enforce=pause";
	for (uint64_t n = ROLL(1, 3); n > 0; n--)
		add_server(load, dice, PART(load->limit_bytes, 5, 15));
	for (uint64_t n = ROLL(4, 16), start = SECONDS(5); n > 0; n--, start += MSEC(0, 500)) {
		uint64_t peak = PART(load->limit_bytes, 8, 28);

		model.kind = ONE_IN(2) ? TASK_UNIT : TASK_COMMAND;
		if (model.kind == TASK_COMMAND && ONE_IN(2))
			add_honest(load, dice, model, start, peak);
		else
			shape_steady(add_unique(load, model, start), dice, peak, any_rate(dice));
	}
}

static void make_leak(Load *load, uint64_t *dice, Task model)
{
	Task *leaker = add(load, (Task){ .kind = TASK_SERVICE, .runaway = true }, "leaker", 0);

	load->limit_bytes = ROLL(300, 1000) * MIB;
	load->policy = "Enforce=pause";
	for (uint64_t bytes = 0; bytes < 2 * load->limit_bytes;) {
		bytes += PART(load->limit_bytes, 2, 6);
		task_add_phase(leaker, bytes, 0, MSEC(100, 300));
		task_add_phase(leaker, bytes * 92 / 100, 0, MSEC(100, 300));
	}
	for (uint64_t n = ROLL(1, 2); n > 0; n--) {
		add_honest(load, dice, model, SECONDS(1), PART(load->limit_bytes, 20, 35));
		load->tasks[load->n_tasks - 1].phases[0].work += SECONDS(10);
	}
}

static void make_runaway(Load *load, uint64_t *dice, Task model)
{
	load->limit_bytes = ROLL(600, 1200) * MIB;
	load->on_host = ONE_IN(2);
	load->policy = load->on_host ? NULL : "Guard=yes";
	load->swap_bytes = ONE_IN(4) ? load->limit_bytes / 2 : 0;
	add_server(load, dice, PART(load->limit_bytes, 45, 70));
	for (uint64_t n = ROLL(0, 3); n > 0; n--)
		add_server(load, dice, PART(load->limit_bytes, 1, 5));
	add_runaway(load, dice, model, SETTLED_USEC);
}

/* Loads that need no help */

/* The peaks add up to the room, so they fit however they fall. */
static void add_fitting(Load *load, uint64_t *dice, Task model, uint64_t room, uint64_t n_jobs,
			usec_t start)
{
	static void (*const shapes[])(Task *, uint64_t *, uint64_t,
				      uint64_t) = { shape_steady, shape_regrowing, shape_dipping,
						    shape_forking };
	usec_t gap = ONE_IN(2) ? 10 * USEC_PER_MSEC : MSEC(10, 400);

	for (; n_jobs > 0; n_jobs--, start += gap) {
		uint64_t peak = n_jobs == 1 ? room : PART(room / n_jobs, 40, 160);

		model.huge_pages = ONE_IN(4);
		shapes[ROLL(0, ELEMENTSOF(shapes) - 1)](add_unique(load, model, start), dice, peak,
							any_rate(dice));
		room -= peak;
	}
}

static void make_fitting(Load *load, uint64_t *dice, Task model)
{
	uint64_t room;

	load->limit_bytes = ROLL(400, 1200) * MIB;
	room = PART(load->limit_bytes, 30, 90);
	enforce_on_units(load, model);
	add_fitting(load, dice, model, room, ROLL(2, 16), 0);
}

static void make_innocent(Load *load, uint64_t *dice, Task model)
{
	uint64_t room, server;

	load->limit_bytes = ROLL(400, 1200) * MIB;
	load->on_host = ONE_IN(2);
	load->policy = load->on_host ? NULL : "Guard=yes";
	room = load->limit_bytes * 97 / 100;
	server = PART(room, 10, 80);
	add_server(load, dice, server);
	add_fitting(load, dice, model, room - server, ROLL(1, 4),
		    ONE_IN(2) ? SETTLED_USEC : SECONDS(1));
}

#define UNIT                                                                                       \
	{                                                                                          \
		.kind = TASK_UNIT                                                                  \
	}

const Family families[] = {
	{ "workflow",
	  "200 commands of 10 names: ramps, late peaks and spikes",
	  make_workflow,
	  { 0 },
	  10 },
	{ "new-names",
	  "100 such commands of 40 names, whose runs differ more",
	  make_new_names,
	  { 0 },
	  10 },
	{ "burst", "24 commands of 40M to 200M under 512M", make_burst, { 0 }, 20 },
	{ "in-step", "2 to 32 commands that grow together", make_in_step, { 0 }, 50 },
	{ "in-step-units", "the same as units, under Enforce=pause", make_in_step, UNIT, 50 },
	{ "one-name",
	  "8 to 32 commands of one name and very different sizes",
	  make_one_name,
	  { 0 },
	  50 },
	{ "regrow", "commands that free memory and take it again", make_regrowing, { 0 }, 50 },
	{ "regrow-units", "the same as units", make_regrowing, UNIT, 50 },
	{ "dips", "commands that grow with dips of 8%", make_dipping, { 0 }, 50 },
	{ "dips-units", "the same as units", make_dipping, UNIT, 50 },
	{ "forks", "commands of up to 32 processes", make_forking, { 0 }, 50 },
	{ "forks-units", "the same as units", make_forking, UNIT, 50 },
	{ "swap",
	  "commands that grow late and use their pages, with swap",
	  make_late,
	  { .hot = true },
	  20 },
	{ "retry",
	  "the same with --retry-oom and no swap",
	  make_late,
	  { .hot = true, .repeatable = true },
	  20 },
	{ "honest",
	  "a command within its size, beside some far over theirs",
	  make_honest,
	  { 0 },
	  50 },
	{ "permits",
	  "the same for a permit of the library",
	  make_honest,
	  { .kind = TASK_PERMIT },
	  50 },
	{ "services", "servers beside commands and units", make_services, { 0 }, 50 },
	{ "leak", "commands within their sizes beside a service that leaks", make_leak, { 0 }, 50 },
	{ "runner",
	  "a service's build, with one step that cannot fit",
	  make_runner,
	  { .kind = TASK_STEP },
	  50 },
	{ "runaway", "a runaway beside a large server, with only the guard", make_runaway, UNIT,
	  50 },
	{ "innocent", "a server and units that leave 3% free, with only the guard", make_innocent,
	  UNIT, 200 },
	{ "fits",
	  "commands whose peaks add up to 30% to 90% of the limit",
	  make_fitting,
	  { 0 },
	  100 },
	{ "fits-units", "the same as units", make_fitting, UNIT, 100 },
	{ 0 },
};

const Family *family_find(const char *name)
{
	for (const Family *family = families; family->name; family++)
		if (streq(family->name, name))
			return family;
	return NULL;
}

Load family_load(const Family *family, uint64_t seed)
{
	Load load = { .n_cpus = 2 };

	family->make(&load, &seed, family->model);
	return load;
}

/* Recorded curves */

/* Nothing is known of the time between two readings, so each rise comes at full speed. */
static int add_curve(Load *load, json_t *line, Scale scale)
{
	const char *name;
	double seconds, before = 0, late_usec = 0;
	json_t *sizes;
	Task *task;

	if (json_unpack(line, "{ss sF so}", "name", &name, "seconds", &seconds, "mib", &sizes) <
		    0 ||
	    json_array_size(sizes) == 0)
		return -EBADMSG;
	task = add(load, (Task){ .hot = json_number_value(json_object_get(line, "cpu")) > 0 }, name,
		   0);
	for (size_t i = 0; i < json_array_size(sizes); i++) {
		double bytes =
			json_number_value(json_array_get(sizes, i)) * MIB / scale.size_divisor;
		double usec = seconds * USEC_PER_SEC / scale.time_divisor / json_array_size(sizes);

		bytes = fmin(fmax(bytes, 0), load->limit_bytes * 0.9);
		usec -= late_usec + fmax(bytes - before, 0) * USEC_PER_SEC / SMALL_PAGES_RATE;
		late_usec = fmax(-usec, 0);
		task_add_phase(task, (uint64_t)bytes, 0, (usec_t)fmax(usec, 0));
		before = bytes;
	}
	return 0;
}

int recorded_load(FILE *file, Scale scale, uint64_t seed, Load *ret)
{
	Load load = { .limit_bytes = scale.limit_bytes / scale.size_divisor,
		      .width = scale.width,
		      .n_cpus = 2 };
	json_t *lines = json_array(), *line;
	int r;

	rewind(file);
	while ((line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)))
		json_array_append_new(lines, line);
	r = feof(file) && json_array_size(lines) > 0 ? 0 : -EBADMSG;
	while (r >= 0 && load.n_tasks < scale.n_jobs && json_array_size(lines) > 0) {
		size_t pick = random_between(&seed, 0, json_array_size(lines) - 1);

		r = add_curve(&load, json_array_get(lines, pick), scale);
		json_array_remove(lines, pick);
	}
	json_decref(lines);
	if (r < 0)
		load_done(&load);
	else
		*ret = load;
	return r;
}
