/* From the names that people type to the services that they mean. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define UNIT_NAME_MAX 255

typedef struct UnitName {
	char text[UNIT_NAME_MAX + 1];
} UnitName;

/* Adds ".service" as systemctl does. Says why, and fails, if no unit or pattern is written so. */
int unit_name_parse(const char *text, UnitName *ret);

/*
 * Adds to found, {SERVICE: NOTIFY_ACCESS}, the services and templates that the name stands for: the
 * unit itself, what a timer starts, or all that match a pattern. Says why it fails.
 */
int services_find(bool user, const UnitName *name, json_t *found);

/* The service that an alias or a timer stands for, or else the name itself. Says nothing. */
UnitName service_behind(bool user, const UnitName *name);
