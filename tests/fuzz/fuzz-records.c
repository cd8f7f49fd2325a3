/* The input as a record of each kind, and as the store of learned sizes. */
#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "base/file.h"
#include "daemon/enforce/undo.h"
#include "tests/fuzz/harness.h"

#define TOKEN "00000000000000000000000000000000"

/* Only parsed, since carrying it out would write to a cgroup. */
static void parse_as_undo(const char *text)
{
	json_t *record = json_loads(text, 0, NULL);
	UndoRecord undo;

	if (undo_record_parse(record, &undo) == 0 &&
	    !streq(change_file(undo.change.kind),
		   json_string_value(json_object_get(record, "file"))))
		abort();
	json_decref(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { ("records/permits/" TOKEN), "records/slots/1",
					     "records/drains/1",         "records/config/policy",
					     "records/plans/plan",       "records/turns/turns" };
	_cleanup_free_ char *text = strndup((const char *)data, size), *record = NULL;
	_cleanup_close_ _unused_ int holder = -1;
	int fd = scratch_open();
	sd_id128_t boot;

	if (sd_id128_get_boot(&boot) < 0 ||
	    asprintf(&record, "{\"boot\":\"%s\",%s", SD_ID128_TO_STRING(boot),
		     text + (*text != 0)) < 0)
		abort();
	parse_as_undo(record);
	FOREACH_ARRAY(name, names, ELEMENTSOF(names))
		scratch_write(*name, record, strlen(record));
	scratch_write("sizes.jsonl", data, size);
	scratch_write("public/slots/" TOKEN, "", 0);
	mkdirat(fd, "public/permits", 0700);
	mkfifoat(fd, "public/permits/" TOKEN, 0600);
	holder = openat(fd, "public/permits/" TOKEN, O_RDWR | O_CLOEXEC);
	manager_free(harmless_daemon_new(true));
	return 0;
}
