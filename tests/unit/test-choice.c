/* Which processes of a blamed job are chosen. Sizes are in MiB, and processes are listed oldest
 * first. */
#include "testing.h"

#include "base/units.h"
#include "daemon/guard/choice.h"

#define SUSPECTS_MAX 128

typedef struct Case {
	Suspect all[SUSPECTS_MAX];
	size_t count;
	bool no_guess;
} Case;

static Suspect *add(Case *c, const char *name, uint64_t mib, uint64_t grown_mib)
{
	Suspect *s = &c->all[c->count++];

	*s = (Suspect){ .process = { .pid = (pid_t)c->count, .started_ticks = c->count },
			.bytes = mib * MIB,
			.grown_bytes = grown_mib * MIB };
	snprintf(s->process.name, sizeof(s->process.name), "%s", name);
	return s;
}

/* The names of the chosen, or the error. */
static const char *choose(Case *c, uint64_t used_mib, uint64_t owned_mib)
{
	static char names[SUSPECTS_MAX * 16];
	Suspect *list[SUSPECTS_MAX];
	size_t length = 0;
	int r;

	for (size_t i = 0; i < c->count; i++)
		list[i] = &c->all[i];
	r = suspects_choose(list, c->count,
			    (Excess){ used_mib * MIB, owned_mib * MIB, !c->no_guess });
	names[0] = '\0';
	FOREACH_ARRAY(s, c->all, c->count)
		if (s->verdict == VERDICT_CHOSEN)
			length += (size_t)sprintf(names + length, length ? " %s" : "%s",
						  s->process.name);
	if (r < 0)
		assert_int_equal(length, 0);
	return r == -EPERM ? "exempt" : r == -ESRCH ? "nobody" : names;
}

TEST(what_grew_is_chosen_and_not_what_is_large_whatever_the_job_owns)
{
	for (uint64_t owned = 0; owned <= 1400; owned += 100) {
		Case c = { 0 };

		add(&c, "tmux", 4, 0);
		add(&c, "database", 1000, 20);
		add(&c, "runaway", 500, 200);
		add(&c, "editor", 60, 10);
		assert_string_equal(choose(&c, 1564, owned), "runaway");
	}
}

TEST(an_old_leaker_is_chosen_before_a_step_that_has_just_started)
{
	Case c = { 0 };

	add(&c, "make", 1, 0);
	add(&c, "leaker", 85, 8);
	add(&c, "step", 10, 10);
	assert_string_equal(choose(&c, 96, 0), "leaker");
}

TEST(of_equal_growers_half_are_chosen)
{
	Case c = { 0 };

	for (int i = 0; i < 4; i++)
		add(&c, "cc", 250, 50);
	assert_string_equal(choose(&c, 1000, 0), "cc cc");
}

TEST(many_small_processes_are_chosen_and_not_their_parent_or_older_ones_like_them)
{
	Case c = { 0 };
	const Suspect *old = add(&c, "worker", 10, 0), *shell = add(&c, "sh", 1, 0);

	for (int i = 0; i < 80; i++)
		add(&c, "worker", 10, i < 60 ? 0 : 10);
	choose(&c, 811, 11);
	FOREACH_ARRAY(s, c.all, c.count)
		assert_int_equal(s->verdict == VERDICT_CHOSEN, s != old && s != shell);
}

TEST(with_no_growth_seen_the_youngest_that_make_up_the_excess_are_chosen)
{
	Case c = { 0 };

	add(&c, "database", 1000, 0);
	add(&c, "runaway", 500, 0);
	add(&c, "sleep", 1, 0);
	assert_string_equal(choose(&c, 1501, 1000), "runaway");
	c.no_guess = true;
	assert_string_equal(choose(&c, 1501, 1000), "nobody");
}

TEST(no_guess_is_made_between_users)
{
	Case c = { 0 };

	add(&c, "mine", 500, 0)->uid = 1000;
	add(&c, "yours", 400, 0)->uid = 1001;
	assert_string_equal(choose(&c, 900, 400), "nobody");
}

TEST(nobody_answers_for_memory_that_no_process_holds)
{
	Case c = { 0 };

	add(&c, "database", 1000, 2);
	assert_string_equal(choose(&c, 1800, 998), "nobody");
}

TEST(nobody_is_chosen_in_place_of_an_exempt_grower)
{
	Case c = { 0 };

	add(&c, "database", 900, 300)->exempt = true;
	add(&c, "backup", 100, 30);
	assert_string_equal(choose(&c, 1000, 500), "exempt");
}

TEST(an_honest_command_is_not_chosen_however_it_grows)
{
	Case c = { 0 };

	add(&c, "runaway", 100, 40);
	add(&c, "step", 300, 300)->honest = true;
	assert_string_equal(choose(&c, 400, 0), "runaway");
}

TEST(one_that_was_ended_already_spares_its_equal)
{
	Case c = { 0 };

	add(&c, "first", 400, 100);
	add(&c, "second", 400, 100)->ended = true;
	assert_string_equal(choose(&c, 800, 0), "second");
}

TEST(while_the_chosen_are_dying_the_next_that_grew_is_in_line_but_no_bystander)
{
	Case c = { 0 };
	List all = { 0 };
	Suspect *first = add(&c, "first", 400, 400), *second = add(&c, "second", 100, 100);

	add(&c, "database", 1000, 10);
	FOREACH_ARRAY(s, c.all, c.count)
		list_append(&all, &s->in_suspects);
	assert_string_equal(choose(&c, 1500, 990), "first");
	assert_null(suspects_next_in_line(&all));
	first->ended = true;
	assert_ptr_equal(suspects_next_in_line(&all), second);
	second->ended = true;
	assert_null(suspects_next_in_line(&all));
}

RUN_TESTS(T(what_grew_is_chosen_and_not_what_is_large_whatever_the_job_owns),
	  T(an_old_leaker_is_chosen_before_a_step_that_has_just_started),
	  T(of_equal_growers_half_are_chosen),
	  T(many_small_processes_are_chosen_and_not_their_parent_or_older_ones_like_them),
	  T(with_no_growth_seen_the_youngest_that_make_up_the_excess_are_chosen),
	  T(no_guess_is_made_between_users), T(nobody_answers_for_memory_that_no_process_holds),
	  T(nobody_is_chosen_in_place_of_an_exempt_grower),
	  T(an_honest_command_is_not_chosen_however_it_grows),
	  T(one_that_was_ended_already_spares_its_equal),
	  T(while_the_chosen_are_dying_the_next_that_grew_is_in_line_but_no_bystander))
