/* Slots: a cgroup gets one when it first asks, and keeps it through restarts of the daemon. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"
#include "daemon/token.h"
#include "wire/slot-layout.h"

#define SLOTS_DIR "slots"

typedef struct SlotFile {
	uint64_t cgroup_id;
	Token name;
	Slot *slot;
	List in_closed;
} SlotFile;

typedef struct Slots {
	Manager *manager;
	int dir_fd, records_fd;
	Map by_cgroup, by_name;
	List closed;
} Slots;

/* The slot that was last written to. */
static Slot *volatile touched;

/* Whoever can write the public directory can truncate a slot. That must hurt only them. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
	Slot *slot = touched;

	if ((uintptr_t)info->si_addr - (uintptr_t)slot >= sizeof(Slot) ||
	    mmap(slot, sizeof(Slot), PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		signal(SIGBUS, SIG_DFL);
}

static Slot *touch(const SlotFile *file)
{
	touched = file->slot;
	return touched;
}

static void publish(Slots *slots, SlotFile *file, uint32_t gate)
{
	Slot *slot = touch(file);

	if (gate == SLOT_CLOSED) {
		slot->heartbeat_usec = clock_now();
		list_append(&slots->closed, &file->in_closed);
	} else {
		list_remove(&file->in_closed);
	}
	slot->gate = gate;
	syscall(SYS_futex, &slot->gate, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void slot_file_free(Slots *slots, SlotFile *file)
{
	map_remove(&slots->by_cgroup, file->cgroup_id);
	map_remove_string(&slots->by_name, file->name.text);
	list_remove(&file->in_closed);
	if (file->slot)
		munmap(file->slot, sizeof(Slot));
	free(file);
}

static void remove_files(Slots *slots, uint64_t cgroup_id, const Token *name)
{
	unlinkat(slots->dir_fd, name->text, 0);
	record_remove(slots->records_fd, format_u64(cgroup_id).text);
}

static int open_file(const Slots *slots, const char *name, bool create)
{
	int fd;

	if (create)
		return reserve_make_file(slots->dir_fd, name, 0644);
	fd = openat(slots->dir_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

static int map_file(Slots *slots, SlotFile *file, bool create)
{
	static const uint32_t header[] = { SLOT_MAGIC, SLOT_VERSION };
	_cleanup_close_ int fd = open_file(slots, file->name.text, create);
	void *slot;
	int r;

	if (fd < 0)
		return fd;
	/* Writing, unlike growing the file, finds out now if there is no space for the page. */
	r = reserve_write(fd, header, sizeof(header));
	if (r < 0)
		return r;
	if (ftruncate(fd, sizeof(Slot)) < 0)
		return negative_errno();
	slot = mmap(NULL, sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (slot == MAP_FAILED)
		return negative_errno();
	file->slot = slot;
	return 0;
}

static int slot_file_open(Slots *slots, uint64_t cgroup_id, const Token *name, bool create,
			  SlotFile **ret)
{
	SlotFile *file = malloc(sizeof(SlotFile));
	int r;

	if (!file)
		return -ENOMEM;
	*file = (SlotFile){ .cgroup_id = cgroup_id, .name = *name };
	r = map_put(&slots->by_cgroup, cgroup_id, file);
	if (r >= 0)
		r = map_put_string(&slots->by_name, file->name.text, file);
	if (r >= 0)
		r = map_file(slots, file, create);
	if (r < 0) {
		slot_file_free(slots, file);
		return r;
	}
	*ret = file;
	return 0;
}

static void retire(Slots *slots, SlotFile *file)
{
	publish(slots, file, SLOT_RETIRED);
	remove_files(slots, file->cgroup_id, &file->name);
	slot_file_free(slots, file);
}

static int slot_file_create(Slots *slots, const Cgroup *cgroup, SlotFile **ret)
{
	Token name;
	int r = token_new(&name);

	if (r < 0)
		return r;
	r = record_write_for(NEED_ORDINARY, slots->records_fd, format_u64(cgroup->id).text,
			     json_pack("{s:s}", "slot", name.text));
	if (r >= 0)
		r = slot_file_open(slots, cgroup->id, &name, true, ret);
	if (r < 0)
		remove_files(slots, cgroup->id, &name);
	return r;
}

static int method_get_slot(Connection *connection, void *state, json_t *parameters)
{
	Slots *slots = state;
	const Cgroup *cgroup = connection->cgroup;
	SlotFile *file = map_get(&slots->by_cgroup, cgroup->id);
	int r;

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	if (file && faccessat(slots->dir_fd, file->name.text, F_OK, 0) < 0 && errno == ENOENT)
		retire(slots, TAKE_PTR(file));
	if (!file) {
		r = slot_file_create(slots, cgroup, &file);
		if (r < 0)
			return r;
		publish(slots, file, cgroup->node->held ? SLOT_CLOSED : SLOT_OPEN);
	}
	return connection_reply(connection,
				json_pack("{s:s+}", "slot", SLOTS_DIR "/", file->name.text));
}

static int restore_one(const char *name, json_t *record, void *userdata)
{
	Slots *slots = userdata;
	const Cgroup *cgroup = tree_find_record_name(slots->manager, name);
	SlotFile *file;
	uint64_t id;
	Token token;
	int r = -EBADMSG;

	if (parse_u64(name, &id) >= 0 && !map_get(&slots->by_cgroup, id) &&
	    token_parse(json_string_value(json_object_get(record, "slot")), &token) &&
	    !map_get_string(&slots->by_name, token.text))
		r = slot_file_open(slots, id, &token, false, &file);
	if (r == -ENOMEM)
		return r;
	if (r < 0)
		record_remove(slots->records_fd, name);
	else if (cgroup)
		publish(slots, file, cgroup->node->held ? SLOT_CLOSED : SLOT_OPEN);
	else
		retire(slots, file);
	return 0;
}

/* Someone may have it mapped, and would read its last word for good. */
static bool keep_or_retire(const char *name, void *userdata)
{
	Slots *slots = userdata;
	SlotFile *file;
	Token token;

	if (map_get_string(&slots->by_name, name))
		return true;
	if (token_parse(name, &token) && slot_file_open(slots, 0, &token, false, &file) >= 0)
		retire(slots, file);
	return false;
}

static int restore(Manager *m, void *state)
{
	Slots *slots = state;
	int r = records_each(slots->records_fd, restore_one, slots);

	return r < 0 ? r : dir_sweep(slots->dir_fd, keep_or_retire, slots);
}

static int start(Manager *m, void *state)
{
	Slots *slots = state;

	slots->manager = m;
	slots->dir_fd = dir_ensure_at(m->public_fd, SLOTS_DIR, 0711);
	slots->records_fd = records_open(m->runtime_fd, "slots");
	sigaction(SIGBUS,
		  &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO },
		  NULL);
	return slots->dir_fd < 0 ? slots->dir_fd : slots->records_fd;
}

static void stop(Manager *m, void *state)
{
	Slots *slots = state;

	MAP_FOREACH(SlotFile, file, &slots->by_cgroup) {
		munmap(file->slot, sizeof(Slot));
		free(file);
	}
	map_clear(&slots->by_cgroup);
	map_clear(&slots->by_name);
	closep(&slots->dir_fd);
	closep(&slots->records_fd);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Slots *slots = state;
	SlotFile *file = event->kind == EVENT_HELD_CHANGED || event->kind == EVENT_NODE_REMOVED
				 ? map_get(&slots->by_cgroup, event->node->id)
				 : NULL;

	if (file && event->kind == EVENT_NODE_REMOVED)
		retire(slots, file);
	else if (file)
		publish(slots, file, event->node->held ? SLOT_CLOSED : SLOT_OPEN);
}

static void trim(Manager *m, void *state, Cgroup *cgroup)
{
	const SlotFile *file = map_get(&((Slots *)state)->by_cgroup, cgroup->id);

	if (file)
		touch(file)->trims++;
}

static void tick(Manager *m, void *state)
{
	usec_t now = clock_now();

	LIST_FOREACH(SlotFile, file, &((Slots *)state)->closed, in_closed)
		touch(file)->heartbeat_usec = now;
}

const Feature feature_slots = {
	.name = "slots",
	.state_size = sizeof(Slots),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.trim = trim,
	.tick = tick,
	.methods = (const Method[]){ { "io.memgov.GetSlot", method_get_slot }, { 0 } },
};
