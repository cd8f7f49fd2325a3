/* Reading and checking a job's options. */
#include "ctl/jobs/job-options.h"

#include "policy/missing-unit.h"

#define RETRIES_MAX 100
/* Less than the smallest process needs, with memgovctl beside it. */
#define LIMIT_MIN_BYTES (4 * MIB)

int job_options_parse(JobOptions *options, int option)
{
	switch (option) {
	case 'm':
		options->stated = true;
		if (size_lacks_unit(optarg))
			cli_notice("warning: --memory %s is in bytes; for mebibytes, write %sM",
				   optarg, optarg);
		return cli_parse_size("--memory", optarg, &options->bytes);
	case 'L':
		if (cli_parse_size("--limit", optarg, &options->limit_bytes) < 0)
			return -EINVAL;
		if (options->limit_bytes >= LIMIT_MIN_BYTES)
			return 0;
		cli_error("--limit: '%s' is %s, and the least is %s; give a unit, as in 512M",
			  optarg, format_size(options->limit_bytes).text,
			  format_size(LIMIT_MIN_BYTES).text);
		return -EINVAL;
	case 'r':
		return cli_parse_count("--retry-oom", optarg, RETRIES_MAX, &options->retries);
	case 'p':
		options->pool = optarg;
		return 0;
	case 'l':
		options->lane = optarg;
		return 0;
	case 'n':
		options->name = optarg;
		return 0;
	case 'N':
		options->no_learn = true;
		return 0;
	case 'P':
		options->no_pause = true;
		return 0;
	case 'c':
		options->catch_up = true;
		return 0;
	default:
		return patience_parse_option(&options->patience, option);
	}
}

int job_options_check(const JobOptions *options)
{
	if (options->limit_bytes == 0 || options->bytes <= options->limit_bytes)
		return 0;
	cli_error("--memory %s does not fit in --limit %s", format_size(options->bytes).text,
		  format_size(options->limit_bytes).text);
	return -EINVAL;
}
