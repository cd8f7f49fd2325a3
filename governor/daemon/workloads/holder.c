/* A permit's files. */
#include "daemon/workloads/holder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/names.h"
#include "daemon/record.h"
#include "recording/format.h"
#include "wire/protocol.h"

/* Enough to empty the largest pipe that an unprivileged holder can have filled. */
#define FIFO_READS_MAX 257

int permit_new(Permits *permits, Connection *connection, Permit **ret)
{
	Permit *permit = malloc(sizeof(Permit));

	if (!permit)
		return -ENOMEM;
	*permit = (Permit){
		.permits = permits,
		.connection = connection,
		.pid = connection ? connection->peer.pid : 0,
		.uid = connection ? connection->peer.uid : 0,
		.record_fd = -1,
		.fifo_fd = -1,
	};
	list_append(&permits->all, &permit->in_permits);
	*ret = permit;
	return 0;
}

static void remove_files(Permit *permit)
{
	if (!permit->file.text[0])
		return;
	permit->fifo_source = sd_event_source_disable_unref(permit->fifo_source);
	closep(&permit->fifo_fd);
	closep(&permit->record_fd);
	unlinkat(permit->permits->fifos_fd, permit->file.text, 0);
	record_remove(permit->permits->records_fd, permit->file.text);
	permit->file.text[0] = '\0';
	permit->marked = false;
}

void permit_free(Permit *permit)
{
	if (permit->connection)
		permit->connection->permit = NULL;
	sd_event_source_disable_unref(permit->fifo_source);
	closep(&permit->fifo_fd);
	closep(&permit->record_fd);
	list_remove(&permit->in_permits);
	list_remove(&permit->in_news);
	list_remove(&permit->in_changed);
	free(permit);
}

void permit_end_job(Permit *permit, const Outcome *outcome)
{
	if (permit->token.text[0]) {
		map_remove_string(&permit->permits->by_token, permit->token.text);
		permit->token.text[0] = '\0';
		if (permit->marked || permit->record_fd < 0 || record_clear(permit->record_fd) < 0)
			remove_files(permit);
	}
	list_remove(&permit->in_news);
	list_remove(&permit->in_changed);
	if (permit->job)
		governor_end_job(permit->permits->manager->governor, permit->job, outcome,
				 clock_now());
}

void permit_destroy(Permit *permit)
{
	remove_files(permit);
	permit_end_job(permit, NULL);
	permit_free(permit);
}

int permit_open_fifo(Permit *permit)
{
	permit->fifo_fd = openat(permit->permits->fifos_fd, permit->file.text,
				 O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	return permit->fifo_fd < 0 ? negative_errno() : 0;
}

static int make_files(Permit *permit)
{
	const Permits *permits = permit->permits;
	int r = token_new(&permit->file);

	if (r < 0)
		return r;
	permit->record_fd = reserve_make_file(permits->records_fd, permit->file.text, 0600);
	if (permit->record_fd < 0)
		return permit->record_fd;
	r = reserve_make_node(permits->fifos_fd, permit->file.text, S_IFIFO | 0600);
	if (r < 0)
		return r;
	r = permit_open_fifo(permit);
	if (r < 0)
		return r;
	if (!manager_can_spare(permits->manager, permit->fifo_fd))
		return -EMFILE;
	return fchmod(permit->fifo_fd, FIFO_MODE) < 0 ? negative_errno() : 0;
}

static json_t *describe(const Permit *permit)
{
	const Job *job = permit->job;
	const Permit *outer =
		job->outer && job->outer->kind != JOB_CGROUP ? job->outer->userdata : NULL;
	json_t *record = json_pack(
		"{s:s s:I s:o s:i s:I s:s s:s* s:s* s:b s:I s:b s:s* s:b s:i s:s* s:b s:b s:i}",
		"permit", permit->token.text, "id", json_count(job->id), "cgroups",
		cgroup_ids_to_json(job->node), "pid", permit->pid, "uid", json_count(permit->uid),
		"pool", job->pool->name, "lane", job->lane, "name", job->name, "learn",
		job->sizing == SIZING_LEARNED, "bytes", json_count(job->bytes), "catch_up",
		job->catch_up, "outer", outer ? outer->token.text : NULL, "borrowed", job->borrowed,
		"kind", (int)job->kind, "digest", job->digest, "pausable", job->pausable,
		"repeatable", job->repeatable, "command_pid", permit->command_pid);

	return entry_unless_failed(record, job_save(job, figures_in(record)));
}

void permit_rewrite(Permit *permit)
{
	_cleanup_close_ int fd = -1;

	list_remove(&permit->in_changed);
	if (permit->record_fd < 0)
		fd = openat(permit->permits->records_fd, permit->file.text, O_WRONLY | O_CLOEXEC);
	/* If this fails, the record still says what was granted. */
	if (permit->record_fd >= 0 || fd >= 0)
		record_overwrite(fd >= 0 ? fd : permit->record_fd, describe(permit));
}

const char *permit_scope(const Permit *permit, const Node *node, char scope[static PATH_MAX])
{
	const Node *group = node->group->node;
	const char *name = strrchr(group->path, '/') + 1;

	if (!group->parent || !node->group->rules.builtin || cgroup_container(cgroup_of(group)))
		return NULL;
	snprintf(scope, PATH_MAX, "/run/systemd/transient/%s", name);
	if (access(scope, F_OK) < 0)
		return NULL;
	snprintf(scope, PATH_MAX, "%s/(transient, user %ju)",
		 group->parent->parent ? group->parent->path : "", (uintmax_t)permit->uid);
	return scope;
}

int permit_issue(Permit *permit)
{
	int r = permit->fifo_fd < 0 ? make_files(permit) : 0;

	if (r >= 0)
		r = token_new(&permit->token);
	if (r >= 0)
		r = map_put_string(&permit->permits->by_token, permit->token.text, permit);
	if (r >= 0)
		r = record_overwrite(permit->record_fd, describe(permit));
	/* Better a permit that a restart forgets than a job that fails for a full disk. */
	if (permit->token.text[0] && (r == -ENOSPC || r == -EDQUOT))
		return 0;
	if (r < 0)
		remove_files(permit);
	return r;
}

void permit_mark_stopped(Permit *permit)
{
	bool requeued = permit->job->stopped == RESULT_REQUEUED;

	permit->marked = true;
	fchmod(permit->fifo_fd, requeued ? FIFO_MODE_REQUEUED : FIFO_MODE_KILLED);
}

/* By reading, since poll() misses a writer that went before the FIFO was opened. */
bool permit_has_holder(const Permit *permit)
{
	char discarded[4096];
	ssize_t n = 1;

	for (int i = 0; n > 0 && i < FIFO_READS_MAX; i++)
		n = read(permit->fifo_fd, discarded, sizeof(discarded));
	return n != 0;
}

static int on_hang_up(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	permit_destroy(userdata);
	return 0;
}

void permit_follow_fifo(Permit *permit)
{
	closep(&permit->record_fd);
	if (!permit->token.text[0] || !permit_has_holder(permit))
		permit_destroy(permit);
	/* If this fails, the tick tries again. */
	else if (!permit->fifo_source)
		sd_event_add_io(permit->permits->manager->event, &permit->fifo_source,
				permit->fifo_fd, 0, on_hang_up, permit);
}
