/*
 * admit is an ExecCondition=, so it runs after the unit's own conditions and dependencies, in its
 * cgroup, and before anything that takes memory. systemd starts the timeout afresh for each command
 * after it. The "-" makes a missing or crashing memgovctl count as a yes.
 */
#include "ctl/adopt/drop-in.h"

#include <stdio.h>

#include "base/macro.h"
#include "ctl/adopt/systemctl.h"
#include "wire/protocol.h"

#define NOTIFY_SOCKET "/run/systemd/notify"

static bool is_set(const char *shown, const char *key)
{
	const char *value = shown_value(shown, key);

	return *value && *value != '\n';
}

static bool is(const char *shown, const char *key, const char *word)
{
	const char *rest = startswith(shown_value(shown, key), word);

	return rest && strchr("\n", *rest);
}

/* Whether the list has this word or, for a path, a folder above it. */
static bool lists(const char *list, const char *wanted)
{
	for (; !strchr("\n", *list); list += strcspn(list, " \n"), list += *list == ' ') {
		size_t length;

		list += strspn(list, "~-+");
		length = strcspn(list, ": \n");
		if (length > 0 && strncmp(list, wanted, length) == 0 &&
		    (strchr("/", wanted[length]) || list[length - 1] == '/'))
			return true;
	}
	return false;
}

/* A filter is a list of what is allowed or, after a "~", of what is not. */
static bool filters_out(const char *shown, const char *key, const char *word)
{
	const char *list = shown_value(shown, key);

	return *list && lists(list, word) == (*list == '~');
}

static bool covers_memgov(const char *shown, const char *key, const char *program)
{
	const char *list = shown_value(shown, key);

	return lists(list, program) || lists(list, RUNTIME_DIR_DEFAULT "/" PUBLIC_SOCKET) ||
	       lists(list, NOTIFY_SOCKET);
}

/* Whether admit would fail in the service's sandbox, or would open a login session. */
static bool is_confined(const char *shown, bool user, const char *program)
{
	static const char *const settings[] = { "NoExecPaths", "AppArmorProfile", "SELinuxContext",
						"PAMName" };
	static const char *const calls[] = { "socket", "connect", "sendmsg", "recvfrom", "ppoll" };

	FOREACH_ARRAY(key, settings, ELEMENTSOF(settings))
		if (is_set(shown, *key))
			return true;
	FOREACH_ARRAY(call, calls, ELEMENTSOF(calls))
		if (filters_out(shown, "SystemCallFilter", *call))
			return true;
	if (!is(shown, "ProtectHome", "no") && (user || lists("/home /root", program)))
		return true;
	return filters_out(shown, "RestrictAddressFamilies", "AF_UNIX") ||
	       covers_memgov(shown, "InaccessiblePaths", program);
}

/* Whoever can write such a file, or what such a variable names, could run code as root. */
static bool can_steer_loader(const char *shown)
{
	const char *variables = shown_value(shown, "Environment");

	return is_set(shown, "EnvironmentFiles") ||
	       memmem(variables, strcspn(variables, "\n"), "LD_", strlen("LD_"));
}

static bool has_helpers(const char *shown)
{
	static const char *const commands[] = { "ExecCondition", "ExecStartPre", "ExecStartPost",
						"ExecReload",    "ExecStop",     "ExecStopPost" };

	FOREACH_ARRAY(key, commands, ELEMENTSOF(commands))
		if (is_set(shown, *key))
			return true;
	return false;
}

const char *drop_in_fit(const char *shown, bool user, const char *program, DropIn *ret)
{
	bool unconfined = is_confined(shown, user, program);
	bool none_notifies = is(shown, "NotifyAccess", "none");
	bool main_notifies = is(shown, "NotifyAccess", "main");

	/* These hold for a command with a "+" too. */
	if (is_set(shown, "RootDirectory") || is_set(shown, "RootImage") ||
	    covers_memgov(shown, "TemporaryFileSystem", program))
		return "its RootDirectory=, RootImage= or TemporaryFileSystem= hides memgov";
	if (unconfined && !user && can_steer_loader(shown))
		return "its sandbox forbids memgovctl, and with its EnvironmentFile= or LD_ "
		       "variables "
		       "it is not safe to run that outside, as root";
	if (main_notifies && has_helpers(shown)) {
		if (!is(shown, "TimeoutStartUSec", "infinity"))
			return "to extend its timeout, its Exec commands would all be given "
			       "$NOTIFY_SOCKET; if they may have it, set NotifyAccess=exec first";
		main_notifies = false;
	}
	*ret = (DropIn){ unconfined, none_notifies || main_notifies, none_notifies };
	return NULL;
}

char *drop_in_format(DropIn drop_in, const char *program)
{
	char *text;

	if (asprintf(&text,
		     "# Waits for room before it starts. memgovctl adopt --undo removes this.\n"
		     "# Adopt it again after a change to its Type= or its sandbox.\n"
		     "[Service]\nExecCondition=-%s%s admit%s\n%s%s",
		     drop_in.unconfined ? "+" : "", program,
		     drop_in.hides_notify ? " --notify %t/systemd/notify" : "",
		     drop_in.grants_notify ? "NotifyAccess=exec\n" : "",
		     drop_in.hides_notify ? "UnsetEnvironment=NOTIFY_SOCKET\n" : "") < 0)
		return NULL;
	return text;
}
