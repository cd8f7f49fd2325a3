/* The advice for one job of a report, as text to paste into its configuration. */
#pragma once

#include <jansson.h>

void snippet_print_systemd(const json_t *job);
void snippet_print_kubernetes(const json_t *job);
