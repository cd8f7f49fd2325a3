/* What reading and writing entries have in common. */
#include "recording/format.h"

#include "base/text.h"

#define SAMPLE_FIELD(member)                                                                       \
	{                                                                                          \
#member, offsetof(Sample, member)                                                  \
	}

static const struct {
	const char *name;
	size_t offset;
} sample_fields[] = {
	SAMPLE_FIELD(limit_bytes),     SAMPLE_FIELD(usage_bytes),     SAMPLE_FIELD(current_bytes),
	SAMPLE_FIELD(swappable_bytes), SAMPLE_FIELD(reread_bytes),    SAMPLE_FIELD(parkable_bytes),
	SAMPLE_FIELD(swapped_bytes),   SAMPLE_FIELD(protected_bytes), SAMPLE_FIELD(stall_usec),
	SAMPLE_FIELD(oom_kills),
};

static int put_figure(void *entry, const char *name, int64_t value)
{
	return json_object_set_new(entry, name, json_integer(value)) < 0 ? -ENOMEM : 0;
}

static int64_t get_figure(void *entry, const char *name)
{
	const json_t *value = json_object_get(entry, name);

	return json_is_true(value) ? 1 : json_integer_value(value);
}

Figures figures_in(const json_t *entry)
{
	return (Figures){ put_figure, get_figure, (json_t *)entry };
}

json_t *entry_unless_failed(json_t *entry, int result)
{
	if (result < 0)
		json_decref(TAKE_PTR(entry));
	return entry;
}

json_t *sample_write(json_t *entry, const Sample *sample)
{
	int r = 0;

	FOREACH_ARRAY(field, sample_fields, ELEMENTSOF(sample_fields)) {
		int64_t value = *(const int64_t *)((const char *)sample + field->offset);

		/* Zero is what a missing field reads as. */
		if (r >= 0 && value != 0)
			r = put_figure(entry, field->name, value);
	}
	if (r >= 0 && sample->soft)
		r = put_figure(entry, "soft", 1);
	if (r >= 0 && sample->brakeless)
		r = put_figure(entry, "brakeless", 1);
	return entry_unless_failed(entry, r);
}

Sample sample_read(const json_t *entry)
{
	Sample sample = { .soft = entry_number(entry, "soft") != 0,
			  .brakeless = entry_number(entry, "brakeless") != 0 };

	FOREACH_ARRAY(field, sample_fields, ELEMENTSOF(sample_fields))
		*(uint64_t *)((char *)&sample + field->offset) = entry_number(entry, field->name);
	return sample;
}

int entry_add(json_t *entries, const char *kind, usec_t time, json_t *more)
{
	json_auto_t *entry = json_pack("{s:s s:I}", "e", kind, "t", NUMBER(time));

	if (json_object_update_new(entry, more) < 0 || json_array_append(entries, entry) < 0)
		return -ENOMEM;
	return 0;
}

const char *entry_text(const json_t *entry, const char *key)
{
	const char *text = json_string_value(json_object_get(entry, key));

	return text && text_is_printable(text) ? text : NULL;
}
