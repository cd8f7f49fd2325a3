/* Asks for the services that are growing steadily, and puts each in a sentence. */
#include "ctl/look/growing.h"

#include <stdio.h>

#include "ctl/admin.h"

json_t *growing_fetch(const char *subject)
{
	json_t *parameters = json_pack("{s:o?}", "subject", subject ? admin_name(subject) : NULL);
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	_cleanup_json_ json_t *reply = NULL;

	if (admin_ask(&admin, VIEW("ListGrowing"), parameters, &reply) < 0)
		return json_array();
	return json_incref(json_object_get(reply, "growing"));
}

GrowingText growing_describe(const json_t *service)
{
	const char *limit = reply_string(service, "limit_cgroup");
	usec_t left = max_u64(reply_u64(service, "full_in_usec"), USEC_PER_SEC);
	GrowingText out;

	if (streq(limit, reply_string(service, "cgroup")))
		limit = "its own limit";
	else if (streq(limit, "/"))
		limit = "the host";
	snprintf(out.text, sizeof(out.text),
		 "%.400s is growing steadily, by %s in %s to %s. At that pace it fills %.400s (%s) "
		 "in %s.",
		 reply_cgroup(service), format_size(reply_u64(service, "grown_bytes")).text,
		 format_duration(reply_u64(service, "grown_usec")).text,
		 format_size(reply_u64(service, "usage_bytes")).text, limit,
		 format_size(reply_u64(service, "limit_bytes")).text, format_duration(left).text);
	return out;
}
