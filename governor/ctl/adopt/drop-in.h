/* The drop-in that makes a service wait, fitted to the service so that nothing else changes. */
#pragma once

#include <stdbool.h>

/* Last, so that an override.conf cannot take back its NotifyAccess=. */
#define DROP_IN "zz-memgov.conf"

typedef struct DropIn {
	bool unconfined;    /* admit runs outside the service's sandbox */
	bool grants_notify; /* admit is given the right to extend the timeout */
	bool hides_notify;  /* the service is not to see the socket that this takes */
} DropIn;

/*
 * shown is what `systemctl show --all` says of the service, and program is memgovctl's path.
 * Returns why no drop-in will do, or NULL.
 */
const char *drop_in_fit(const char *shown, bool user, const char *program, DropIn *ret);
/* NULL when out of memory. */
char *drop_in_format(DropIn drop_in, const char *program);
