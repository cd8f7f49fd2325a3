/* Reading and writing records. */
#include "daemon/record.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "base/file.h"
#include "daemon/log.h"
#include "wire/stream.h"

#define RECORD_MAX (64 * MIB)
#define RECORD_PAGE 4096

int records_open(int runtime_fd, const char *kind)
{
	_cleanup_close_ int fd = dir_ensure_at(runtime_fd, "records", 0700);

	return fd < 0 ? fd : dir_ensure_at(fd, kind, 0700);
}

/* A runtime directory on a disk would otherwise pass old cgroup ids and times to a new boot. */
static const char *boot_id(void)
{
	static char text[SD_ID128_STRING_MAX];
	sd_id128_t id;

	if (!text[0] && sd_id128_get_boot(&id) >= 0)
		sd_id128_to_string(id, text);
	return text;
}

static int stamp(json_t *record)
{
	if (json_object_set_new(record, "version", json_integer(RECORD_VERSION)) < 0 ||
	    json_object_set_new(record, "boot", json_string(boot_id())) < 0)
		return -ENOMEM;
	return 0;
}

int record_write_for(Need need, int dir_fd, const char *name, json_t *record)
{
	_cleanup_json_ json_t *owned = record;
	_cleanup_free_ char *text = stamp(owned) < 0 ? NULL : json_dumps(owned, JSON_COMPACT);
	int r;

	if (!text)
		return -ENOMEM;
	do
		r = file_replace_at(dir_fd, name, text, strlen(text), 0600);
	while (r < 0 && reserve_spend(r, strlen(text), need));
	reserve_refill();
	return r;
}

int record_write(int dir_fd, const char *name, json_t *record)
{
	return record_write_for(NEED_URGENT, dir_fd, name, record);
}

int record_overwrite(int fd, json_t *record)
{
	_cleanup_json_ json_t *owned = record;
	char text[RECORD_PAGE];
	size_t length = stamp(owned) < 0 ? 0 : json_dumpb(owned, text, sizeof(text), JSON_COMPACT);

	if (length == 0 || length >= sizeof(text))
		return length == 0 ? -ENOMEM : -EFBIG;
	text[length] = '\0';
	return reserve_write(fd, text, length + 1);
}

int record_clear(int fd)
{
	return reserve_write(fd, "", 1);
}

/* As against a failure that says nothing about the record, which the next try may well read. */
static bool is_damage(int dir_fd, const char *name, int error)
{
	struct stat st;

	return error == -EFBIG || error == -EACCES ||
	       (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(st.st_mode));
}

int record_read(int dir_fd, const char *name, json_t **ret)
{
	_cleanup_json_ json_t *record = NULL;
	_cleanup_free_ char *text = NULL;
	const char *boot;
	int version, r;

	r = file_read_at(dir_fd, name, RECORD_MAX, &text, NULL);
	if (r < 0)
		return is_damage(dir_fd, name, r) ? -EBADMSG : r;
	if (!*text)
		return -ENOENT;
	r = message_parse(text, strlen(text), &record);
	if (r == -ENOMEM)
		return r;
	if (r < 0 || json_unpack(record, "{s:i s:s}", "version", &version, "boot", &boot) < 0)
		return -EBADMSG;
	if (!streq(boot, boot_id()))
		return -ENOENT;
	if (version != RECORD_VERSION)
		return -EPROTONOSUPPORT;
	*ret = TAKE_PTR(record);
	return 0;
}

void record_remove(int dir_fd, const char *name)
{
	int r = file_discard_at(dir_fd, name);

	if (r < 0)
		log_limited(r, "Cannot remove the record %s", name);
	reserve_refill();
}

int records_each(int dir_fd, int (*visit)(const char *name, json_t *record, void *userdata),
		 void *userdata)
{
	_cleanup_(closedirp) DIR *dir = NULL;
	int r = dir_open_at(dir_fd, ".", &dir);

	for (const struct dirent *entry; r >= 0 && (entry = readdir(dir));) {
		_cleanup_json_ json_t *record = NULL;

		/* A temporary file that a crash left behind, or else "." or "..", which stay. */
		if (entry->d_name[0] == '.') {
			unlinkat(dir_fd, entry->d_name, 0);
			continue;
		}
		r = record_read(dir_fd, entry->d_name, &record);
		if (r == -EBADMSG || r == -EPROTONOSUPPORT)
			log_limited(r, "Cannot use the record %s", entry->d_name);
		else if (r < 0 && r != -ENOENT)
			return r;
		r = visit(entry->d_name, record, userdata);
	}
	return r;
}
