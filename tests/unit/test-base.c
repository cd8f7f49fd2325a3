/* Sizes, durations, escaping and the hash table. */
#include "base/macro.h"
#include "base/map.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/unit/testing.h"

typedef struct Case {
	const char *text;
	int64_t value; /* or a negative errno */
} Case;

static void check(int (*parse)(const char *text, uint64_t *ret), const Case *cases)
{
	for (; cases->text; cases++) {
		uint64_t value = 0;
		int r = parse(cases->text, &value);

		if ((r < 0 ? r : (int64_t)value) != cases->value)
			fail_msg("'%s' gave %d and %ju", cases->text, r, (uintmax_t)value);
	}
}

TEST(sizes)
{
	check(parse_size, (const Case[]){ { "4096", 4096 },
					  { "512M", 512 << 20 },
					  { "512MB", 512 << 20 },
					  { " 512 mib ", 512 << 20 },
					  { "1.5G", 3 << 29 },
					  { "", -EINVAL },
					  { "-1", -EINVAL },
					  { "1,5G", -EINVAL },
					  { "1X", -EINVAL },
					  { "99999999999T", -ERANGE },
					  { 0 } });
	assert_string_equal(format_size(3 * GIB / 2).text, "1.5G");
}

TEST(durations)
{
	check(parse_duration, (const Case[]){ { "30", 30000000 },
					      { "100ms", 100000 },
					      { "1min 30s", 90000000 },
					      { "2 Hours", 7200000000 },
					      { "s", -EINVAL },
					      { "1 parsec", -EINVAL },
					      { 0 } });
	assert_string_equal(format_duration(125 * USEC_PER_SEC).text, "2min 5s");
}

TEST(shares)
{
	uint32_t ppm;

	assert_int_equal(parse_percent("94.99 %", &ppm), 0);
	assert_int_equal(ppm, 949900);
	assert_int_equal(parse_percent("95", &ppm), -EINVAL);
	assert_string_equal(format_percent(619622).text, "61%");
	assert_string_equal(format_percent(25999).text, "2.5%");
	assert_string_equal(format_percent(2599).text, "0.25%");
}

TEST(escaping)
{
	char text[64];

	text_escape_into(text, sizeof(text), "é\n\x1b\xc2\x9b\xff\\x");
	assert_string_equal(text, "é\\x0a\\x1b\\xc2\\x9b\\xff\\x");
	assert_true(text_is_printable(text));
	assert_int_equal(text_escape_into(text, 3, "aé"), 3);
	assert_string_equal(text, "a");
}

TEST(the_table_agrees_with_an_array)
{
	_cleanup_(map_clear) Map map = { 0 };
	bool present[500] = { false };
	uint64_t seed = 1;

	for (int i = 0; i < 100000; i++) {
		uint64_t key = random_between(&seed, 0, ELEMENTSOF(present) - 1);

		assert_ptr_equal(map_get(&map, key), present[key] ? &present[key] : NULL);
		if (random_next(&seed) % 2) {
			assert_int_equal(map_put(&map, key, &present[key]),
					 present[key] ? -EEXIST : 0);
			present[key] = true;
		} else {
			assert_int_equal(map_remove(&map, key) != NULL, present[key]);
			present[key] = false;
		}
	}
}

RUN_TESTS(T(sizes), T(durations), T(shares), T(escaping), T(the_table_agrees_with_an_array))
