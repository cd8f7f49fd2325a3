/* Lookup by key, because kernels add lines and reorder them. */
#include "host/fields.h"

#include <ctype.h>

#include "base/macro.h"

const char *field_find(const char *text, const char *key)
{
	while (*text) {
		const char *rest = startswith(text, key);

		if (rest && (*rest == ' ' || *rest == ':'))
			return rest + 1 + strspn(rest + 1, " \t");
		text = strchrnul(text, '\n');
		if (*text)
			text++;
	}
	return NULL;
}

int field_parse_number(const char *text, uint64_t *ret)
{
	if (startswith(text, "max"))
		*ret = UINT64_MAX;
	else if (isdigit((unsigned char)*text))
		*ret = strtoull(text, NULL, 10);
	else
		return -EBADMSG;
	return 0;
}

int field_get(const char *text, const char *key, uint64_t *ret)
{
	const char *value = field_find(text, key);

	return value ? field_parse_number(value, ret) : -ENODATA;
}
