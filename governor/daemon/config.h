/* The policy in force: the files as last loaded, the overrides on top, and the bypass. */
#pragma once

#include "daemon/manager.h"

/* Sets m->policy. Bad files are no failure: it falls back, and reports that. */
int config_new(Manager *m, Config **ret);
void config_free(Config *config);
/* Logs the outcome. -EINVAL leaves the reasons in config_problems(). */
int config_reload(Config *config);
const Problems *config_problems(const Config *config);

/* {KEY: {"value": TEXT, "until": USEC or absent}}. Change a copy, and pass that back. */
json_t *config_overrides(const Config *config);
int config_set_overrides(Config *config, json_t *overrides, Problems *problems);
/* USEC_INFINITY: until it is turned off. 0: off. */
void config_set_bypass(Config *config, usec_t until);

void config_start(Config *config);
void config_tick(Config *config);
void config_report(const Config *config, json_t *notes, json_t *degraded);
