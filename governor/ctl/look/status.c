/* memgovctl status: limits, groups, pools and permits. */
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/table.h"

#define PERMITS_SHOWN_MAX 40

static const char help[] =
	"Usage: memgovctl status [--json] [CGROUP]\n\n"
	"Shows each limit and its gate, the groups that are doing something, the pools\n"
	"and the permits. CGROUP is a path or a unit's name. --json has everything.\n"
	"An ordinary user is shown their own work, and that of others as one total.\n\n"
	"Examples:\n"
	"  memgovctl status\n"
	"  memgovctl status ingest.slice --json\n";

static int print_limits(const json_t *limits)
{
	_cleanup_table_ Table table = TABLE_INIT("LIMIT", "GATE", ">USED", ">OF", ">SHARE",
						 ">RESERVED", ">STALL", ">ALLOC/S", ">OOM KILLS");

	REPLY_FOREACH(limit, limits) {
		uint64_t usage = reply_u64(limit, "usage_bytes"),
			 size = reply_u64(limit, "limit_bytes");
		uint64_t stall = reply_u64(limit, "stall_ppm"),
			 kills = reply_u64(limit, "oom_kills");
		const char *kind = reply_string(limit, "kind");

		table_add(&table, "%s%s", streq(kind, "host") ? "(host)" : reply_cgroup(limit),
			  streq(kind, "heap") ? " (heap)" : "");
		table_add(&table, "%s",
			  reply_bool(limit, "stuck") ? "stuck" : reply_string(limit, "gate"));
		table_add(&table, "%s", format_size(usage).text);
		table_add(&table, "%s", format_size(size).text);
		table_add(&table, "%ju%%", (uintmax_t)mul_div(usage, 100, max_u64(size, 1)));
		table_add_size(&table, reply_u64(limit, "reserved_bytes"));
		table_add(&table, "%s", stall ? format_percent((uint32_t)stall).text : "");
		table_add_size(&table, reply_u64(limit, "allocation_bytes_per_second"));
		table_add(&table, "%s", kills ? format_u64(kills).text : "");
	}
	return table_print_section(&table);
}

static bool is_busy(const json_t *group)
{
	return reply_u64(group, "granted") + reply_u64(group, "waiting") +
			       reply_u64(group, "participants") >
		       0 ||
	       reply_bool(group, "cordoned") || reply_bool(group, "drained") ||
	       !startswith(reply_string(group, "section"), "builtin-");
}

static int print_groups(const json_t *groups, bool all)
{
	_cleanup_table_ Table table = TABLE_INIT("GROUP", "SECTION", "GATE", ">WEIGHT", ">GRANTED",
						 ">WAITING", ">RESERVED", "DRAINED");

	REPLY_FOREACH(group, groups) {
		const char *reason = reply_string(group, "drained_reason");

		if (!all && !is_busy(group))
			continue;
		table_add(&table, "%s", reply_cgroup(group));
		table_add(&table, "%s", reply_string(group, "section"));
		table_add(&table, "%s%s",
			  reply_bool(group, "cordoned") ? "cordoned" : reply_string(group, "gate"),
			  reply_bool(group, "observe") ? " (observing)" : "");
		table_add(&table, "%ju", (uintmax_t)reply_u64(group, "weight"));
		table_add(&table, "%ju", (uintmax_t)reply_u64(group, "granted"));
		table_add(&table, "%ju", (uintmax_t)reply_u64(group, "waiting"));
		table_add_size(&table, reply_u64(group, "reserved_bytes"));
		if (reply_bool(group, "drained"))
			table_add(&table, "yes");
		else if (reply_bool(group, "draining") || reply_bool(group, "cordoned"))
			table_add(&table, "no: %s", reason);
		else
			table_add(&table, "%s", "");
	}
	return table_print_section(&table);
}

static int print_pools(const json_t *pools)
{
	_cleanup_table_ Table table = TABLE_INIT("POOL", ">MAX", ">GRANTED", ">WAITING");

	REPLY_FOREACH(pool, pools) {
		table_add(&table, "%s", reply_string(pool, "name"));
		table_add(&table, "%s",
			  reply_has(pool, "max") ? format_u64(reply_u64(pool, "max")).text : "-");
		table_add(&table, "%ju", (uintmax_t)reply_u64(pool, "granted"));
		table_add(&table, "%ju", (uintmax_t)reply_u64(pool, "waiting"));
	}
	return table_print_section(&table);
}

static void add_permit(Table *table, const json_t *permit)
{
	uint64_t pid = reply_u64(permit, "pid");

	table_add(table, "%s", pid > 0 ? format_u64(pid).text : "");
	table_add(table, "%s", reply_cgroup(permit));
	table_add(table, "%s", reply_string(permit, "pool"));
	table_add(table, "%s", reply_string(permit, "lane"));
	table_add(table, "%s", reply_string(permit, "name"));
	table_add_size(table, reply_u64(permit, "owned_bytes"));
	table_add_size(table, reply_u64(permit, "claim_bytes"));
	table_add_size(table, reply_u64(permit, "used_bytes"));
	table_add(table, "%s", format_duration(reply_u64(permit, "age_usec")).text);
	if (reply_has(permit, "restraint"))
		table_add(table, "%s", reply_string(permit, "restraint"));
	else if (reply_bool(permit, "granted"))
		table_add(table, "%s", reply_bool(permit, "borrowed") ? "borrows" : "holds");
	else
		table_add(table, "waits: %s", reply_string(permit, "reason"));
}

static int print_permits(const json_t *permits)
{
	_cleanup_table_ Table table = TABLE_INIT(">PID", "CGROUP", "POOL", "LANE", "NAME", ">OWNS",
						 ">CLAIMS", ">USED", ">FOR", "STATE");
	size_t shown = 0;
	int status;

	for (int granted = 1; granted >= 0; granted--)
		REPLY_FOREACH(permit, permits)
			if (reply_bool(permit, "granted") == granted && shown < PERMITS_SHOWN_MAX) {
				add_permit(&table, permit);
				shown++;
			}
	status = table_print_section(&table);
	if (shown < json_array_size(permits))
		cli_printf("and %zu more; --json lists all\n", json_array_size(permits) - shown);
	return status;
}

static int print_restraints(const json_t *restraints)
{
	_cleanup_table_ Table table = TABLE_INIT("RESTRAINED", "NAME", "HOW", ">FOR", "WHY");

	REPLY_FOREACH(restraint, restraints) {
		table_add(&table, "%s", reply_cgroup(restraint));
		table_add(&table, "%s", reply_string(restraint, "name"));
		table_add(&table, "%s%s%s", reply_bool(restraint, "observed") ? "would be " : "",
			  reply_string(restraint, "kind"),
			  reply_bool(restraint, "stuck") ? ", stuck" : "");
		table_add(&table, "%s", format_duration(reply_u64(restraint, "age_usec")).text);
		table_add(&table, "%s", reply_string(restraint, "reason"));
	}
	return table_print_section(&table);
}

static int print_others(const json_t *others)
{
	if (others) {
		cli_printf("\n");
		cli_printf("This is your own work. Others hold %ju permit%s, with %s reserved, and "
			   "%ju of their requests wait.\n",
			   reply_u64(others, "granted"), plural(reply_u64(others, "granted")),
			   format_size(reply_u64(others, "reserved_bytes")).text,
			   reply_u64(others, "waiting"));
	}
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	_cleanup_json_ json_t *status = NULL;
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, 1, &json);
	const char *cgroup = argv[optind];

	if (r != CLI_GO_ON)
		return r;
	if (admin_call(VIEW("GetStatus"),
		       json_pack("{s:o*}", "cgroup", cgroup ? admin_name(cgroup) : NULL),
		       &status) < 0)
		return EXIT_FAILURE;
	if (json)
		return cli_print_json(status);

	cli_printf("memgovd %s, sensing: %s\n", reply_string(status, "version"),
		   reply_string(status, "sensing"));
	REPLY_FOREACH(line, json_object_get(status, "degraded"))
		cli_printf("Degraded: %s\n", json_string_value(line));
	REPLY_FOREACH(line, json_object_get(status, "notes"))
		cli_printf("%s\n", json_string_value(line));
	return print_limits(json_object_get(status, "limits")) ||
	       print_groups(json_object_get(status, "groups"), cgroup != NULL) ||
	       print_pools(json_object_get(status, "pools")) ||
	       print_permits(json_object_get(status, "permits")) ||
	       print_restraints(json_object_get(status, "restraints")) ||
	       print_others(json_object_get(status, "others"));
}

const Command command_status = { "status", "show limits, gates, groups, pools and permits", run };
