/*
 * The conditions that queries share. Their parameters are:
 *
 *   :since, :until   times on the wall clock, both included
 *   :subject         a job's name or a glob of names, or a cgroup's path or one part of it; or NULL
 *   :template        "web@", if the subject stands for all its instances; or NULL
 *   :all, :uid, :top what the caller may see: everything, or a user's jobs and those in a cgroup
 */
#pragma once

#define SQL_IN_PERIOD "time BETWEEN :since AND :until"

#define SQL_PATH_IS_WITHIN(path, top) "instr(" path " || '/', rtrim(" top ", '/') || '/') = 1"

#define SQL_NAME_IS_SUBJECT(name)                                                                  \
	"(" name " = :subject OR " name " GLOB :subject OR " name " || '.service' GLOB :subject)"

#define SQL_PATH_IS_SUBJECT(path)                                                                  \
	"(" SQL_PATH_IS_WITHIN(path, ":subject") " OR instr(" path                                 \
						 " || '/', '/' || rtrim(:subject, '/') || '/'))"

// clang-format off
/* For `runs` and `running`. SQLite evaluates each inner query once, and only if it is needed. */
#define SQL_RUN_IS_WANTED                                                                          \
	"(:all OR job IN (SELECT id FROM jobs WHERE uid = :uid)"                                   \
	" OR cgroup IN (SELECT id FROM paths WHERE " SQL_PATH_IS_WITHIN("path", ":top") "))"       \
	" AND (:subject IS NULL"                                                                   \
	" OR job IN (SELECT id FROM jobs WHERE " SQL_NAME_IS_SUBJECT("name") ")"                   \
	" OR cgroup IN (SELECT id FROM paths WHERE " SQL_PATH_IS_SUBJECT("path") "))"

#define SQL_KILL_IS_WANTED                                                                         \
	"(:all OR uid = :uid OR " SQL_PATH_IS_WITHIN("cgroup", ":top") ")"                         \
	" AND (:subject IS NULL OR " SQL_NAME_IS_SUBJECT("replace(name, '.service', '')") \
	" OR " SQL_NAME_IS_SUBJECT("job") \
	" OR " SQL_PATH_IS_SUBJECT("cgroup") ")"
// clang-format on

#define SQL_PATH_OF(id) "(SELECT path FROM paths WHERE paths.id = " id ")"
