/* The manager is asked, so that aliases, drop-ins and implied settings count as it counts them. */
#include "ctl/adopt/services.h"

#include "base/file.h"
#include "ctl/adopt/systemctl.h"
#include "ctl/cli.h"
#include "host/unit.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"
#define PATTERN_CHARACTERS "*?[]!^"
/* A template has no properties, but any instance of it has. */
#define SOME_INSTANCE "memgov"

typedef struct Unit {
	UnitName id, load_state, triggers;
	char *shown;
} Unit;

int unit_name_parse(const char *text, UnitName *ret)
{
	static const char *const suffixes[] = { ".service", ".timer", ".path",   ".socket",
						".slice",   ".scope", ".target", ".mount" };
	const char *suffix = ".service";

	FOREACH_ARRAY(known, suffixes, ELEMENTSOF(suffixes))
		if (endswith(text, *known))
			suffix = "";
	if (!*text || strchr(".@", *text) ||
	    text[strspn(text, NAME_CHARACTERS PATTERN_CHARACTERS)] ||
	    (size_t)snprintf(ret->text, sizeof(ret->text), "%s%s", text, suffix) > UNIT_NAME_MAX) {
		cli_error("'%s' is not the name of a unit", text);
		return -EINVAL;
	}
	return 0;
}

static void unit_done(Unit *unit)
{
	free(TAKE_PTR(unit->shown));
}

static UnitName first_word(const char *shown, const char *key)
{
	const char *value = shown_value(shown, key);
	UnitName word;

	snprintf(word.text, sizeof(word.text), "%.*s", (int)strcspn(value, " \n"), value);
	return word;
}

static void drop_instance(UnitName *name)
{
	char *at = strchr(name->text, '@'), *suffix = strrchr(name->text, '.');

	if (at && suffix > at)
		memmove(at + 1, suffix, strlen(suffix) + 1);
}

static int unit_show(bool user, const char *name, Unit *ret)
{
	const char *at = strstr(name, "@.");
	char instance[sizeof(UnitName) + sizeof(SOME_INSTANCE)];
	_cleanup_free_ char *text = NULL;
	int r;

	if (at)
		snprintf(instance, sizeof(instance), "%.*s@" SOME_INSTANCE "%s", (int)(at - name),
			 name, at + 1);
	r = SYSTEMCTL(user, &text, "show", "--all", "--", at ? instance : name);
	if (r < 0)
		return r;
	unit_done(ret);
	ret->id = first_word(text, "Id");
	ret->load_state = first_word(text, "LoadState");
	ret->triggers = first_word(text, "Triggers");
	ret->shown = TAKE_PTR(text);
	if (at)
		drop_instance(&ret->id);
	if (strstr(ret->triggers.text, "@" SOME_INSTANCE "."))
		drop_instance(&ret->triggers);
	return 0;
}

static int service_show(bool user, const char *name, Unit *ret)
{
	int r = unit_show(user, name, ret);

	if (r >= 0 && endswith(ret->triggers.text, ".service")) {
		UnitName service = ret->triggers;

		r = unit_show(user, service.text, ret);
	}
	return r;
}

/* Why it cannot be adopted, or NULL. */
static const char *objection(const Unit *unit)
{
	if (streq(unit->load_state.text, "not-found"))
		return "there is no such unit";
	if (streq(unit->load_state.text, "masked"))
		return "it is masked";
	if (!streq(unit->load_state.text, "loaded"))
		return "systemd cannot load it";
	if (!endswith(unit->id.text, ".service"))
		return "it is not a service; for slices and scopes see Admit= in memgov.conf(5)";
	if (startswith(shown_value(unit->shown, "Transient"), "yes"))
		return "it is transient, and has started already";
	if (unit_is_plumbing(unit->id.text))
		return "other units need it in order to start";
	return NULL;
}

static int cannot_ask(int error)
{
	cli_error_errno(error == -EPROTO ? EIO : error, "cannot ask systemctl");
	return error;
}

/* 1 if it was added, and 0 if not, with the reason. */
static int add_service(const ServiceSearch *search, const char *name, const char **ret_objection)
{
	_cleanup_(unit_done) Unit unit = { 0 };
	_cleanup_free_ char *text = NULL;
	int r = service_show(search->user, name, &unit);
	DropIn drop_in;
	json_t *value;

	if (r < 0)
		return cannot_ask(r);
	*ret_objection =
		objection(&unit)
			?: drop_in_fit(unit.shown, search->user, search->program, &drop_in);
	if (*ret_objection)
		return 0;
	text = drop_in_format(drop_in, search->program);
	value = strstr(unit.shown, "/" DROP_IN) ? json_null() : json_string(text);
	return json_object_set_new(search->found, unit.id.text, value) < 0 ? cannot_ask(-ENOMEM)
									   : 1;
}

/* Returns how many it found. */
static int add_listed(const ServiceSearch *search, const char *listing, const char *pattern)
{
	_cleanup_free_ char *text = NULL;
	int count = 0, r = SYSTEMCTL(search->user, &text, listing, "--all", "--plain", "--full",
				     "--no-legend", "--", pattern);

	/* list-unit-files fails when nothing matches. */
	if (r < 0 && (r != -EPROTO || !streq(listing, "list-unit-files")))
		return cannot_ask(r);
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line; count += r) {
		const char *name = strsep(&line, " "), *why;
		UnitName template;

		/* Its template's drop-in covers it. */
		snprintf(template.text, sizeof(template.text), "%s", name);
		drop_instance(&template);
		r = json_object_get(search->found, template.text) ? 1
								  : add_service(search, name, &why);
		if (r < 0)
			return r;
		if (r == 0)
			cli_notice("leaving %s alone: %s", name, why);
	}
	return count;
}

static int add_matching(const ServiceSearch *search, const char *pattern)
{
	int files = add_listed(search, "list-unit-files", pattern), loaded;

	if (files < 0)
		return files;
	loaded = add_listed(search, "list-units", pattern);
	return loaded < 0 ? loaded : files + loaded;
}

int services_find(const ServiceSearch *search, const char *name)
{
	const char *why = "no service matches it";
	int r;

	if (strpbrk(name, PATTERN_CHARACTERS))
		r = add_matching(search, name);
	else
		r = add_service(search, name, &why);
	if (r != 0)
		return r;
	cli_error("cannot adopt %s%s: %s", name, search->user ? " among this user's units" : "",
		  why);
	return -ENOENT;
}

UnitName service_behind(bool user, const UnitName *name)
{
	_cleanup_(unit_done) Unit unit = { 0 };

	if (strpbrk(name->text, PATTERN_CHARACTERS) || service_show(user, name->text, &unit) < 0)
		return *name;
	return unit.id;
}
