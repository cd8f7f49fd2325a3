/* The members that a replay needs and that no input of the core can set. */
#include "recording/format.h"

#define FIELD(type, member)                                                                        \
	{                                                                                          \
#member, offsetof(type, member), sizeof(((type *)NULL)->member)                    \
	}

const Field sample_fields[] = {
	FIELD(Sample, limit_bytes),     FIELD(Sample, usage_bytes),
	FIELD(Sample, current_bytes),   FIELD(Sample, swappable_bytes),
	FIELD(Sample, protected_bytes), FIELD(Sample, stall_usec),
	FIELD(Sample, oom_kills),       { 0 },
};

const Field limit_fields[] = {
	FIELD(Limit, gate.closed),       FIELD(Limit, gate.stuck),
	FIELD(Limit, gate.lowest_bytes), FIELD(Limit, gate.progress_at),
	FIELD(Limit, stall_ppm),         FIELD(Limit, stall_total),
	FIELD(Limit, stall_at),          FIELD(Limit, unseen_bytes),
	FIELD(Limit, turnover_at),       { 0 },
};

const Field job_fields[] = {
	FIELD(Job, asked_bytes), FIELD(Job, peak_bytes),     FIELD(Job, arrived_at),
	FIELD(Job, grew_at),     FIELD(Job, guessed),        FIELD(Job, charged),
	FIELD(Job, n_passed),    FIELD(Job, blocking_since), { 0 },
};

json_t *fields_write(json_t *entry, const Field *fields, const void *structure)
{
	for (; entry && fields->name; fields++) {
		const void *member = (const char *)structure + fields->offset;
		json_int_t value = fields->size == sizeof(bool)       ? *(const bool *)member
				   : fields->size == sizeof(uint32_t) ? *(const uint32_t *)member
								      : *(const int64_t *)member;

		/* Zero is what a missing field reads as. */
		if (value != 0 && json_object_set_new(entry, fields->name, json_integer(value)) < 0)
			json_decref(TAKE_PTR(entry));
	}
	return entry;
}

void fields_read(const json_t *entry, const Field *fields, void *structure)
{
	for (; fields->name; fields++) {
		uint64_t value = (uint64_t)json_integer_value(json_object_get(entry, fields->name));
		void *member = (char *)structure + fields->offset;

		if (fields->size == sizeof(bool))
			*(bool *)member = value != 0;
		else if (fields->size == sizeof(uint32_t))
			*(uint32_t *)member = (uint32_t)value;
		else
			*(uint64_t *)member = value;
	}
}
