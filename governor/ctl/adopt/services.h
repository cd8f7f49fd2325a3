/* From the names that people type to the services that they mean. */
#pragma once

#include <jansson.h>

#include "ctl/adopt/drop-in.h"

#define UNIT_NAME_MAX 255

typedef struct UnitName {
	char text[UNIT_NAME_MAX + 1];
} UnitName;

typedef struct ServiceSearch {
	bool user;
	const char *program; /* memgovctl's path */
	json_t *found;       /* {SERVICE: the text of its drop-in, or null if it has one} */
} ServiceSearch;

/* Adds ".service" as systemctl does. Says why, and fails, if no unit or pattern is written so. */
int unit_name_parse(const char *text, UnitName *ret);

/*
 * Finds the services and templates that the name stands for: the unit itself, what a timer starts,
 * or all that match a pattern. Says why it fails.
 */
int services_find(const ServiceSearch *search, const char *name);

/* The service that an alias or a timer stands for, or else the name itself. Says nothing. */
UnitName service_behind(bool user, const UnitName *name);
