/* memgovctl sizes: what has been learned, and forgetting it. */
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/table.h"

static const char help[] =
	"Usage: memgovctl sizes [--json]\n"
	"       memgovctl sizes forget NAME [GROUP]\n\n"
	"Lists the size that has been learned for each job, most recently used last.\n"
	"forget drops what is known of a job, in every group or in one, so that its next\n"
	"run is sized afresh. Its history stays.\n\n"
	"Example:\n"
	"  memgovctl sizes forget nightly-import\n";

/* A command's is a long hash, and a unit's is its own name. */
static void add_digest(Table *table, const char *digest)
{
	if (digest[strspn(digest, "0123456789abcdef")])
		table_add(table, "%s", digest);
	else
		table_add(table, "%.8s", digest);
}

static int list(bool json)
{
	_cleanup_table_ Table table =
		TABLE_INIT("NAME", ">PEAK", ">TYPICAL", ">RUNS", "DIGEST", "GROUP");
	_cleanup_json_ json_t *reply = NULL;

	if (admin_call(VIEW("ListSizes"), json_object(), &reply) < 0)
		return EXIT_FAILURE;
	if (json)
		return cli_print_json(reply);
	REPLY_FOREACH(size, json_object_get(reply, "sizes")) {
		table_add(&table, "%s", reply_string(size, "name"));
		table_add_size(&table, reply_u64(size, "peak_bytes"));
		table_add_size(&table, reply_u64(size, "typical_bytes"));
		table_add(&table, "%ju", reply_u64(size, "runs"));
		add_digest(&table, reply_string(size, "digest"));
		table_add(&table, "%s", reply_string(size, "group"));
	}
	if (table.n_cells == 0)
		cli_printf("No size has been learned.\n");
	return table_print(&table);
}

static int forget(const char *name, const char *group, bool json)
{
	_cleanup_json_ json_t *reply = NULL;
	uint64_t count;

	if (admin_call(VIEW("ForgetSizes"),
		       json_pack("{s:o s:o*}", "name", admin_name(name), "group",
				 group ? admin_name(group) : NULL),
		       &reply) < 0)
		return EXIT_FAILURE;
	count = reply_u64(reply, "forgotten");
	if (count == 0)
		return cli_error("there is no size of '%s' for you to forget; see memgovctl sizes",
				 name);
	if (json)
		return cli_print_json(reply);
	cli_printf("Forgot %ju size%s.\n", count, plural(count));
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, 3, &json);

	if (r != CLI_GO_ON)
		return r;
	if (optind == argc)
		return list(json);
	if (!streq(argv[optind], "forget"))
		return cli_usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
	if (optind + 1 == argc)
		return cli_usage_error(argv[0], "forget needs a name");
	return forget(argv[optind + 1], argv[optind + 2], json);
}

const Command command_sizes = { "sizes", "list the learned sizes, or forget one", run };
