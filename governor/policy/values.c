/* What people may write on the right of the equals sign. Words are read in any case. */
#include "policy/values.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#define INTERVAL_MIN (10 * USEC_PER_MSEC)
#define INTERVAL_MAX (USEC_PER_SEC * 24 * 60 * 60)
#define COUNT_MAX 1000000
#define IN_FLIGHT_MAX 64
#define WEIGHT_MAX 10000
#define CPU_SHARE_MAX (UINT64_C(100) * PPM_WHOLE)
#define UNIT_NAME_MAX 255
#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"

/* The position of text among the words, or -1. */
static int word_index(const char *text, const char *const *words)
{
	for (int i = 0; words[i]; i++)
		if (strcasecmp(text, words[i]) == 0)
			return i;
	return -1;
}
#define WORD_INDEX(text, ...) word_index(text, (const char *const[]){ __VA_ARGS__, NULL })

static bool is_off(const char *text)
{
	return WORD_INDEX(text, "off", "none", "no") >= 0;
}

static bool is_unlimited(const char *text)
{
	return WORD_INDEX(text, "unlimited", "infinity") >= 0;
}

static bool set_index(Parsed *ret, int index)
{
	ret->number = (uint64_t)index;
	return index >= 0;
}

static bool set_number(Parsed *ret, uint64_t number)
{
	ret->number = number;
	return true;
}

static bool parse_between(const char *text, uint64_t low, uint64_t high, Parsed *ret)
{
	return parse_u64(text, &ret->number) >= 0 && ret->number >= low && ret->number <= high;
}

static bool parse_share(const char *text, Parsed *ret)
{
	uint32_t ppm;

	if (parse_percent(text, &ppm) < 0)
		return false;
	ret->is_share = true;
	return set_number(ret, ppm);
}

bool value_parse_boolean(const char *text, Parsed *ret)
{
	ret->number = WORD_INDEX(text, "yes", "true", "on", "1") >= 0;
	return ret->number || WORD_INDEX(text, "no", "false", "off", "0") >= 0;
}

bool value_parse_mode(const char *text, Parsed *ret)
{
	return set_index(ret, WORD_INDEX(text, [MODE_ALL] = "all", [MODE_STATEFUL] = "stateful",
					 [MODE_OFF] = "off"));
}

static bool parse_boolean_or_auto(const char *text, unsigned yes, unsigned no, Parsed *ret)
{
	if (value_parse_boolean(text, ret))
		return set_number(ret, ret->number ? yes : no);
	return strcasecmp(text, "auto") == 0;
}

bool value_parse_throttle(const char *text, Parsed *ret)
{
	return parse_boolean_or_auto(text, THROTTLE_YES, THROTTLE_NO, ret);
}

bool value_parse_guard(const char *text, Parsed *ret)
{
	return parse_boolean_or_auto(text, GUARD_YES, GUARD_NO, ret);
}

bool value_parse_usage(const char *text, Parsed *ret)
{
	return set_index(ret, WORD_INDEX(text, "cgroup", "reported"));
}

bool value_parse_enforce(const char *text, Parsed *ret)
{
	static const Enforce actions[] = { ENFORCE_RECLAIM, ENFORCE_CLAMP, ENFORCE_PAUSE,
					   ENFORCE_KILL,    ENFORCE_PARK,  ENFORCE_REQUEUE };
	char copy[POLICY_LINE_MAX + 1], *rest;

	if (is_off(text))
		return true;
	snprintf(copy, sizeof(copy), "%s", text);
	for (char *word = strtok_r(copy, LIST_SEPARATORS, &rest); word;
	     word = strtok_r(NULL, LIST_SEPARATORS, &rest)) {
		int index =
			WORD_INDEX(word, "reclaim", "clamp", "pause", "kill", "park", "requeue");

		if (index < 0)
			return false;
		ret->number |= actions[index];
	}
	return ret->number != 0;
}

bool value_parse_threshold(const char *text, Parsed *ret)
{
	const char *suffix = strcasestr(text, "free");
	char size[64];

	if (!suffix)
		return parse_share(text, ret);
	if (strcasecmp(suffix, "free") != 0 || (size_t)(suffix - text) >= sizeof(size))
		return false;
	snprintf(size, sizeof(size), "%.*s", (int)(suffix - text), text);
	return parse_size(size, &ret->number) >= 0;
}

bool value_parse_stall(const char *text, Parsed *ret)
{
	return is_off(text) || parse_share(text, ret);
}

bool value_parse_interval(const char *text, Parsed *ret)
{
	return parse_duration(text, &ret->number) >= 0 && ret->number >= INTERVAL_MIN &&
	       ret->number <= INTERVAL_MAX;
}

bool value_parse_interval_or_off(const char *text, Parsed *ret)
{
	return is_off(text) ? set_number(ret, USEC_INFINITY) : value_parse_interval(text, ret);
}

bool value_parse_in_flight(const char *text, Parsed *ret)
{
	return parse_between(text, 0, IN_FLIGHT_MAX, ret);
}

bool value_parse_count(const char *text, Parsed *ret)
{
	return parse_between(text, 0, COUNT_MAX, ret);
}

bool value_parse_weight(const char *text, Parsed *ret)
{
	return parse_between(text, 1, WEIGHT_MAX, ret);
}

bool value_parse_quota(const char *text, Parsed *ret)
{
	return is_unlimited(text) ? set_number(ret, COUNT_UNLIMITED)
				  : parse_between(text, 1, COUNT_MAX, ret);
}

bool value_parse_quota_or_share(const char *text, Parsed *ret)
{
	if (parse_share(text, ret))
		return ret->number > 0 && ret->number <= CPU_SHARE_MAX;
	return value_parse_quota(text, ret);
}

bool value_parse_size(const char *text, Parsed *ret)
{
	return parse_size(text, &ret->number) >= 0;
}

bool value_parse_size_or_auto(const char *text, Parsed *ret)
{
	return strcasecmp(text, "auto") == 0 || (value_parse_size(text, ret) && ret->number > 0);
}

bool value_parse_size_quota(const char *text, Parsed *ret)
{
	return is_unlimited(text) ? set_number(ret, BYTES_UNLIMITED)
				  : value_parse_size(text, ret) && ret->number > 0;
}

bool value_parse_restart_at(const char *text, Parsed *ret)
{
	if (parse_share(text, ret))
		return ret->number > 0 && ret->number < PPM_WHOLE;
	/* "80" has lost its unit or its percent sign, and would restart a service for ever. */
	return is_off(text) || (value_parse_size(text, ret) && ret->number >= MIB);
}

static bool parse_signal_name(const char *name, Parsed *ret)
{
#define NAMED(signal) [SIG##signal] = #signal
	/* sigabbrev_np() has these, but only since glibc 2.32. */
	static const char *const names[] = {
		NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),    NAMED(TRAP), NAMED(ABRT),
		NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),   NAMED(SEGV), NAMED(USR2),
		NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT),
		NAMED(STOP), NAMED(TSTP),   NAMED(TTIN), NAMED(TTOU),   NAMED(URG),  NAMED(XCPU),
		NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),  NAMED(POLL), NAMED(PWR),
		NAMED(SYS),
	};

	if (strncasecmp(name, "SIG", strlen("SIG")) == 0)
		name += strlen("SIG");
	if (strcasecmp(name, "RTMIN") == 0)
		return set_number(ret, (uint64_t)SIGRTMIN);
	if (strncasecmp(name, "RTMIN+", strlen("RTMIN+")) == 0)
		return parse_between(name + strlen("RTMIN+"), 0, (uint64_t)(SIGRTMAX - SIGRTMIN),
				     ret) &&
		       set_number(ret, ret->number + (uint64_t)SIGRTMIN);
	for (size_t number = 1; number < ELEMENTSOF(names); number++)
		if (names[number] && strcasecmp(name, names[number]) == 0)
			return set_number(ret, number);
	return false;
}

bool value_parse_signal(const char *text, Parsed *ret)
{
	if (is_off(text))
		return true;
	if (!parse_between(text, 1, (uint64_t)SIGRTMAX, ret) && !parse_signal_name(text, ret))
		return false;
	/* A request to trim must be one that the workload can handle. */
	return ret->number != SIGKILL && ret->number != SIGSTOP;
}

bool value_parse_unit(const char *text, Parsed *ret)
{
	size_t length = strspn(text, UNIT_CHARACTERS);

	if (is_off(text))
		return true;
	ret->number = 1;
	return !text[length] && length <= UNIT_NAME_MAX && endswith(text, ".service") &&
	       text[0] != '@' && !streq(text, ".service");
}

/* Numbers only: the daemon must not wait for a name server. */
static bool host_is_valid(const char *host)
{
	char inner[INET6_ADDRSTRLEN];
	size_t length = strlen(host);
	struct in6_addr address;

	if (length < 2 || host[0] != '[' || host[length - 1] != ']')
		return inet_pton(AF_INET, host, &address) == 1;
	snprintf(inner, sizeof(inner), "%.*s", (int)length - 2, host + 1);
	return inet_pton(AF_INET6, inner, &address) == 1;
}

bool value_parse_listen(const char *text, Parsed *ret)
{
	const char *colon = strrchr(text, ':');
	size_t host_length = colon ? (size_t)(colon - text) : 0;
	char host[INET6_ADDRSTRLEN + 2];

	if (is_off(text))
		return true;
	if (host_length >= sizeof(host) ||
	    !parse_between(colon ? colon + 1 : text, 1, UINT16_MAX, ret))
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)host_length, text);
	if (host_length == 0 || strcasecmp(host, "localhost") == 0)
		snprintf(host, sizeof(host), "127.0.0.1");
	snprintf(ret->address, sizeof(ret->address), "%s:%hu", host, (uint16_t)ret->number);
	return host_is_valid(host);
}
