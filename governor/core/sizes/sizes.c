/*
 * The store of learned sizes. A size is kept under a scope, which is usually a group's path, a
 * name, and a digest or none. Each scope forgets only its own, so no tenant can push out another's.
 *
 * It is only advice: what there is no memory to keep is not learned.
 */
#include <stdio.h>

#include "core/internal.h"

#define SCOPE_SIZES_MAX 4096
/* Past this the scope with the most pays. */
#define SIZES_MAX 32768

typedef struct Scope {
	Map sizes;
	List by_use;
	char path[];
} Scope;

typedef struct KeptSize {
	Scope *scope;
	uint64_t peak_bytes, earlier_peak_bytes; /* in this span of runs, and in the one before */
	uint64_t typical_bytes;
	uint32_t n_runs;
	List in_scope, in_sizes;
	const char *name, *digest;
	char key[]; /* and after it, the name */
} KeptSize;

/* "name\ndigest", which is unique since both are printable. */
typedef struct Key {
	char text[2 * LABEL_MAX + 2];
} Key;

static void key_make(Key *key, const char *name, const char *digest)
{
	char *end = mempcpy(key->text, name, strnlen(name, LABEL_MAX));

	*end++ = '\n';
	if (digest)
		end = mempcpy(end, digest, strnlen(digest, LABEL_MAX));
	*end = '\0';
}

static uint64_t peak_of(const KeptSize *kept)
{
	return max_u64(kept->peak_bytes, kept->earlier_peak_bytes);
}

static void scope_free_if_empty(Sizes *sizes, Scope *scope)
{
	if (scope->sizes.count > 0)
		return;
	map_remove_string(&sizes->scopes, scope->path);
	map_clear(&scope->sizes);
	free(scope);
}

static void forget(Sizes *sizes, KeptSize *kept)
{
	map_remove_string(&kept->scope->sizes, kept->key);
	list_remove(&kept->in_scope);
	list_remove(&kept->in_sizes);
	scope_free_if_empty(sizes, kept->scope);
	sizes->count--;
	free(kept);
}

/* Among scopes with as many, the one that has gone unused for longest. */
static Scope *fullest_scope(const Sizes *sizes)
{
	Scope *fullest = LIST_FIRST_ITEM(&sizes->by_use, KeptSize, in_sizes)->scope;

	MAP_FOREACH(Scope, scope, &sizes->scopes)
		if (scope->sizes.count > fullest->sizes.count)
			fullest = scope;
	return fullest;
}

static Scope *scope_ensure(Sizes *sizes, const char *path)
{
	Scope *scope = map_get_string(&sizes->scopes, path);
	size_t size = strlen(path) + 1;

	if (scope)
		return scope;
	scope = calloc(1, sizeof(Scope) + size);
	if (scope && map_put_string(&sizes->scopes, memcpy(scope->path, path, size), scope) >= 0)
		return scope;
	free(scope);
	return NULL;
}

static KeptSize *kept_new(Sizes *sizes, Scope *scope, const Key *key)
{
	size_t key_size = strlen(key->text) + 1, name_length = strcspn(key->text, "\n");
	KeptSize *kept = calloc(1, sizeof(KeptSize) + key_size + name_length + 1);

	if (!kept ||
	    map_put_string(&scope->sizes, memcpy(kept->key, key->text, key_size), kept) < 0) {
		free(kept);
		scope_free_if_empty(sizes, scope);
		return NULL;
	}
	kept->scope = scope;
	kept->name = memcpy(kept->key + key_size, key->text, name_length);
	if (key->text[name_length + 1])
		kept->digest = kept->key + name_length + 1;
	sizes->count++;
	return kept;
}

static KeptSize *kept_ensure(Sizes *sizes, const char *path, const char *name, const char *digest)
{
	Scope *scope = scope_ensure(sizes, path);
	KeptSize *kept;
	Key key;

	if (!scope)
		return NULL;
	key_make(&key, name, digest);
	kept = map_get_string(&scope->sizes, key.text) ?: kept_new(sizes, scope, &key);
	if (!kept)
		return NULL;
	list_append(&scope->by_use, &kept->in_scope);
	list_append(&sizes->by_use, &kept->in_sizes);
	if (scope->sizes.count > SCOPE_SIZES_MAX)
		forget(sizes, LIST_FIRST_ITEM(&scope->by_use, KeptSize, in_scope));
	else if (sizes->count > SIZES_MAX)
		forget(sizes, LIST_FIRST_ITEM(&fullest_scope(sizes)->by_use, KeptSize, in_scope));
	return kept;
}

Size sizes_find(const Sizes *sizes, const char *path, const char *name, const char *digest)
{
	const Scope *scope = map_get_string(&sizes->scopes, path);
	const KeptSize *kept;
	Key key;

	if (!scope)
		return (Size){ 0 };
	key_make(&key, name, digest);
	kept = map_get_string(&scope->sizes, key.text);
	if (!kept)
		return (Size){ 0 };
	return (Size){ peak_of(kept), kept->typical_bytes, kept->n_runs };
}

void sizes_note(Sizes *sizes, const char *path, const char *name, const char *digest, Size size)
{
	KeptSize *kept = kept_ensure(sizes, path, name, digest);

	if (!kept)
		return;
	if (size.n_runs > 0) {
		kept->typical_bytes =
			average_in(kept->typical_bytes, kept->n_runs, size.typical_bytes);
		if (++kept->n_runs % SIZES_SPAN_RUNS == 0) {
			kept->earlier_peak_bytes = kept->peak_bytes;
			kept->peak_bytes = 0;
		}
	}
	if (kept->n_runs > 0 && (size.n_runs > 0 || size.peak_bytes > peak_of(kept)))
		sizes->generation++;
	kept->peak_bytes = max_u64(kept->peak_bytes, size.peak_bytes);
}

void sizes_done(Sizes *sizes)
{
	LIST_FOREACH(KeptSize, kept, &sizes->by_use, in_sizes)
		forget(sizes, kept);
	map_clear(&sizes->scopes);
}

uint64_t governor_sizes_generation(const Governor *g)
{
	return g->sizes.generation;
}

int governor_sizes_each(const Governor *g, int (*visit)(const LearnedSize *size, void *userdata),
			void *userdata)
{
	LIST_FOREACH(KeptSize, kept, &g->sizes.by_use, in_sizes) {
		LearnedSize size = { kept->scope->path, kept->name,   peak_of(kept),
				     kept->n_runs,      kept->digest, kept->typical_bytes };
		int r = kept->n_runs > 0 ? visit(&size, userdata) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

size_t governor_sizes_forget(Governor *g, const char *group, const char *name)
{
	size_t count = 0;

	LIST_FOREACH(KeptSize, kept, &g->sizes.by_use, in_sizes)
		if (streq(kept->name, name) && (!group || streq(kept->scope->path, group))) {
			count += kept->n_runs > 0;
			forget(&g->sizes, kept);
		}
	g->sizes.generation++;
	return count;
}

int governor_sizes_load(Governor *g, const LearnedSize *size)
{
	KeptSize *kept = kept_ensure(&g->sizes, size->group, size->name, size->digest);

	if (!kept)
		return -ENOMEM;
	kept->peak_bytes = min_u64(size->peak_bytes, BYTES_MAX);
	kept->typical_bytes = min_u64(size->typical_bytes ?: BYTES_MAX, kept->peak_bytes);
	kept->n_runs = (uint32_t)max_u64(size->n_runs, 1);
	return 0;
}
