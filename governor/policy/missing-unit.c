/* Finds sizes whose unit was forgotten. */
#include "policy/missing-unit.h"

#include <stdio.h>
#include <strings.h>

#include "base/macro.h"
#include "base/units.h"

bool size_lacks_unit(const char *text)
{
	uint64_t bytes;

	return !text[strspn(text, "0123456789. \t")] && parse_size(text, &bytes) >= 0 &&
	       bytes > 0 && bytes < MIB;
}

bool setting_lacks_unit(const char *key, const char *value, UnitWarning *ret)
{
	static const char *const size_keys[] = { "Reserve", "MaxReserved", "Size" };
	const char *free_suffix = strcasestr(value, "free");
	bool is_size = free_suffix != NULL;
	char size[32];

	FOREACH_ARRAY(name, size_keys, ELEMENTSOF(size_keys))
		is_size |= strcasecmp(key, *name) == 0;
	value += strspn(value, " ");
	snprintf(size, sizeof(size), "%.*s", (int)strcspn(value, "fF"), value);
	if (!is_size || !size_lacks_unit(size))
		return false;
	size[strcspn(size, " ")] = '\0';
	snprintf(ret->text, sizeof(ret->text), "%.32s=%.32s is in bytes; for mebibytes, write %sM",
		 key, value, size);
	return true;
}
