/*
 * inotify only says where to look. Each name that it mentions is compared with what is there now,
 * by id, so events that are late, doubled or about an earlier cgroup of that name do no harm.
 */
#include "daemon/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "core/explain.h"
#include "daemon/log.h"
#include "daemon/sampler.h"
#include "host/cgroup.h"
#include "host/freezer.h"

#define WATCH_MASK (IN_CREATE | IN_DELETE | IN_MODIFY | IN_ONLYDIR)
#define RESCANS_PER_TICK 64
#define READS_PER_REFRESH 16
#define ROOT_ID_WITHOUT_CGROUPS 1

struct Tree {
	Manager *manager;
	int inotify_fd;
	sd_event_source *source;
	uint64_t watches_max;
	Map by_path, by_watch;
	List rescan;      /* cgroups with no watch, or whose last reading failed */
	Cgroup *adopting; /* the one that the next EVENT_NODE_ADDED is about */
	int adoption_error;
	bool refreshing, capped;
};

static void cgroup_free(Cgroup *cgroup)
{
	Tree *tree = cgroup->manager->tree;

	cgroup_stop_sampling(cgroup);
	if (cgroup->watch >= 0) {
		map_remove(&tree->by_watch, (uint64_t)cgroup->watch);
		inotify_rm_watch(tree->inotify_fd, cgroup->watch);
	}
	if (cgroup->counted_in)
		cgroup->counted_in->n_cgroups_below--;
	map_remove_string(&tree->by_path, cgroup->path);
	list_remove(&cgroup->in_rescan);
	closep(&cgroup->fd);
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

	if (cgroup->watch >= 0 || tree->by_watch.count >= tree->watches_max)
		return;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", cgroup->fd);
	wd = inotify_add_watch(tree->inotify_fd, path, WATCH_MASK);
	if (wd >= 0 && map_put(&tree->by_watch, (uint64_t)wd, cgroup) >= 0)
		cgroup->watch = wd;
	else if (wd >= 0)
		inotify_rm_watch(tree->inotify_fd, wd);
}

/* The outermost group below the root, since a tenant may be able to make groups inside its own. */
static Cgroup *tenant_of(const Cgroup *cgroup)
{
	Cgroup *tenant = NULL;

	for (const Node *node = cgroup->node->group->node; node->parent;
	     node = node->parent->group->node)
		tenant = cgroup_of(node);
	return tenant;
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
		.depth = parent ? parent->depth + 1 : 0,
		.counted_in = parent ? tenant_of(parent) : NULL,
		.probe = PROBE_CLOSED,
		.extra_budget_bytes = BYTES_UNLIMITED,
		.extra_interval = USEC_INFINITY,
	};
	memcpy(cgroup->path, path, path_size);
	if (cgroup->counted_in)
		cgroup->counted_in->n_cgroups_below++;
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
	const Cgroup *tenant = tenant_of(parent);
	_cleanup_close_ int fd = -1;
	uint64_t id;
	int r;

	if (parent->depth >= TREE_DEPTH_MAX ||
	    (tenant && tenant->n_cgroups_below >= GROUP_CGROUPS_MAX))
		return -E2BIG;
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
	if (cgroup_is_gone(error) || error == -EACCES)
		return;
	if (error == -E2BIG || error == -ENAMETOOLONG) {
		tree->capped = true;
		log_limited(0, "%s has too many cgroups, or too deep: counting %s as part of it",
			    parent->path, name);
		return;
	}
	tree->adoption_error = error;
	log_limited(error, "Cannot follow %s in %s, and will try again", name, parent->path);
	rescan_later(tree, parent);
}

/* Makes the model agree with what has this name now, and returns that, or NULL. */
static Cgroup *reconcile(Tree *tree, Cgroup *parent, const char *name)
{
	char path[PATH_MAX];
	Cgroup *child;
	struct stat st;
	int r = 0;

	if (freezer_has_name(name))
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
		governor_remove_node(tree->manager->governor, child->node, clock_now());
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
	return 0;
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
		if (!cgroup_of(child)->seen)
			governor_remove_node(tree->manager->governor, child, clock_now());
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

/* The watch comes first, so that no change falls between it and the reading. */
static void rescan(Tree *tree, Cgroup *cgroup)
{
	list_remove(&cgroup->in_rescan);
	watch(tree, cgroup);
	if (cgroup->watch < 0)
		rescan_later(tree, cgroup);
	refresh_populated(cgroup);
	reread_settings(tree, cgroup);
	cgroup->events_changed = true;
	MANAGER_CALL(tree->manager, file_changed, cgroup, NULL);
	rescan_children(tree, cgroup);
}

static void file_changed(Tree *tree, Cgroup *cgroup, const char *file)
{
	if (streq(file, "cgroup.events"))
		refresh_populated(cgroup);
	else if (streq(file, "memory.events"))
		cgroup->events_changed = true;
	else if (memory_is_setting(file))
		reread_settings(tree, cgroup);
	/* Files that come and go with a controller give no event of their own. */
	else if (streq(file, "cgroup.subtree_control"))
		LIST_FOREACH(Node, child, &cgroup->node->children, in_parent)
			reread_settings(tree, cgroup_of(child));
	MANAGER_CALL(tree->manager, file_changed, cgroup, file);
}

static void handle(Tree *tree, const struct inotify_event *event)
{
	Cgroup *cgroup = map_get(&tree->by_watch, (uint64_t)event->wd);
	Node *root = tree->manager->governor->root;

	if (event->mask & IN_Q_OVERFLOW) {
		log_limited(0, "Missed some changes to cgroups; reading the tree again");
		for (Node *node = root; node; node = node_walk_next(root, node))
			rescan(tree, cgroup_of(node));
	} else if (cgroup && event->len > 0) {
		if (event->mask & IN_ISDIR)
			reconcile(tree, cgroup, event->name);
		else
			file_changed(tree, cgroup, event->name);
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

static int on_inotify(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	tree_refresh(userdata);
	return 0;
}

void tree_tick(Tree *tree)
{
	unsigned count = 0;

	LIST_FOREACH(Cgroup, cgroup, &tree->rescan, in_rescan)
		if (++count == RESCANS_PER_TICK)
			break;
	tree->adoption_error = 0;
	for (; count > 0 && !list_is_empty(&tree->rescan); count--)
		rescan(tree, LIST_FIRST_ITEM(&tree->rescan, Cgroup, in_rescan));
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

void tree_report(const Tree *tree, json_t *notes, json_t *degraded)
{
	size_t unwatched = tree->by_path.count - tree->by_watch.count;

	if (tree->manager->cgroup_fd < 0)
		report_add(notes, "There is no cgroup v2 tree, so all callers are one group.");
	else if (unwatched > 0)
		report_add(notes,
			   "%zu cgroups have no inotify watch, so changes to them are seen late; "
			   "raise fs.inotify.max_user_watches and max_user_instances.",
			   unwatched);
	if (tree->capped)
		report_add(notes,
			   "Cgroups more than %d deep, or past %d in one group, count as their "
			   "nearest ancestor.",
			   TREE_DEPTH_MAX, GROUP_CGROUPS_MAX);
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
	tree->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (tree->inotify_fd < 0) {
		log_warning_errno(negative_errno(), "Cannot watch cgroups, so polling them");
	} else {
		tree->watches_max = watches_allowed();
		r = sd_event_add_io(m->event, &tree->source, tree->inotify_fd, EPOLLIN, on_inotify,
				    tree);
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
		cgroup_stop_sampling(cgroup);
		closep(&cgroup->fd);
		free(cgroup);
	}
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
