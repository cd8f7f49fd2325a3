/*
 * inotify only says where to look. Each name that it mentions is compared with what is there now,
 * by id, so events that are late, doubled or about an earlier cgroup of that name do no harm.
 *
 * So any event may also be dropped, if its cgroup is read again later. That is how a tenant is kept
 * to its share of time: work is done in short turns, and what is left goes to the backlog.
 */
#include "daemon/sense/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "core/explain.h"
#include "daemon/log.h"
#include "daemon/sense/backlog.h"
#include "daemon/sense/quota.h"
#include "daemon/sense/sampler.h"
#include "host/cgroup.h"
#include "host/freezer.h"
#include "host/namespace.h"

#define WATCH_MASK (IN_CREATE | IN_DELETE | IN_MODIFY | IN_ONLYDIR)
#define RESCANS_PER_TICK 64
#define READS_PER_REFRESH 16
#define CHANGES_PER_TURN 32
/* Its directory and two event files, and as many again are left for clients. */
#define DESCRIPTORS_PER_CGROUP 6
#define ROOT_ID_WITHOUT_CGROUPS 1

struct Tree {
	Manager *manager;
	int inotify_fd;
	sd_event_source *source;
	uint64_t watches_max;
	Map by_path, by_watch;
	List rescan; /* cgroups with no watch, or whose last reading failed */
	List full;   /* tenants with cgroups that are past their quota */
	Backlog backlog;
	uint64_t n_cgroups;    /* of all tenants */
	uint64_t changes_left; /* in this turn */
	Cgroup *adopting;      /* the one that the next EVENT_NODE_ADDED is about */
	int adoption_error;
	bool refreshing, too_deep, foreign_mount;
};

static void unwatch(Tree *tree, Cgroup *cgroup)
{
	if (cgroup->watch < 0)
		return;
	map_remove(&tree->by_watch, (uint64_t)cgroup->watch);
	inotify_rm_watch(tree->inotify_fd, cgroup->watch);
	cgroup->watch = -1;
}

static void close_files(Cgroup *cgroup)
{
	cgroup_stop_sampling(cgroup);
	FOREACH_ARRAY(fd, cgroup->held_fds, ELEMENTSOF(cgroup->held_fds))
		closep(fd);
	closep(&cgroup->fd);
}

static void cgroup_free(Cgroup *cgroup)
{
	Tree *tree = cgroup->manager->tree;

	unwatch(tree, cgroup);
	close_files(cgroup);
	if (cgroup->counted_in) {
		cgroup->counted_in->quota.n_cgroups--;
		tree->n_cgroups--;
	}
	map_remove_string(&tree->by_path, cgroup->path);
	list_remove(&cgroup->in_rescan);
	list_remove(&cgroup->in_full);
	backlog_forget(cgroup);
	free(cgroup);
}
DEFINE_CLEANUP(Cgroup *, cgroup_free)

static void rescan_later(Tree *tree, Cgroup *cgroup)
{
	if (!list_is_linked(&cgroup->in_rescan))
		list_append(&tree->rescan, &cgroup->in_rescan);
}

static void watch(Tree *tree, Cgroup *cgroup)
{
	char path[32];
	int wd;

	if (cgroup->watch >= 0 || tree->inotify_fd < 0 || tree->by_watch.count >= tree->watches_max)
		return;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", cgroup->fd);
	wd = inotify_add_watch(tree->inotify_fd, path, WATCH_MASK);
	if (wd >= 0 && map_put(&tree->by_watch, (uint64_t)wd, cgroup) >= 0)
		cgroup->watch = wd;
	else if (wd >= 0)
		inotify_rm_watch(tree->inotify_fd, wd);
}

/*
 * The kernel tells inotify of its own changes to a file only while the file's inode is cached, and
 * memory pressure evicts inodes. They are opened anew each time, since enabling a controller
 * replaces its files.
 */
static void hold_event_files(Tree *tree, Cgroup *cgroup)
{
	static const char *const names[] = { "cgroup.events", "memory.events" };

	for (size_t i = 0; i < ELEMENTSOF(names); i++) {
		int *fd = &cgroup->held_fds[i];

		closep(fd);
		*fd = openat(cgroup->fd, names[i], O_PATH | O_CLOEXEC);
		if (*fd < 0 && (errno == ENOENT || errno == ENODEV))
			continue;
		if (*fd < 0 || (uint64_t)*fd > tree->manager->descriptors_max / 2) {
			closep(fd);
			rescan_later(tree, cgroup);
		}
	}
}

static bool has_room(const Tree *tree, const Cgroup *tenant)
{
	uint64_t capacity =
		min_u64(tree->watches_max, tree->manager->descriptors_max / DESCRIPTORS_PER_CGROUP);

	return tenant_has_room(tenant, sub_sat(capacity, tree->n_cgroups));
}

/* Whether this turn allows one more change. If not, the cgroup is left for a later one. */
static bool may_change(Tree *tree, Cgroup *cgroup)
{
	if (tree->changes_left == 0) {
		backlog_add(&tree->backlog, cgroup);
		return false;
	}
	tree->changes_left--;
	return true;
}

/* Takes over fd. If it fails, nothing of the attempt is left. */
static int adopt(Tree *tree, Cgroup *parent, const char *path, uint64_t id, int fd, Cgroup **ret)
{
	_cleanup_close_ int owned_fd = fd;
	_cleanup_free_ char *printable = text_escape(path);
	size_t path_size = strlen(path) + 1;
	_cleanup_(cgroup_freep) Cgroup *cgroup =
		printable ? malloc(sizeof(Cgroup) + path_size) : NULL;
	Node *node;
	int r;

	if (!cgroup)
		return -ENOMEM;
	*cgroup = (Cgroup){
		.manager = tree->manager,
		.id = id,
		.fd = TAKE_FD(owned_fd),
		.settings = MEMORY_SETTINGS_NONE,
		.watch = -1,
		.held_fds = { -1, -1 },
		.depth = parent ? parent->depth + 1 : 0,
		.probe = PROBE_CLOSED,
		.extra_budget_bytes = BYTES_UNLIMITED,
		.extra_interval = USEC_INFINITY,
	};
	memcpy(cgroup->path, path, path_size);
	if (parent && tenant_of(parent)->depth > 0) {
		cgroup->counted_in = tenant_of(parent);
		cgroup->counted_in->quota.n_cgroups++;
		tree->n_cgroups++;
	}
	r = map_put_string(&tree->by_path, cgroup->path, cgroup);
	if (r < 0)
		return r;

	tree->adopting = cgroup;
	r = governor_add_node(tree->manager->governor, parent ? parent->node : NULL, id, printable,
			      clock_now(), &node);
	tree->adopting = NULL;
	if (r < 0)
		return r;
	*ret = TAKE_PTR(cgroup);
	return 0;
}

static void rescan(Tree *tree, Cgroup *cgroup);

static int adopt_child(Tree *tree, Cgroup *parent, const char *name, const char *path, Cgroup **ret)
{
	_cleanup_close_ int fd = -1;
	uint64_t id;
	int r;

	if (parent->depth >= TREE_DEPTH_MAX)
		return -E2BIG;
	if (!parent->crowded)
		quota_check_owner(parent);
	if (!has_room(tree, tenant_of(parent)))
		return -EDQUOT;
	if (!may_change(tree, parent))
		return -EAGAIN;
	fd = cgroup_open_at(parent->fd, name, &id);
	if (fd < 0)
		return fd;
	if (!manager_can_spare(tree->manager, fd))
		return -EMFILE;
	r = adopt(tree, parent, path, id, TAKE_FD(fd), ret);
	if (r >= 0)
		rescan(tree, *ret);
	return r;
}

static void note_failure(Tree *tree, Cgroup *parent, const char *name, int error)
{
	if (cgroup_is_gone(error) || error == -EACCES || error == -EAGAIN)
		return;
	if (error == -EDQUOT) {
		Cgroup *tenant = tenant_of(parent);

		if (!tenant->quota.was_reached)
			log_limited(0, "%s is at its quota of %u cgroups", tenant->node->path,
				    tenant->quota.n_cgroups);
		tenant->quota.was_reached = true;
		list_append(&tree->full, &tenant->in_full);
		parent->crowded = true;
		return;
	}
	if (error == -E2BIG || error == -ENAMETOOLONG) {
		tree->too_deep = true;
		log_limited(0, "%s is too deep: counting %s as part of it", parent->path, name);
		return;
	}
	tree->adoption_error = error;
	log_limited(error, "Cannot follow %s in %s, and will try again", name, parent->path);
	rescan_later(tree, parent);
}

static void forget(Tree *tree, Node *node)
{
	MANAGER_CALL(tree->manager, forgetting);
	MANAGER_CALL(tree->manager, hanging_up, cgroup_of(node));
	governor_remove_node(tree->manager->governor, node, clock_now());
}

/* Makes the model agree with what has this name now, and returns that, or NULL. */
static Cgroup *reconcile(Tree *tree, Cgroup *parent, const char *name)
{
	char path[PATH_MAX];
	Cgroup *child;
	struct stat st;
	int r = 0;

	if (freezer_is_at(parent->fd, name))
		return NULL;
	if ((size_t)snprintf(path, sizeof(path), "%s/%s", parent->depth > 0 ? parent->path : "",
			     name) >= sizeof(path)) {
		note_failure(tree, parent, name, -ENAMETOOLONG);
		return NULL;
	}
	child = map_get_string(&tree->by_path, path);
	if (child) {
		if (fstatat(parent->fd, name, &st, 0) < 0)
			r = negative_errno();
		if (r < 0 && r != -ENOENT)
			note_failure(tree, parent, name, r);
		if (r < 0 ? r != -ENOENT : st.st_ino == child->id)
			return child;
		forget(tree, child->node);
	}
	if (r >= 0)
		r = adopt_child(tree, parent, name, path, &child);
	if (r < 0)
		note_failure(tree, parent, name, r);
	return r < 0 ? NULL : child;
}

static int visit_child(const char *name, uint64_t id, void *userdata)
{
	Cgroup *parent = userdata, *child = tree_find_id(parent->manager, id);

	if (!child)
		child = reconcile(parent->manager->tree, parent, name);
	if (child)
		child->seen = true;
	return list_is_linked(&parent->in_backlog) ? -EAGAIN : 0;
}

static void rescan_children(Tree *tree, Cgroup *cgroup)
{
	int r;

	LIST_FOREACH(Node, child, &cgroup->node->children, in_parent)
		cgroup_of(child)->seen = false;
	r = cgroup_each_child(cgroup->fd, visit_child, cgroup);
	if (r < 0) {
		note_failure(tree, cgroup, "the cgroups", r);
		return;
	}
	LIST_FOREACH(Node, child, &cgroup->node->children, in_parent)
		if (!cgroup_of(child)->seen && may_change(tree, cgroup))
			forget(tree, child);
}

static void reread_settings(Tree *tree, Cgroup *cgroup)
{
	int r = cgroup_refresh_settings(cgroup);

	if (r < 0)
		note_failure(tree, cgroup, "the limits", r);
}

static void refresh_populated(Cgroup *cgroup)
{
	/* The root has no such file. What cannot be read is taken to have processes. */
	int r = cgroup->depth == 0 ? 1 : cgroup_is_populated(cgroup->fd);

	if (r < 0)
		rescan_later(cgroup->manager->tree, cgroup);
	if ((r != 0) != cgroup->node->populated)
		governor_set_populated(cgroup->manager->governor, cgroup->node, r != 0,
				       clock_now());
}

static void note_events(Cgroup *cgroup)
{
	cgroup->events_changed = cgroup_of(cgroup->manager->governor->root)->events_changed = true;
	cgroup_check_soon(cgroup);
}

/* The watch comes first, so that no change falls between it and the reading. */
static void rescan(Tree *tree, Cgroup *cgroup)
{
	list_remove(&cgroup->in_rescan);
	list_remove(&cgroup->in_backlog);
	cgroup->crowded = false;
	watch(tree, cgroup);
	if (cgroup->watch < 0)
		rescan_later(tree, cgroup);
	hold_event_files(tree, cgroup);
	refresh_populated(cgroup);
	reread_settings(tree, cgroup);
	note_events(cgroup);
	MANAGER_CALL(tree->manager, file_changed, cgroup, NULL);
	rescan_children(tree, cgroup);
}

static void rescan_in_a_turn(Cgroup *cgroup)
{
	Tree *tree = cgroup->manager->tree;

	tree->changes_left = CHANGES_PER_TURN;
	rescan(tree, cgroup);
}

/* Files that come and go with a controller give no event of their own. */
static void controllers_changed(Tree *tree, Cgroup *parent)
{
	LIST_FOREACH(Node, child, &parent->node->children, in_parent) {
		if (!may_change(tree, cgroup_of(child)))
			continue;
		hold_event_files(tree, cgroup_of(child));
		reread_settings(tree, cgroup_of(child));
	}
}

static void file_changed(Tree *tree, Cgroup *cgroup, const char *file)
{
	if (streq(file, "cgroup.events"))
		refresh_populated(cgroup);
	else if (streq(file, "memory.events"))
		note_events(cgroup);
	else if (memory_is_setting(file))
		reread_settings(tree, cgroup);
	else if (streq(file, "cgroup.subtree_control"))
		controllers_changed(tree, cgroup);
	MANAGER_CALL(tree->manager, file_changed, cgroup, file);
}

static void handle_in_a_turn(Tree *tree, Cgroup *cgroup, const struct inotify_event *event)
{
	Cgroup *tenant = tenant_of(cgroup);
	usec_t started;

	/* Without the watch, it cannot fill the queue that all tenants share. */
	if (!tenant_has_time(tenant, clock_now())) {
		unwatch(tree, cgroup);
		backlog_add(&tree->backlog, cgroup);
		return;
	}
	started = tenant_start_work();
	tree->changes_left = CHANGES_PER_TURN;
	if (event->mask & IN_ISDIR)
		reconcile(tree, cgroup, event->name);
	else
		file_changed(tree, cgroup, event->name);
	tenant_end_work(tenant, started);
}

static void handle(Tree *tree, const struct inotify_event *event)
{
	Cgroup *cgroup = map_get(&tree->by_watch, (uint64_t)event->wd);

	if (event->mask & IN_Q_OVERFLOW) {
		log_limited(0, "Missed some changes to cgroups; reading the tree again");
		NODE_FOREACH(node, tree->manager->governor->root)
			backlog_add(&tree->backlog, cgroup_of(node));
	} else if (cgroup && event->len > 0) {
		handle_in_a_turn(tree, cgroup, event);
	}
}

void tree_refresh(Tree *tree)
{
	_Alignas(struct inotify_event) char buffer[4096];

	if (tree->refreshing || tree->inotify_fd < 0)
		return;
	tree->refreshing = true;
	for (unsigned i = 0; i < READS_PER_REFRESH; i++) {
		ssize_t size = read(tree->inotify_fd, buffer, sizeof(buffer));

		for (ssize_t offset = 0; offset < size;) {
			const struct inotify_event *event = (const void *)(buffer + offset);

			handle(tree, event);
			offset += (ssize_t)(sizeof(*event) + event->len);
		}
		if (size < (ssize_t)(sizeof(buffer) - sizeof(struct inotify_event) - NAME_MAX - 1))
			break;
	}
	tree->refreshing = false;
}

void tree_catch_up(Tree *tree)
{
	tree_refresh(tree);
	backlog_hurry(&tree->backlog);
}

static int on_inotify(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	tree_refresh(userdata);
	return 0;
}

static void use_new_room(Tree *tree, Cgroup *tenant)
{
	list_remove(&tenant->in_full);
	NODE_FOREACH(node, tenant->node)
		if (cgroup_of(node)->crowded)
			backlog_add(&tree->backlog, cgroup_of(node));
}

void tree_tick(Tree *tree)
{
	unsigned count = 0;

	tree->adoption_error = 0;
	LIST_FOREACH(Cgroup, cgroup, &tree->rescan, in_rescan) {
		if (count++ == RESCANS_PER_TICK)
			break;
		backlog_add(&tree->backlog, cgroup);
	}
	LIST_FOREACH(Cgroup, tenant, &tree->full, in_full)
		if (has_room(tree, tenant))
			use_new_room(tree, tenant);
	backlog_work(&tree->backlog);
}

void tree_event(Tree *tree, const Event *event)
{
	if (event->kind == EVENT_NODE_ADDED) {
		tree->adopting->node = event->node;
		event->node->userdata = tree->adopting;
	} else {
		cgroup_free(cgroup_of(event->node));
	}
}

static void report_unwatched(const Tree *tree, json_t *notes, json_t *degraded)
{
	size_t count = 0;

	LIST_FOREACH(Cgroup, cgroup, &tree->rescan, in_rescan)
		count += cgroup->watch < 0;
	if (count > 0)
		report_add(count > RESCANS_PER_TICK ? degraded : notes,
			   "%zu cgroups have no inotify watch, so changes to them are seen late; "
			   "raise fs.inotify.max_user_watches and max_user_instances.",
			   count);
}

void tree_report(const Tree *tree, json_t *notes, json_t *degraded)
{
	if (tree->manager->cgroup_fd < 0)
		report_add(notes, "There is no cgroup v2 tree, so all callers are one group.");
	if (tree->foreign_mount)
		report_add(degraded,
			   "/sys/fs/cgroup belongs to another cgroup namespace, so callers' "
			   "limits cannot be found; run memgovd in the host's.");
	report_unwatched(tree, notes, degraded);
	if (tree->too_deep)
		report_add(notes, "Cgroups more than %d deep count as their nearest ancestor.",
			   TREE_DEPTH_MAX);
	LIST_FOREACH(Cgroup, tenant, &tree->full, in_full)
		report_add(
			degraded,
			"%s is at its quota of %u cgroups, so limits on its others are not seen.",
			tenant->node->path, tenant->quota.n_cgroups);
	if (tree->adoption_error < 0)
		report_add(degraded, "Some cgroups cannot be followed: %s.",
			   strerror(-tree->adoption_error));
}

Cgroup *tree_find_nearest(Tree *tree, const char *path)
{
	Cgroup *cgroup = cgroup_of(tree->manager->governor->root);

	tree_refresh(tree);
	while (cgroup->fd >= 0) {
		char name[NAME_MAX + 1];
		Cgroup *child;
		size_t length;

		path += strspn(path, "/");
		length = strcspn(path, "/");
		if (length == 0 || length > NAME_MAX)
			break;
		*(char *)mempcpy(name, path, length) = '\0';
		tree->changes_left = CHANGES_PER_TURN;
		/* ".." is how a cgroup outside our namespace is shown. */
		child = streq(name, ".") || streq(name, "..") ? NULL
							      : reconcile(tree, cgroup, name);
		if (!child)
			break;
		cgroup = child;
		path += length;
	}
	return cgroup;
}

/* The allowance is shared with every other program of this user, systemd among them. */
static uint64_t watches_allowed(void)
{
	uint64_t allowed = 8192;
	char text[32];

	if (file_read_text_at(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", text,
			      sizeof(text)) > 0)
		parse_u64(text, &allowed);
	return allowed / 2;
}

int tree_new(Manager *m, Tree **ret)
{
	Tree *tree = calloc(1, sizeof(Tree));
	int r;

	if (!tree)
		return -ENOMEM;
	tree->manager = m;
	tree->backlog = (Backlog){ .manager = m, .work = rescan_in_a_turn };
	tree->watches_max = watches_allowed();
	tree->foreign_mount = m->has_memory_controller && namespace_differs_from_mount();
	tree->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (tree->inotify_fd < 0) {
		log_warning_errno(negative_errno(), "Cannot watch cgroups, so polling them");
	} else {
		r = sd_event_add_io(m->event, &tree->source, tree->inotify_fd, EPOLLIN, on_inotify,
				    tree);
		/* A new job must be known by the time that its charges wake the daemon. */
		if (r >= 0)
			r = sd_event_source_set_priority(tree->source, PRIORITY_SENSE);
		if (r < 0) {
			tree_free(tree);
			return r;
		}
	}
	*ret = tree;
	return 0;
}

int tree_scan(Tree *tree)
{
	Manager *m = tree->manager;
	uint64_t id = ROOT_ID_WITHOUT_CGROUPS;
	int fd = m->cgroup_fd < 0 ? -1 : cgroup_open_at(m->cgroup_fd, ".", &id);
	Cgroup *root;
	int r;

	if (fd < 0 && m->cgroup_fd >= 0)
		return fd;
	r = adopt(tree, NULL, "/", id, fd, &root);
	if (r < 0)
		return r;
	/* The host first: every other sample needs its free swap. */
	cgroup_start_sampling(root);
	refresh_populated(root);
	/* In one go, since records of an earlier daemon can name any cgroup. */
	tree->changes_left = UINT64_MAX;
	if (root->fd >= 0)
		rescan(tree, root);
	return 0;
}

void tree_free(Tree *tree)
{
	if (!tree)
		return;
	sd_event_source_disable_unref(tree->source);
	closep(&tree->inotify_fd);
	MAP_FOREACH(Cgroup, cgroup, &tree->by_path) {
		close_files(cgroup);
		free(cgroup);
	}
	backlog_done(&tree->backlog);
	map_clear(&tree->by_path);
	map_clear(&tree->by_watch);
	free(tree);
}

const char *cgroup_undrained_reason(Cgroup *cgroup)
{
	/* inotify tells of a first process only some milliseconds later. */
	if (cgroup->node->group->drained)
		refresh_populated(cgroup);
	if (cgroup->node->group->drained && cgroup->depth > 0 &&
	    cgroup_is_populated(cgroup->fd) < 0)
		return "the cgroup cannot be read";
	return group_undrained_reason(cgroup->node->group);
}
