/*
 * One reading of the metrics, in Prometheus's text format. It is written a piece at a time, as its
 * reader takes it, so that neither the loop nor memory pays for the whole at once. The model may
 * change between pieces.
 */
#pragma once

#include "daemon/manager.h"
#include "daemon/observe/counters.h"

/* A scrape covers at most this many cgroups. Those that hold work up go first. */
#define SCRAPE_CGROUPS_MAX 2000

typedef struct Scrape Scrape;

/* Takes fresh samples, so never from an event hook. */
int scrape_new(Manager *m, const Counters *counters, Scrape **ret);
void scrape_free(Scrape *scrape);
DEFINE_CLEANUP(Scrape *, scrape_free)

/* Returns the length of the next whole lines, or 0 at the end. They last until the next call. */
ssize_t scrape_next(Scrape *scrape, const char **ret);
