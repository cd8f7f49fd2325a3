/* A parser for each kind of value. On failure they may leave anything in ret. */
#pragma once

#include "base/macro.h"
#include "core/rules.h"

#define POLICY_LINE_MAX 4096

/* A value, understood. "off", "none" and "auto" leave it zeroed, unless its parser says not. */
typedef struct Parsed {
	uint64_t number;
	bool is_share; /* number is in parts per million */
	char address[56];
} Parsed;

/* What separates the items of a list. */
#define LIST_SEPARATORS " ,"

bool value_parse_boolean(const char *text, Parsed *ret);
bool value_parse_mode(const char *text, Parsed *ret);
bool value_parse_throttle(const char *text, Parsed *ret);
bool value_parse_guard(const char *text, Parsed *ret);
/* 1 for "reported". */
bool value_parse_usage(const char *text, Parsed *ret);
bool value_parse_enforce(const char *text, Parsed *ret);

/* These take any share; whether a pair of them makes sense is judged later. */
bool value_parse_threshold(const char *text, Parsed *ret);
bool value_parse_stall(const char *text, Parsed *ret);

bool value_parse_interval(const char *text, Parsed *ret);
/* USEC_INFINITY for "off". */
bool value_parse_interval_or_off(const char *text, Parsed *ret);

bool value_parse_in_flight(const char *text, Parsed *ret);
bool value_parse_count(const char *text, Parsed *ret);
bool value_parse_weight(const char *text, Parsed *ret);
bool value_parse_quota(const char *text, Parsed *ret);
bool value_parse_quota_or_share(const char *text, Parsed *ret);
bool value_parse_size(const char *text, Parsed *ret);
/* 0 for "auto". */
bool value_parse_size_or_auto(const char *text, Parsed *ret);
bool value_parse_size_quota(const char *text, Parsed *ret);
/* A size or a share, and 0 for "off". */
bool value_parse_restart_at(const char *text, Parsed *ret);

bool value_parse_signal(const char *text, Parsed *ret);
/* 1 if text names a unit. */
bool value_parse_unit(const char *text, Parsed *ret);
/* The port, and the address as "127.0.0.1:9100" or "[::1]:9100". */
bool value_parse_listen(const char *text, Parsed *ret);
